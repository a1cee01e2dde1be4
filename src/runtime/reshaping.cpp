#include "runtime/reshaping.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "ops/inference.h"
#include "ops/lower.h"
#include "ops/rows.h"

namespace opgraph::runtime {
namespace {

/// The dims of a reshape's result once its operand has gone from `before` to `after`. An old axis that changes is
/// looked for by the number of elements in front of it.
Dims stretched(Dims result, const Dims& before, const Dims& after) {
  const Dims declared = result;
  int64_t outer = 1;
  for (size_t axis = 0; axis < std::min(before.size(), after.size()); outer *= before[axis++]) {
    if (before[axis] == after[axis] || before[axis] == 0) continue;
    int64_t covered = 1;
    for (size_t target = 0; target < declared.size(); ++target) {
      covered *= declared[target];
      if (covered < outer * before[axis] || declared[target] % before[axis] != 0) continue;
      result[target] = result[target] / before[axis] * after[axis];
      break;
    }
  }
  return result;
}

/// The dims of a result that the caller had to declare; empty for one that inference finds.
Dims carried_dims(const ir::Node& node, const Dims& declared, const Dims& before, const Dims& after) {
  if (node.is(ops::kReshape)) return stretched(declared, before, after);
  if (node.is(ops::kConvWgrad) || node.is(ops::kRng)) return declared;
  Dims dims = declared;
  if (node.is(ops::kConvDgrad) && !after.empty()) {
    dims[0] = after[0];
    return dims;
  }
  if (!node.is(ops::kReduction) || declared.size() != after.size()) return {};
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = declared[axis] == before[axis] ? after[axis] : 1;
  return dims;
}

void forget_shapes(ir::Node& node) {
  ir::Graph subgraph = *node.subgraph;
  for (ir::Value& value : subgraph.values) {
    if (!value.is_constant()) value.dims = value.strides = {};
  }
  node.subgraph = std::make_shared<const ir::Graph>(std::move(subgraph));
}

void infer_again(ir::Description& description, const ir::Graph& declared, ir::Node& node) {
  ir::Graph& graph = description.graph;
  const std::vector<ir::ValueId> inputs = ir::connected(node.inputs);
  if (inputs.empty()) return;
  const auto is_as_declared = [&](ir::ValueId id) { return graph[id].dims == declared[id].dims; };
  if (std::ranges::all_of(inputs, is_as_declared) && std::ranges::all_of(ir::connected(node.outputs), is_as_declared)) {
    return;
  }

  std::vector<std::pair<ir::ValueId, ir::Value>> given;
  for (const ir::ValueId id : ir::connected(node.outputs)) {
    given.emplace_back(id, graph[id]);
    const Dims carried = carried_dims(node, declared[id].dims, declared[inputs[0]].dims, graph[inputs[0]].dims);
    if (is_as_declared(id) || carried.empty()) graph[id].dims = carried;
    graph[id].strides = {};
  }
  if (node.subgraph) forget_shapes(node);
  if (node.is(ops::kReshape)) node.set("dim", {}).set("stride", {});
  ops::Inference inference(graph, node, description.settings);
  node.op->infer(inference);

  for (const auto& [id, before] : given) {
    ir::Value& value = graph[id];
    const bool is_same = value.dims == before.dims;
    if (value.is_virtual() && !is_same && !is_dense(before.dims, before.strides)) continue;
    // Programs for the frontend may misstate an output's dims; with the right number of elements they are understood.
    if (!is_same && (value.is_virtual() || volume(value.dims) == volume(before.dims))) {
      value.strides = packed_strides(value.dims, ops::order_like(declared[id]));
    } else {
      value = before;
    }
  }
}

}  // namespace

ir::Description with_shapes(ir::Description description, std::span<const ShapeOverride> overrides) {
  const ir::Graph declared = description.graph;
  for (const ShapeOverride& shape : overrides) {
    const ir::ValueId id = declared.find_uid(shape.uid);
    require(id != ir::kNone, ErrorCode::INVALID_VARIANT_PACK, "a shape is given for uid ", shape.uid,
            ", which no tensor has");
    if (!declared[id].is_argument()) continue;
    const auto is_negative = [](int64_t size) { return size < 0; };
    require(shape.dims.size() == declared[id].rank() && shape.strides.size() == declared[id].rank() &&
                std::ranges::none_of(shape.dims, is_negative) && is_addressable(shape.dims, shape.strides, 64),
            ErrorCode::INVALID_VARIANT_PACK, "tensor ", declared.label(id), " is given dims ", shape.dims,
            " and strides ", shape.strides, "; it needs a valid shape of rank ", declared[id].rank());
    description.graph[id].dims = shape.dims;
    description.graph[id].strides = shape.strides;
  }
  for (ir::Node& node : description.graph.nodes) infer_again(description, declared, node);
  ops::infer(description);
  return description;
}

}  // namespace opgraph::runtime
