#include "engines/nvrtc/matmul/shape.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

/// The argument that `id` is a conversion of, or else `id` itself.
ir::ValueId before_conversion(const ir::Graph& piece, ir::ValueId id) {
  for (const ir::Node& node : piece.nodes) {
    if (node.outputs[0] != id || !ops::is_pointwise(node, PointwiseMode::IDENTITY)) continue;
    const ir::Value& source = piece[node.inputs[0]];
    if (source.storage == ir::Storage::DEVICE && piece[id].is_virtual()) return node.inputs[0];
  }
  return id;
}

Matrix as_matrix(const ir::Graph& piece, ir::ValueId id, const FlatIndex& batch, size_t outer_axis, size_t depth_axis) {
  decline_prologue(piece, id);
  const Dims& strides = piece[id].strides;
  Matrix matrix{id, piece[id].type, strides[outer_axis], strides[depth_axis]};
  for (const Digit& digit : batch) matrix.batch_strides.push_back(strides[digit.axis]);
  return matrix;
}

}  // namespace

bool Matrix::has_aligned_lines(const ir::Graph& piece, bool is_along_depth) const {
  const auto is_aligned = [&](int64_t stride) { return stride * bit_size(type) % 128 == 0; };
  return (is_along_depth ? depth_stride : outer_stride) == 1 && piece[value].alignment % 16 == 0 &&
         is_aligned(is_along_depth ? outer_stride : depth_stride) && std::ranges::all_of(batch_strides, is_aligned);
}

MatmulShape::MatmulShape(const ir::Graph& piece) {
  const std::vector<const ir::Node*> anchors = anchors_of(piece);
  const ir::ValueId a_id = anchors[0]->inputs[0];
  const Dims& dims = piece[anchors[0]->outputs[0]].dims;
  const size_t row = dims.size() - 2;
  const size_t col = dims.size() - 1;
  for (size_t axis = 0; axis < row; ++axis) {
    if (dims[axis] > 1) result.batch.push_back({dims[axis], axis});
  }
  result.row = {{dims[row], row}};
  result.col = {{dims[col], col}};
  depth_size = piece[a_id].dims[col];
  a = as_matrix(piece, a_id, result.batch, row, col);
  for (const ir::Node* anchor : anchors) {
    decline_unless(anchor->inputs[0] == a_id, anchor->label(), " has another A than ", anchors[0]->label());
    b.push_back(as_matrix(piece, before_conversion(piece, anchor->inputs[1]), result.batch, col, row));
  }

  const auto is_shared = [](const Matrix& matrix) { return matrix.batch_strides.back() == 0; };
  while (!result.batch.empty() && std::ranges::all_of(b, is_shared)) {
    if (row_size() == 1) a.outer_stride = a.batch_strides.back();
    if (a.batch_strides.back() != row_size() * a.outer_stride) break;
    result.row.insert(result.row.begin(), result.batch.back());
    result.batch.pop_back();
    a.batch_strides.pop_back();
    for (Matrix& matrix : b) matrix.batch_strides.pop_back();
  }
}

std::string MatmulShape::batch_offset(Sizes& sizes, std::string name, const Dims& steps) const {
  FlatIndex digits = result.batch;
  for (size_t i = 0; i < digits.size(); ++i) digits[i].axis = i;
  return OffsetText(sizes, std::move(name)).add("batch_idx", digits, steps).text();
}

void MatmulShape::transpose() {
  std::swap(a, b[0]);
  std::swap(result.row, result.col);
}

bool has_matmul(const ir::Graph& piece) {
  return std::ranges::any_of(piece.nodes, [](const ir::Node& node) { return node.is(ops::kMatmul); });
}

void decline_unless_16_bit(const ir::Graph& piece, const ir::Node& anchor) {
  const DataType type = piece[anchor.inputs[0]].type;
  decline_unless(is_16_bit_float(type) && anchor.compute_type == DataType::FLOAT, anchor.label(), " multiplies ", type,
                 " in ", anchor.compute_type, ", not HALF or BFLOAT16 in FLOAT");
}

}  // namespace opgraph::nvrtc
