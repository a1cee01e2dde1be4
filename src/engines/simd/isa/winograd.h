// The transforms of F(2x2, 3x3) that touch every pixel, on vectors of channels.
#pragma once

#include "engines/simd/isa/pointwise.h"

namespace opgraph::simd::OPGRAPH_ISA {

/// Calls `function(idx)` for each whole vector, and then `function(idx, count)` for a part of one.
template <class Function>
OPGRAPH_INLINE void for_each_vector(int64_t count, Function function) {
  int64_t idx = 0;
  for (; idx + Floats::kSize <= count; idx += Floats::kSize) function(idx);
  if (idx < count) function(idx, count - idx);
}

OPGRAPH_INLINE void mix_inputs(Floats& a, Floats& b, Floats& c, Floats& d) {
  const Floats sum = b + c;
  a = a - c;
  d = b - d;
  c = c - b;
  b = sum;
}

inline void transform_input_square(const float* const* x_ptrs, float* planes_ptr, int64_t plane_stride, int64_t count) {
  for_each_vector(count, [=](int64_t idx, auto... part) __attribute__((always_inline)) {
    Floats x[4][4];
    OPGRAPH_UNROLL
    for (int j = 0; j < 4; ++j) {
      OPGRAPH_UNROLL
      for (int i = 0; i < 4; ++i) x[i][j] = load(x_ptrs[4 * i + j] + idx, part...);
      mix_inputs(x[0][j], x[1][j], x[2][j], x[3][j]);
    }
    float* to_ptr = planes_ptr + idx;
    OPGRAPH_UNROLL
    for (auto& row : x) {
      mix_inputs(row[0], row[1], row[2], row[3]);
      OPGRAPH_UNROLL
      for (int j = 0; j < 4; ++j, to_ptr = opaque(to_ptr + plane_stride)) store(to_ptr, row[j], part...);
    }
  });
}

inline void transform_output_square(const float* planes_ptr, int64_t plane_stride, Tile y, int64_t count) {
  for_each_vector(count, [=](int64_t idx, auto... part) __attribute__((always_inline)) {
    Floats rows[2][4];
    OPGRAPH_UNROLL
    for (int j = 0; j < 4; ++j) {
      const auto at = [&](int i) { return load(planes_ptr + (4 * i + j) * plane_stride + idx, part...); };
      rows[0][j] = at(0) + at(1) + at(2);
      rows[1][j] = at(1) - at(2) - at(3);
    }
    OPGRAPH_UNROLL
    for (int i = 0; i < 2; ++i) {
      float* y_ptr = row_of<float>(y, i) + idx;
      store(y_ptr, rows[i][0] + rows[i][1] + rows[i][2], part...);
      store(y_ptr + y.col_stride, rows[i][1] - rows[i][2] - rows[i][3], part...);
    }
  });
}

}  // namespace opgraph::simd::OPGRAPH_ISA
