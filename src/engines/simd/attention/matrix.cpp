#include "engines/simd/attention/matrix.h"

#include <algorithm>

#include "core/layout.h"

namespace opgraph::simd {

int64_t Matrix::row_stride_for(int64_t col_size) { return (ceil_div(col_size, 16) | 1) * 16; }

void Matrix::load(const View& from, Shape shape) const {
  if (shape.col_size % 16 != 0) std::fill_n(ptr, shape.row_size * row_stride, 0.0F);
  transfer(view(), from, shape);
}

void combine(PointwiseMode mode, const Matrix& x, const Tile& operand, Shape shape) {
  const Tile tiles[] = {x.tile(), x.tile(), operand};
  primitives().formula(DataType::FLOAT, mode)(tiles, shape, nullptr);
}

void scale(const Matrix& x, float factor, Shape shape) {
  if (factor != 1) combine(PointwiseMode::MUL, x, everywhere(factor), shape);
}

void raise_row_amax(const Tile& amax, const Matrix& x, Shape shape) {
  constexpr int64_t kPartSize = 256;
  float magnitudes[kPartSize];
  const Tile part = {magnitudes, 0, 1};
  const TileFunction abs = primitives().formula(DataType::FLOAT, PointwiseMode::ABS);
  const TileFunction max = primitives().reduction(DataType::FLOAT, ReductionMode::MAX);
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    for (int64_t col_idx = 0; col_idx < shape.col_size; col_idx += kPartSize) {
      const Shape size = {1, std::min(kPartSize, shape.col_size - col_idx)};
      const Tile tiles[] = {along_rows(static_cast<float*>(amax.ptr) + row_idx * amax.row_stride), part,
                            x.from(row_idx, col_idx).tile()};
      abs(tiles + 1, size, nullptr);
      max(tiles, size, nullptr);
    }
  }
}

Columns::Columns(const Matrix& matrix)
    : ptr(matrix.ptr), depth_stride(matrix.row_stride), panel_stride(primitives().panel_size(DataType::FLOAT)) {}

Columns::Columns(const Panels& panels, int64_t depth_idx, int64_t col_idx)
    : ptr(panels.from(depth_idx, col_idx).address()),
      depth_stride(panels.panel_size),
      panel_stride(panels.panel_stride()) {}

void multiply(const Matrix& c, bool should_add, const Tile& a, const Columns& b, Shape shape, int64_t depth_size) {
  int64_t a_row_offs[kMostProductRows];
  for (int64_t i = 0; i < shape.row_size; ++i) a_row_offs[i] = i * a.row_stride;
  const int64_t a_run_off = 0;
  primitives().product(DataType::FLOAT)({.shape = shape,
                                         .run_count = 1,
                                         .run_size = depth_size,
                                         .a_ptr = a.ptr,
                                         .a_row_offs = a_row_offs,
                                         .a_run_offs = &a_run_off,
                                         .a_depth_stride = a.col_stride,
                                         .b_ptr = b.ptr,
                                         .b_depth_stride = b.depth_stride,
                                         .b_panel_stride = b.panel_stride,
                                         .c_ptr = c.ptr,
                                         .c_row_stride = c.row_stride,
                                         .should_add = should_add});
}

void multiply_by_rows(const Matrix& c, const Matrix& a, const View& b, Shape shape, int64_t depth_size) {
  int64_t a_row_offs[kMostProductRows];
  for (int64_t i = 0; i < shape.row_size; ++i) a_row_offs[i] = i * a.row_stride;
  primitives().dots(b.type)({shape, depth_size, a.ptr, a_row_offs, b.address(), b.row_stride, c.ptr, c.row_stride});
}

}  // namespace opgraph::simd
