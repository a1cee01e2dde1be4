// Rewrites that bring a graph to the ops and types that engines take.
#include <algorithm>
#include <utility>

#include "ops/collectives.h"
#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using ir::Node;
using ir::ValueId;

bool is_byte_integer(DataType type) { return type == DataType::INT8 || type == DataType::UINT8; }

/// The narrowest type that holds both, or else the one that the node computes in.
DataType common_type(DataType a, DataType b, DataType compute_type) {
  for (const DataType type : {a, b, DataType::BFLOAT16, DataType::HALF}) {
    if (holds_exactly(type, a) && holds_exactly(type, b) && (type == a || type == b || is_float(compute_type))) {
      return type;
    }
  }
  return arithmetic_type(compute_type);
}

DataType whole_byte_type(DataType type) {
  if (type == DataType::BIT) return DataType::BOOLEAN;
  return type == DataType::INT4 ? DataType::INT8 : DataType::HALF;
}

}  // namespace

bool decompose(ir::Graph& graph, const std::function<bool(const Node&)>& should_decompose) {
  const auto has_empty_operand = [&](const Node& node) {
    return std::ranges::any_of(ir::connected(node.inputs), [&](ValueId id) { return volume(graph[id].dims) == 0; });
  };
  const auto replace = [&](ops::Builder& builder, const Node& node) {
    if (node.op->decompose == nullptr) return false;
    if (!node.is(ir::OpClass::COMPOSITE) && !has_empty_operand(node) && !should_decompose(node)) return false;
    node.op->decompose(builder, node);
    return true;
  };
  bool has_changed = false;
  for (remove_dead_code(graph); ops::rewrite(graph, replace); remove_dead_code(graph)) has_changed = true;
  return has_changed;
}

bool match_operand_types(ir::Graph& graph, bool may_narrow) {
  bool has_narrowed = false;
  Editor::run(graph, [&](Editor& editor, Node& node) {
    if (!ops::is_product(node)) return false;
    const DataType a = editor.type(node.inputs[0]);
    const DataType b = editor.type(node.inputs[1]);
    if (a == b || (is_fp8(a) && is_fp8(b)) || (is_byte_integer(a) && is_byte_integer(b))) return false;

    DataType type = common_type(a, b, node.compute_type);
    for (const auto& [wide, narrow] : {std::pair(node.inputs[0], b), std::pair(node.inputs[1], a)}) {
      if (may_narrow && graph[wide].is_virtual() && graph[wide].type == DataType::FLOAT && is_16_bit_float(narrow)) {
        type = narrow;
        has_narrowed = true;
      }
    }
    for (const size_t port : {0, 1}) node.inputs[port] = editor.cast(node.inputs[port], type);
    return false;
  });
  return has_narrowed;
}

bool cast_products_apart(ir::Graph& graph) {
  return ops::rewrite(graph, [](ops::Builder& builder, const Node& node) {
    if (!ops::is_product(node)) return false;
    const ValueId output = node.outputs[0];
    const DataType type = builder.type(output);
    if (type == builder.compute_type() || (may_keep_precision(type) && type == builder.type(node.inputs[0])))
      return false;
    builder.define(output, builder.add(node, builder.compute_type(), builder.dims(output)));
    return true;
  });
}

bool widen_sub_byte_views(ir::Graph& graph) {
  return ops::rewrite(graph, [](ops::Builder& builder, const Node& node) {
    if (!node.is(ops::kSlice) && !node.is(ops::kConcatenate)) return false;
    const ValueId output = node.outputs[0];
    if (bit_size(builder.type(output)) >= 8) return false;
    const DataType type = whole_byte_type(builder.type(output));
    Node wide = node;
    for (ValueId& input : wide.inputs) input = builder.cast(input, type);
    builder.define(output, builder.add(std::move(wide), type, builder.dims(output)));
    return true;
  });
}

bool widen_collective_reductions(ir::Graph& graph) {
  return ops::rewrite(graph, [](ops::Builder& builder, const Node& node) {
    if (!node.is(ops::kCollective) || node.get<CollectiveKind>("kind") == CollectiveKind::ALL_GATHER) return false;
    const ValueId output = node.output("Y");
    if (!is_16_bit_float(builder.type(output))) return false;
    Node wide = node;
    wide.set_input("X", builder.cast(node.input("X"), DataType::FLOAT));
    builder.define(output, builder.add(std::move(wide), DataType::FLOAT, builder.dims(output)));
    return true;
  });
}

}  // namespace opgraph::passes
