#include "api/masks.h"

#include <algorithm>

#include "ops/rows.h"

namespace opgraph::api {
namespace {

bool is_any(const ir::Node& node, std::initializer_list<const ir::Op*> rows) {
  return std::ranges::find(rows, node.op) != rows.end();
}

/// For each value, whether pointwise nodes lead to it from the result of a forward norm.
std::vector<bool> after_forward_norm(const ir::Graph& graph) {
  using namespace ops;
  std::vector<bool> is_after(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    if (is_any(node, {&kLayerNorm, &kRmsNorm, &kAdaLayerNorm, &kInstanceNorm, &kBatchNorm})) {
      is_after[node.output("Y")] = true;
    } else if (node.is(kPointwise)) {
      is_after[node.outputs[0]] = std::ranges::any_of(ir::connected(node.inputs), [&](ir::ValueId input) {
        return is_after[input] && graph[input].dims == graph[node.outputs[0]].dims;
      });
    }
  }
  return is_after;
}

/// For each value, whether pointwise nodes lead from it to the incoming gradient of a backward norm.
std::vector<bool> before_backward_norm(const ir::Graph& graph) {
  using namespace ops;
  std::vector<bool> is_before(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_any(*node, {&kLayerNormBackward, &kRmsNormBackward, &kAdaLayerNormBackward, &kInstanceNormBackward,
                       &kBatchNormBackward})) {
      is_before[node->input("DY")] = true;
    } else if (node->is(kPointwise) && is_before[node->outputs[0]]) {
      for (const ir::ValueId input : ir::connected(node->inputs)) {
        if (graph[input].dims == graph[node->outputs[0]].dims) is_before[input] = true;
      }
    }
  }
  return is_before;
}

}  // namespace

std::vector<ir::ValueId> packed_masks(const ir::Graph& graph) {
  const std::vector<bool> is_after = after_forward_norm(graph);
  const std::vector<bool> is_before = before_backward_norm(graph);
  std::vector<ir::ValueId> masks;
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const bool is_mask = graph[id].storage == ir::Storage::DEVICE && is_boolean(graph[id].type);
    if (is_mask && (is_after[id] || is_before[id])) masks.push_back(id);
  }
  return masks;
}

}  // namespace opgraph::api
