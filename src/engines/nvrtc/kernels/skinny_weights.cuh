// How a lane of the skinny matmul reads the weights of one product. In a step it takes `kLaneDepthSize` values of k,
// from one column in each group of 8.
//
// Included after an Epilogue and the definitions of matmul/skinny.cpp.
#pragma once

#include "epilogue.cuh"
#include "warp_instructions.cuh"

constexpr int kLaneDepthSize = 128 / kBitSize<Weight>;
constexpr int kColGroupCount = kTileColSize / 8;

using Weights = Vector<Weight, kLaneDepthSize>;

/// The value of one weight. A small integer is put into the mantissa of 2^23, as the conversion instruction is slow.
inline float weight_value(const Weights& weights, int idx) {
  constexpr unsigned kTwoTo23 = 0x4B000000;
  const unsigned word = weights.words[idx * kBitSize<Weight> / 32];
  if (kIsSame<Weight, Int8>)
    return __uint_as_float(__byte_perm(word ^ 0x80808080, kTwoTo23, 0x7440 + idx % 4)) - (0x1p23f + 128);
  if (kIsSame<Weight, Uint8>) return __uint_as_float(__byte_perm(word, kTwoTo23, 0x7440 + idx % 4)) - 0x1p23f;
  if (kIsSame<Weight, Int4>) return __uint_as_float(((word >> (idx % 8 * 4)) & 0xF) ^ (kTwoTo23 + 8)) - (0x1p23f + 8);
  return weights[idx];
}

/// Weights `2 * idx` and `2 * idx + 1` as elements.
inline unsigned weight_pair(const Weights& weights, int idx) {
  if (kIsSame<Weight, Element>) return weights.words[idx % 4];
  const float first = weight_value(weights, 2 * idx);
  const float second = weight_value(weights, 2 * idx + 1);
  if (kIsSame<Element, Bfloat16>) return __byte_perm(__float_as_uint(first), __float_as_uint(second), 0x7632);
  return encode_pair<Element>(first, second);
}

inline Index first_col_idx() { return static_cast<Index>(blockIdx.x) * kTileColSize; }

/// Columns past the edge repeat the last `kCount`, and their sums are dropped.
template <int kCount = 1>
inline const Weight* column_ptr(const Sizes& sizes, const Weight* b_ptr, int product_idx, int tile_col_idx) {
  const Index col_idx = least<Index>(first_col_idx() + tile_col_idx, sizes.col_size - kCount);
  return b_ptr + b_line_off(sizes, product_idx, blockIdx.y, col_idx) / kPerUnit<Weight>;
}

/// Weights with k contiguous.
struct WeightsByColumn {
  struct Source {
    const Weight* ptrs[kColGroupCount];
  };

  Weights columns[kColGroupCount];

  static Source source(const Sizes& sizes, const Weight* b_ptr, int product_idx) {
    Source source;
#pragma unroll
    for (int i = 0; i < kColGroupCount; ++i) {
      source.ptrs[i] = column_ptr(sizes, b_ptr, product_idx, 8 * i + threadIdx.x % 32 / 4);
    }
    return source;
  }

  static void prefetch(const Sizes& sizes, const Weight* b_ptr, int product_idx) {
    for (int i = threadIdx.x; i < sizes.prefetch_byte_size / 128 * kTileColSize; i += 32 * kWarpCount) {
      const Weight* ptr = column_ptr(sizes, b_ptr, product_idx, i % kTileColSize);
      prefetch_to_l2(reinterpret_cast<const char*>(ptr) + i / kTileColSize * 128);
    }
  }

  /// Where the sum of a column is, counting through the groups.
  static int sum_idx(int tile_col_idx) { return tile_col_idx; }

  void fetch(const Source& source, Index depth_idx) {
#pragma unroll
    for (int i = 0; i < kColGroupCount; ++i) {
      columns[i] = load_once<Weights>(source.ptrs[i] + depth_idx / kPerUnit<Weight>);
    }
  }

  unsigned pair(int group_idx, int idx) const { return weight_pair(columns[group_idx], idx); }
};

/// 16-bit weights with n contiguous. A lane's columns are neighbours, and it transposes them in registers.
struct WeightsByRow {
  struct Source {
    const Weight* ptr;
    Index depth_stride;
  };

  using Row = Vector<Element, kColGroupCount>;

  Row rows[kLaneDepthSize];

  static Source source(const Sizes& sizes, const Weight* b_ptr, int product_idx) {
    const int tile_col_idx = threadIdx.x % 32 / 4 * kColGroupCount;
    return {column_ptr<kColGroupCount>(sizes, b_ptr, product_idx, tile_col_idx), sizes.b_depth_stride};
  }

  static void prefetch(const Sizes& sizes, const Weight* b_ptr, int product_idx) {
    for (Index depth_idx = threadIdx.x; depth_idx < sizes.prefetch_byte_size / 2; depth_idx += 32 * kWarpCount) {
      prefetch_to_l2(column_ptr(sizes, b_ptr, product_idx, 0) + depth_idx * sizes.b_depth_stride);
    }
  }

  static int sum_idx(int tile_col_idx) { return tile_col_idx % kColGroupCount * 8 + tile_col_idx / kColGroupCount; }

  void fetch(const Source& source, Index depth_idx) {
#pragma unroll
    for (int i = 0; i < kLaneDepthSize; ++i) {
      rows[i] = load_once<Row>(source.ptr + (depth_idx + i) * source.depth_stride);
    }
  }

  unsigned pair(int group_idx, int idx) const {
    return __byte_perm(rows[2 * idx].words[group_idx / 2], rows[2 * idx + 1].words[group_idx / 2],
                       group_idx % 2 == 0 ? 0x5410 : 0x7632);
  }
};
