#include "engines/nvrtc/matmul/hopper_problem.h"

#include <algorithm>

#include "core/error.h"
#include "engines/nvrtc/conv/unrolled.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

void check_copyable(const ir::Graph& piece, const Matrix& matrix, DataType type) {
  decline_unless(matrix.type == type, piece.label(matrix.value), " would have to be converted on the way in");
  const bool is_along_depth = matrix.is_along_depth();
  decline_unless(matrix.has_aligned_lines(piece, is_along_depth) &&
                     (is_along_depth ? matrix.outer_stride : matrix.depth_stride) != 0,
                 piece.label(matrix.value), " has strides ", piece[matrix.value].strides,
                 "; its rows or its columns must be contiguous and aligned to 16 bytes");
}

void check_alike(const ir::Graph& piece, const Matrix& matrix, const Matrix& other) {
  const auto are_both_shared_or_neither = [](int64_t a, int64_t b) { return (a == 0) == (b == 0); };
  decline_unless(matrix.type == other.type && matrix.is_along_depth() == other.is_along_depth() &&
                     std::ranges::equal(matrix.batch_strides, other.batch_strides, are_both_shared_or_neither),
                 piece.label(matrix.value), " and ", piece.label(other.value), " differ in type or layout");
}

bool is_stored_by_columns(const ir::Graph& piece, const MatmulShape& shape) {
  const auto is_reduction = [](const ir::Node& node) { return node.is(ops::kReduction); };
  const auto last = std::find_if_not(piece.nodes.rbegin(), piece.nodes.rend(), is_reduction);
  const ir::Value& result = piece[last->outputs[0]];
  return result.is_argument() && shape.col_size() > 1 && result.strides[shape.result.row.back().axis] == 1;
}

/// The shape of the products in `part`, which is the piece or has its values.
MatmulShape copyable_shape(const ir::Graph& piece, const ir::Graph& part, const Device& device) {
  decline_unless(device.sm_version == 90, "it needs a Hopper GPU");
  decline_unless_16_bit(part, *anchors_of(part)[0]);
  MatmulShape shape = has_matmul(part) ? MatmulShape(part) : unrolled_shape(part, kHopperStepSize);
  const DataType type = shape.a.type;
  if (shape.b.size() == 1 && is_stored_by_columns(piece, shape)) shape.transpose();
  check_copyable(piece, shape.a, type);
  decline_prologue(piece, shape.a.value);
  for (const Matrix& b : shape.b) {
    check_copyable(piece, b, type);
    decline_prologue(piece, b.value);
    check_alike(piece, b, shape.b[0]);
  }
  constexpr int64_t kLargestSize = int64_t{1} << 30;
  decline_unless(
      shape.result.batch.size() <= kMostBatchAxes &&
          std::max({shape.batch_size(), shape.row_size(), shape.col_size(), shape.depth_size}) <= kLargestSize,
      "the copy engine takes up to ", kMostBatchAxes, " batch axes, and sizes up to 2^30");
  return shape;
}

}  // namespace

HopperProblem::HopperProblem(const ir::Graph& piece, const plan::Target& target)
    : parts_(split_off_addend(piece)),
      is_dynamic(target.is_dynamic),
      shape(copyable_shape(piece, parts_ ? parts_->main : piece, target.device)),
      epilogue(parts_ ? parts_->main : piece, shape.result, true) {
  if (!parts_) return;
  addend = copyable_shape(piece, parts_->addend, target.device);
  check_alike(piece, addend->a, shape.a);
  check_alike(piece, addend->b[0], shape.b[0]);
}

int64_t HopperProblem::step_count() const {
  return ceil_div(shape.depth_size, kHopperStepSize) + (addend ? ceil_div(addend->depth_size, kHopperStepSize) : 0);
}

}  // namespace opgraph::nvrtc
