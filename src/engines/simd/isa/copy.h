// Copies of FLOAT tiles between layouts.
#pragma once

#include "engines/simd/isa/pointwise.h"

namespace opgraph::simd::OPGRAPH_ISA {

template <int kSpan = 1>
OPGRAPH_INLINE void transpose(Floats* rows) {
  if constexpr (kSpan < Floats::kSize) {
    OPGRAPH_UNROLL
    for (int i = 0; i < Floats::kSize; ++i) {
      if ((i & kSpan) == 0) exchange<kSpan>(rows[i], rows[i + kSpan]);
    }
    transpose<2 * kSpan>(rows);
  }
}

/// The rows of a square whose columns lie `col_stride` apart, each with adjacent elements.
OPGRAPH_INLINE void load_transposed(Floats* rows, const float* ptr, int64_t col_stride) {
  OPGRAPH_UNROLL
  for (int i = 0; i < Floats::kSize; ++i, ptr = opaque(ptr + col_stride)) rows[i] = load(ptr);
  transpose(rows);
}

inline void copy_one_by_one(const Tile& to, const Tile& from, Shape shape) {
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    auto* to_ptr = row_of<float>(to, row_idx);
    const auto* from_ptr = row_of<float>(from, row_idx);
    for (int64_t col_idx = 0; col_idx < shape.col_size; ++col_idx) {
      __builtin_memcpy(to_ptr + col_idx * to.col_stride, from_ptr + col_idx * from.col_stride, sizeof(float));
    }
  }
}

/// The columns of `to` and the rows of `from` are adjacent. The last square on each axis overlaps the one before.
inline void copy_transposed(Tile to, Tile from, Shape shape) {
  constexpr int kSize = Floats::kSize;
  for (int64_t row_begin = 0; row_begin < shape.row_size; row_begin += kSize) {
    const int64_t row_idx = least(row_begin, shape.row_size - kSize);
    for (int64_t col_begin = 0; col_begin < shape.col_size; col_begin += kSize) {
      const int64_t col_idx = least(col_begin, shape.col_size - kSize);
      Floats square[kSize];
      load_transposed(square, row_of<float>(from, row_idx) + col_idx * from.col_stride, from.col_stride);
      float* to_ptr = row_of<float>(to, row_idx) + col_idx;
      OPGRAPH_UNROLL
      for (int i = 0; i < kSize; ++i, to_ptr = opaque(to_ptr + to.row_stride)) store(to_ptr, square[i]);
    }
  }
}

inline void copy_rows(Tile to, Tile from, Shape shape) {
  constexpr int kSize = Floats::kSize;
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    auto* to_ptr = row_of<float>(to, row_idx);
    const auto* from_ptr = row_of<float>(from, row_idx);
    int64_t i = 0;
    for (; i + 2 * kSize <= shape.col_size; i += 2 * kSize) {
      __builtin_prefetch(from_ptr + kStreamedDepthSize * from.row_stride + i, 0, 2);
      store(to_ptr + i, load(from_ptr + i));
      store(to_ptr + i + kSize, load(from_ptr + i + kSize));
    }
    for (; i + kSize <= shape.col_size; i += kSize) store(to_ptr + i, load(from_ptr + i));
    if (i < shape.col_size) store(to_ptr + i, load(from_ptr + i, shape.col_size - i), shape.col_size - i);
  }
}

inline void copy_tile(const Tile& to, const Tile& from, Shape shape) {
  if (to.col_stride == 1 && from.col_stride == 1) {
    copy_rows(to, from, shape);
  } else if (to.col_stride == 1 && from.col_stride == 0) {
    const Tile tiles[] = {to, from};
    tile_function<float, formulas::identity<Floats>>()(tiles, shape, nullptr);
  } else if (to.col_stride == 1 && from.row_stride == 1 && least(shape.row_size, shape.col_size) >= Floats::kSize) {
    copy_transposed(to, from, shape);
  } else {
    copy_one_by_one(to, from, shape);
  }
}

}  // namespace opgraph::simd::OPGRAPH_ISA
