// Small FLOAT matrices in a thread's scratch.
#pragma once

#include "engines/simd/panels.h"

namespace opgraph::simd {

/// The most rows of one product.
inline constexpr int64_t kMostProductRows = 256;

/// Rows of adjacent elements, with room for whole vectors.
struct Matrix {
  float* ptr;
  int64_t row_stride;

  /// Rows that start a cache line, and do not all fall into the same few sets of the cache.
  static int64_t row_stride_for(int64_t col_size);

  float* row(int64_t row_idx) const { return ptr + row_idx * row_stride; }
  Matrix from(int64_t row_idx, int64_t col_idx = 0) const { return {row(row_idx) + col_idx, row_stride}; }
  View view() const { return floats(ptr, row_stride); }
  Tile tile() const { return {ptr, row_stride, 1}; }
  /// Copies `from`, with zeros in the rest of each row's last vector.
  void load(const View& from, Shape shape) const;
};

/// Tiles that repeat one number everywhere, and one number along each row.
inline Tile everywhere(const float& number) { return {const_cast<float*>(&number), 0, 0}; }
inline Tile along_rows(float* ptr, int64_t row_stride = 1) { return {ptr, row_stride, 0}; }

/// `x = mode(x, operand)`.
void combine(PointwiseMode mode, const Matrix& x, const Tile& operand, Shape shape);
void scale(const Matrix& x, float factor, Shape shape);
/// Raises each of `amax` to the largest magnitude in its row of `x`, keeping NaN.
void raise_row_amax(const Tile& amax, const Matrix& x, Shape shape);

/// The right-hand side of a product.
struct Columns {
  const void* ptr;
  int64_t depth_stride;
  int64_t panel_stride;

  Columns(const Matrix& matrix);
  /// `col_idx` must start a panel.
  Columns(const Panels& panels, int64_t depth_idx, int64_t col_idx);
};

/// `c = a b` or `c += a b`, where `c` has that shape. `a` has any strides.
void multiply(const Matrix& c, bool should_add, const Tile& a, const Columns& b, Shape shape, int64_t depth_size);
/// `c = a b'` for few rows, with `b` read where it lies. Its type must be one that `Primitives::dots` takes.
void multiply_by_rows(const Matrix& c, const Matrix& a, const View& b, Shape shape, int64_t depth_size);

}  // namespace opgraph::simd
