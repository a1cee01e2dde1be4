#include "ops/compute_type.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/pointwise.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

bool has_integer_form(const ir::Graph& graph, const ir::Node& node) {
  if (node.is(kPointwise)) {
    const auto mode = node.get<PointwiseMode>("mode");
    const auto is_whole = [](double number) { return number == std::floor(number); };
    return formula(mode).has_integer_form && std::ranges::all_of(formula_parameters(node), is_whole);
  }
  if (node.is(kReduction)) return !is_reduction(node, ReductionMode::AVG) && !is_reduction(node, ReductionMode::NORM2);
  if (is_product(node) || node.is(kMoeGroupedMatmul)) {
    return is_integral(graph[node.inputs[0]].type) && is_integral(graph[node.inputs[1]].type);
  }
  return !node.is(ir::OpClass::COMPOSITE) || node.is(kDiagonalBandMask);
}

DataType bitwise_type(const ir::Graph& graph, const ir::Node& node) {
  const bool is_shift = is_pointwise(node, PointwiseMode::SHIFT_LEFT) || is_pointwise(node, PointwiseMode::SHIFT_RIGHT);
  const auto is_long = [&](ir::ValueId id) { return arithmetic_type(graph[id].type) == DataType::INT64; };
  return is_shift || std::ranges::any_of(ir::connected(node.inputs), is_long) ? DataType::INT64 : DataType::INT32;
}

}  // namespace

DataType float_form(DataType type) {
  if (type == DataType::INT32) return DataType::FLOAT;
  return type == DataType::INT64 ? DataType::DOUBLE : type;
}

DataType resolved_compute_type(const ir::Graph& graph, const ir::Node& node) {
  if (node.compute_type != DataType::NOT_SET && !is_boolean(node.compute_type)) {
    return arithmetic_type(node.compute_type);
  }
  for (const DataType type : {DataType::DOUBLE, DataType::FLOAT, DataType::INT64}) {
    const auto computes_in_type = [&](ir::ValueId id) { return arithmetic_type(graph[id].type) == type; };
    if (std::ranges::any_of(ir::connected(node.inputs), computes_in_type)) return type;
  }
  return DataType::INT32;
}

DataType lowered_compute_type(const ir::Graph& graph, const ir::Node& node) {
  if (node.is(kMatmul) && node.compute_type == DataType::FAST_FLOAT_FOR_FP8) return node.compute_type;
  if (is_pointwise(node, PointwiseMode::GEN_INDEX)) {
    const bool is_long = std::ranges::max(graph[node.outputs[0]].dims) > std::numeric_limits<int32_t>::max();
    return is_long ? DataType::INT64 : DataType::INT32;
  }
  if (node.is(kPointwise) && !formula(node.get<PointwiseMode>("mode")).has_float_form) return bitwise_type(graph, node);
  const bool only_moves = is_pointwise(node, PointwiseMode::IDENTITY) || node.is(ir::OpClass::VIEW) ||
                          node.is(kGather) || node.is(kPad) || node.is(kScatter);
  if (only_moves) return arithmetic_type(graph[node.inputs[0]].type);
  const DataType type = resolved_compute_type(graph, node);
  return has_integer_form(graph, node) ? type : float_form(type);
}

}  // namespace opgraph::ops
