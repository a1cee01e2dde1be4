#include <algorithm>
#include <numeric>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/text.h"
#include "ir/piece.h"
#include "ops/ops.h"
#include "passes/folding.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using ir::kNone;
using ir::Node;
using ir::ValueId;

constexpr int kMostRounds = 8;

/// Equal for two nodes of one result that compute the same thing.
std::string signature(const ir::Graph& graph, const Node& node) {
  const ir::Value& output = graph[node.outputs[0]];
  std::string key = ir::fingerprint(node);
  append_all(key, static_cast<int>(output.type), output.dims);
  for (const ValueId id : node.inputs) {
    if (id != kNone && graph[id].is_constant()) {
      append_all(key, '=', static_cast<int>(graph[id].type), graph[id].dims, graph[id].constant.bits);
    } else {
      append_all(key, '#', id);
    }
  }
  return key;
}

/// Reads the small operand behind a broadcast wherever the node would repeat it anyway.
void skip_broadcasts(Editor& editor, Node& node) {
  if (!node.is(ops::kPointwise)) return;
  for (ValueId& operand : node.inputs) {
    const Node* producer = operand == kNone ? nullptr : editor.producer(operand);
    if (producer == nullptr || !producer->is(ops::kBroadcast)) continue;
    const ValueId repeated = std::exchange(operand, producer->inputs[0]);
    const Dims joint = ir::joint_input_dims(editor.graph(), node);
    if (joint != editor.dims(node.outputs[0])) operand = repeated;
  }
}

bool fold_nodes(ir::Graph& graph) {
  std::unordered_map<std::string, ValueId> computed;
  return Editor::run(graph, [&](Editor& editor, Node& node) {
    if (trim_attention_operands(editor, node)) {
      editor.add(std::move(node));
      return true;
    }
    if (node.outputs.size() != 1 || node.is(ir::OpClass::COMPOSITE)) return false;
    skip_broadcasts(editor, node);
    for (const auto rule : {fold_empty_operands, fold_arithmetic, fold_activation, fold_view, unflatten_product,
                            fold_padding, hoist_over_view}) {
      if (const ValueId equal = rule(editor, node); equal != kNone) {
        editor.replace(node.outputs[0], equal);
        return true;
      }
    }
    if (!graph[node.outputs[0]].is_virtual()) return false;
    const auto [first, is_new] = computed.try_emplace(signature(graph, node), node.outputs[0]);
    if (!is_new) editor.replace(node.outputs[0], first->second);
    return !is_new;
  });
}

/// Whether an anchor may write its result in `type` at once: it rounds one time either way.
bool can_round_to(const ir::Graph& graph, const Node& node, ValueId result, DataType type) {
  return node.is(ir::OpClass::ANCHOR) && !node.is(ops::kScatter) && node.outputs[0] == result &&
         graph[node.inputs[0]].type == type && may_keep_precision(type) && holds_exactly(graph[result].type, type);
}

/// Has an anchor or a view write straight to the copy that is made of its result. A loop does so by itself.
bool absorb_copies(ir::Graph& graph) {
  const ir::Uses uses(graph);
  std::vector<ValueId> renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<bool> is_absorbed(graph.nodes.size());
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& copy = graph.nodes[id];
    if (!ops::is_pointwise(copy, PointwiseMode::IDENTITY)) continue;
    const ValueId x = copy.inputs[0];
    if (!graph[x].is_virtual() || uses.consumers[x].size() != 1 || uses.producer[x] == kNone) continue;
    const Node& producer = graph.nodes[uses.producer[x]];
    const DataType type = graph[copy.outputs[0]].type;
    if (producer.is(ir::OpClass::LOOP) || (graph[x].type != type && !can_round_to(graph, producer, x, type))) continue;
    renamed[x] = copy.outputs[0];
    is_absorbed[id] = true;
  }
  size_t id = 0;
  const bool has_changed = ops::rewrite(graph, [&](ops::Builder&, const Node&) -> bool { return is_absorbed[id++]; });
  ir::rename_ports(graph, renamed);
  return has_changed;
}

}  // namespace

void simplify(ir::Graph& graph) {
  remove_dead_code(graph);
  for (int round = 0; round < kMostRounds; ++round) {
    const bool has_folded = fold_nodes(graph);
    remove_dead_code(graph);
    if (!absorb_copies(graph) && !has_folded) return;
  }
}

bool edit_and_simplify(ir::Graph& graph, const std::function<bool(Editor&, Node&)>& edit) {
  if (!Editor::run(graph, edit)) return false;
  simplify(graph);
  return true;
}

}  // namespace opgraph::passes
