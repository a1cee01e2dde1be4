// What the generated `Epilogue` of a matmul or convolution is written with.
//
// Included after Sizes, Index, Accumulator, kProductCount and kWidth are defined.
#pragma once

#include "common.cuh"

/// Of the first of `kWidth` neighbouring columns of the result. Their number is a multiple of kWidth.
struct Position {
  Index batch_idx;
  Index row_idx;
  Index col_idx;
};

using Sums = Accumulator[kProductCount][kWidth];

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

template <class T>
constexpr T least(T a, T b) {
  return a < b ? a : b;
}

/// Whether `idx`, from a tile that starts below `size`, is below it too. A constant size may spare the comparison.
template <int kTileSize>
constexpr bool is_within(Index idx, Index size) {
  return (Sizes::kAreConstant && size % kTileSize == 0) || idx < size;
}

template <class Element>
inline void prefetch_element(const Element* ptr, Index off) {
  prefetch_to_l2(ptr + off / kPerUnit<Element>);
}
