#include "engines/onednn/problem.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "engines/onednn/library.h"
#include "ops/ops.h"

namespace opgraph::onednn {
namespace {

/// Some of oneDNN's kernels keep byte offsets in 32 bits.
constexpr int64_t kMostByteExtent = INT32_MAX;

Operand operand_of(const ir::Graph& piece, ir::ValueId id, Dims order) {
  const ir::Value& value = piece[id];
  const auto check = [&](bool condition, std::string_view fault) {
    if (!condition) decline(piece.label(id), fault);
  };
  check(value.storage == ir::Storage::DEVICE, " is not in memory");
  check(value.type == DataType::FLOAT || (value.type == DataType::BFLOAT16 && has_bfloat16_products()),
        " is neither FLOAT nor, on a processor that multiplies it, BFLOAT16");
  check(!may_overlap(value.dims, value.strides), " repeats elements");
  check(value.byte_extent() <= kMostByteExtent, " spans more than 2 GiB");
  check(value.rank() < DNNL_MAX_NDIMS, " has too many axes");
  return {static_cast<int>(*value.uid), value.type, value.dims, value.strides, std::move(order)};
}

/// oneDNN's activations do not keep NaN, so only arithmetic is fused.
dnnl_alg_kind_t algorithm_of(const ir::Node& node, bool is_result_first) {
  if (ops::is_pointwise(node, PointwiseMode::ADD)) return dnnl_binary_add;
  if (ops::is_pointwise(node, PointwiseMode::MUL)) return dnnl_binary_mul;
  if (ops::is_pointwise(node, PointwiseMode::SUB) && is_result_first) return dnnl_binary_sub;
  decline(node.label(), " is not a post-op that oneDNN computes exactly");
}

/// Whether an operand has one value for each index along `axis` of the result, and no more.
bool is_vector_along(const Operand& operand, const Dims& result_dims, size_t axis) {
  return operand.dims[axis] == result_dims[axis] && volume(operand.dims) == result_dims[axis];
}

/// Follows the nodes after the anchor, and returns the last result.
ir::ValueId take_epilogue(const ir::Graph& piece, const Dims& order, Problem& problem) {
  const ir::Node& anchor = *problem.anchor;
  const Dims& dims = piece[anchor.outputs[0]].dims;
  const size_t channel_axis = order[0];
  ir::ValueId result = anchor.outputs[0];
  for (const ir::Node& node : std::span(piece.nodes).subspan(1)) {
    decline_unless(anchor.is(ops::kMatmul) || anchor.is(ops::kConvFprop), anchor.label(), " takes no post-ops");
    const bool is_result_first = !node.inputs.empty() && node.inputs[0] == result;
    const dnnl_alg_kind_t algorithm = algorithm_of(node, is_result_first);
    decline_unless((is_result_first || node.inputs[1] == result) && piece[result].is_virtual() &&
                       may_keep_precision(piece[result].type) && node.compute_type == DataType::FLOAT &&
                       piece[node.outputs[0]].dims == dims,
                   node.label(), " does not continue a chain of FLOAT post-ops");
    Operand operand = operand_of(piece, node.inputs[is_result_first ? 1 : 0], order);
    const bool is_per_channel = is_vector_along(operand, dims, channel_axis);
    decline_unless(is_per_channel || operand.dims == dims || volume(operand.dims) == 1, node.label(),
                   " has an operand of dims ", operand.dims,
                   "; a post-op takes a scalar, a value per channel or a whole tensor");
    if (algorithm == dnnl_binary_add && is_per_channel && result == anchor.outputs[0]) {
      if (anchor.is(ops::kConvFprop)) operand = {operand.argument, operand.type, {dims[1]}, {operand.strides[1]}, {0}};
      problem.bias = std::move(operand);
    } else {
      problem.post_ops.push_back({algorithm, std::move(operand)});
    }
    result = node.outputs[0];
  }
  return result;
}

/// Row-major, unless the matrices are packed column by column.
Dims matrix_order(const ir::Value& value) {
  const Dims by_rows = row_major_order(value.rank());
  Dims by_cols = by_rows;
  std::swap(by_cols[0], by_cols[1]);
  return !is_packed(value.dims, value.strides, by_rows) && is_packed(value.dims, value.strides, by_cols) ? by_cols
                                                                                                         : by_rows;
}

void take_matmul(const ir::Graph& piece, const ir::Node& node, Problem& problem) {
  const Dims order = row_major_order(piece[node.outputs[0]].rank());
  problem.source = operand_of(piece, node.inputs[0], matrix_order(piece[node.inputs[0]]));
  problem.weights = operand_of(piece, node.inputs[1], matrix_order(piece[node.inputs[1]]));
  problem.destination = operand_of(piece, take_epilogue(piece, order, problem), order);
}

void take_convolution(const ir::Graph& piece, const ir::Node& node, Problem& problem) {
  decline_unless(node.get<ConvolutionMode>("math_mode") != ConvolutionMode::CONVOLUTION, node.label(),
                 " flips its filter");
  const Dims order = channels_last_order(piece[node.outputs[0]].rank());
  const ir::ValueId result = take_epilogue(piece, order, problem);
  problem.source = operand_of(piece, node.is(ops::kConvDgrad) ? result : node.input("X"), order);
  problem.weights = operand_of(piece, node.is(ops::kConvWgrad) ? result : node.input("W"), {});
  problem.destination = operand_of(piece, node.is(ops::kConvFprop) ? result : node.input("DY"), order);

  Operand& weights = problem.weights;
  const int64_t group_count = problem.source.dims[1] / weights.dims[1];
  if (group_count == 1) return;
  weights.dims[0] /= group_count;
  weights.strides.insert(weights.strides.begin(), weights.dims[0] * weights.strides[0]);
  weights.dims.insert(weights.dims.begin(), group_count);
}

}  // namespace

Problem make_problem(const ir::Graph& piece) {
  const ir::Node& node = piece.nodes.front();
  decline_unless(ops::is_product(node), node.label(), " is not a matmul or a convolution");
  decline_unless(node.compute_type == DataType::FLOAT, node.label(), " computes in ", node.compute_type, ", not FLOAT");
  Problem problem = {.anchor = &node};
  (node.is(ops::kMatmul) ? take_matmul : take_convolution)(piece, node, problem);
  return problem;
}

}  // namespace opgraph::onednn
