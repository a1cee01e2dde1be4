#include <algorithm>
#include <utility>

#include "engines/simd/contraction.h"
#include "engines/simd/families.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

/// A matmul as a contraction. If `is_swapped`, it computes the transpose, and B plays the part of A.
struct Roles {
  bool is_swapped;
  size_t row_axis;
  size_t col_axis;
  int64_t depth_size;
};

/// The longer side of a thin product goes along the vectors. Otherwise the outputs' faster axis does.
Roles choose_roles(const Anchor& anchor) {
  constexpr int64_t kThin = 8;
  const Dims& dims = anchor.epilogue.extents;
  const size_t m = dims.size() - 2;
  const size_t n = dims.size() - 1;
  const Dims& out_strides =
      std::ranges::find(anchor.epilogue.body, fusion::Opcode::STORE, &fusion::Instruction::opcode)->strides;
  const bool is_swapped = std::min(dims[m], dims[n]) < kThin ? dims[n] < dims[m] : out_strides[m] < out_strides[n];
  return {is_swapped, is_swapped ? n : m, is_swapped ? m : n, anchor.operands[0]->dims[n]};
}

/// The strides of an operand for the sub-axes, and then for the depth, which lies along its `depth_axis`.
Array arranged(Array operand, const std::vector<SubAxis>& sub_axes, size_t depth_axis) {
  const Dims strides = std::exchange(operand.strides, {});
  for (const SubAxis& sub_axis : sub_axes)
    operand.strides.push_back(sub_axis.axis == depth_axis ? 0 : strides[sub_axis.axis]);
  operand.strides.push_back(strides[depth_axis]);
  return operand;
}

}  // namespace

plan::Offer offer_matmul(const ir::Graph& piece, const ir::Node& node, const Device& device) {
  const Anchor anchor = dissect(piece, node);
  const Roles roles = choose_roles(anchor);
  const Dims& dims = anchor.epilogue.extents;
  const double efficiency =
      contraction_efficiency(anchor.type, dims[roles.row_axis], dims[roles.col_axis], roles.depth_size);
  return {.label = "blocked product",
          .time = plan::estimate(piece, device, {.arithmetic = efficiency}) +
                  arithmetic_time(anchor.epilogue) / device.core_count};
}

void add_matmul(Sequence& sequence, const ir::Graph& piece, const ir::Node& node) {
  const Anchor anchor = dissect(piece, node);
  const auto [is_swapped, row_axis, col_axis, depth_size] = choose_roles(anchor);
  const Dims& dims = anchor.epilogue.extents;
  const ir::Value& a_value = *anchor.operands[is_swapped ? 1 : 0];
  Array a = array_of(a_value);
  const Array b = array_of(*anchor.operands[is_swapped ? 0 : 1]);
  // A has its depth where the result has its columns, and B where the result has its rows.
  if (a.type != anchor.type || a.strides[col_axis] > 1) {
    Dims order = row_major_order(dims.size());
    if (is_swapped) std::swap(order[0], order[1]);
    a = sequence.add_copy(a_value.dims, a, anchor.type, order);
  }

  // A batch that shares its B is only more rows.
  std::vector<SubAxis> sub_axes;
  for (size_t axis = 0; axis + 2 < dims.size(); ++axis) sub_axes.push_back({axis, dims[axis]});
  const auto has_own_b = [&](const SubAxis& sub_axis) { return b.strides[sub_axis.axis] != 0; };
  const size_t batch_rank = std::stable_partition(sub_axes.begin(), sub_axes.end(), has_own_b) - sub_axes.begin();
  sub_axes.push_back({row_axis, dims[row_axis]});
  sub_axes.push_back({col_axis, dims[col_axis]});
  add_contraction(sequence, {.type = anchor.type,
                             .epilogue = restated(anchor.epilogue, sub_axes),
                             .batch_rank = batch_rank,
                             .depth = {depth_size},
                             .a = arranged(a, sub_axes, col_axis),
                             .b = arranged(b, sub_axes, row_axis)});
}

}  // namespace opgraph::simd
