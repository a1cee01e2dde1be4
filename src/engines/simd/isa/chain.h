// Chains of light operations. A block of elements stays in registers from one link to the next, and is large enough
// that choosing the next link costs little beside carrying it out.
#pragma once

#include "engines/simd/isa/copy.h"

namespace opgraph::simd::OPGRAPH_ISA {

inline constexpr int kChainVectorCount = kRegisterCount / 2;
/// Rows that are too short to fill the block share it.
inline constexpr int kShortVectorCount = 4;
inline constexpr int kChainRowCount = kChainVectorCount / kShortVectorCount;

template <int kRowCount>
struct ChainMemory {
  /// For each link that adds along rows, what each row of a block has come to.
  Floats sums[kMostLinks][kRowCount];
  float spares[kMostSpares][kChainVectorCount * Floats::kSize];
};

/// As a `Prefetcher` does, a line for every 16 of `kColSize` elements in each row.
template <int kRowCount, int kColSize>
OPGRAPH_INLINE void fetch_block(const char* ptr, int64_t row_byte_stride, int64_t col_byte_stride) {
  constexpr int kPerLine = kCacheLineByteSize / sizeof(float);
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i, ptr += row_byte_stride) {
    ptr = opaque(ptr);
    OPGRAPH_UNROLL
    for (int j = 0; j < kColSize; j += kPerLine) __builtin_prefetch(ptr + j * col_byte_stride);
  }
}

/// From memory in which the rows are adjacent. Only a whole square is quick.
template <int kRowCount, int kVectorCount, class... Count>
OPGRAPH_INLINE void load_across(Floats (&block)[kRowCount][kVectorCount], const float* ptr, int64_t col_stride,
                                Count... count) {
  constexpr int kSize = Floats::kSize;
  if constexpr (kRowCount == kSize && kVectorCount == 1 && sizeof...(count) == 0) {
    Floats square[kSize];
    load_transposed(square, ptr, col_stride);
    OPGRAPH_UNROLL
    for (int i = 0; i < kSize; ++i) block[i][0] = square[i];
  } else {
    const int64_t col_size = sizeof...(count) == 0 ? kVectorCount * kSize : (0 + ... + count);
    float copy[kRowCount][kVectorCount * kSize];
    copy_one_by_one({copy, kVectorCount * kSize, 1}, {const_cast<float*>(ptr), 1, col_stride}, {kRowCount, col_size});
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount * kVectorCount; ++i)
      block[i / kVectorCount][i % kVectorCount] = load(&copy[i / kVectorCount][i % kVectorCount * kSize], count...);
  }
}

/// With a `count`, a row is part of one vector.
template <int kRowCount, int kVectorCount, class... Count>
OPGRAPH_INLINE void run_chain_block(const Chain& chain, int64_t row_idx, int64_t col_idx,
                                    ChainMemory<kRowCount>& memory, Count... count) {
  constexpr int kSize = Floats::kSize;
  Floats block[kRowCount][kVectorCount];
  const Link* link = chain.links;
  const Tile* tile = chain.tiles;
  const auto for_each = [&](auto visit) __attribute__((always_inline)) {
    const bool is_spare = link->spare_idx >= 0;
    float* ptr = is_spare ? memory.spares[link->spare_idx] : row_of<float>(*tile, row_idx) + col_idx;
    const int64_t row_stride = is_spare ? kVectorCount * kSize : tile->row_stride;
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount; ++i, ptr += row_stride) {
      ptr = opaque(ptr);
      OPGRAPH_UNROLL
      for (int j = 0; j < kVectorCount; ++j) visit(block[i][j], ptr + j * kSize);
    }
  };
  const auto with_operand = [&](auto update) __attribute__((always_inline)) {
    if (tile->col_stride != 0 || link->spare_idx >= 0)
      return for_each([&](Floats& x, float* ptr) { update(x, load(ptr, count...)); });
    const float* ptr = row_of<float>(*tile, row_idx);
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount; ++i, ptr = opaque(ptr + tile->row_stride)) {
      const Floats operand(*ptr);
      OPGRAPH_UNROLL
      for (Floats& x : block[i]) update(x, operand);
    }
  };
  const auto take = [](Floats& x, Floats operand) { x = operand; };

  if (tile->col_stride > 1) {
    load_across(block, row_of<float>(*tile, row_idx) + col_idx * tile->col_stride, tile->col_stride, count...);
  } else {
    with_operand(take);
  }
  for (++link, ++tile; link != chain.links + chain.link_count; ++link, ++tile) {
    switch (link->kind) {
      case Link::LOAD:
        with_operand(take);
        break;
      case Link::ADD:
        with_operand([](Floats& x, Floats operand) { x = formulas::add(x, operand); });
        break;
      case Link::SUB:
        with_operand([](Floats& x, Floats operand) { x = formulas::sub(x, operand); });
        break;
      case Link::SUB_FROM:
        with_operand([](Floats& x, Floats operand) { x = formulas::sub(operand, x); });
        break;
      case Link::MUL:
        with_operand([](Floats& x, Floats operand) { x = formulas::mul(x, operand); });
        break;
      case Link::DIV:
        with_operand([](Floats& x, Floats operand) { x = formulas::div(x, operand); });
        break;
      case Link::DIV_INTO:
        with_operand([](Floats& x, Floats operand) { x = formulas::div(operand, x); });
        break;
      case Link::MAX:
        with_operand([](Floats& x, Floats operand) { x = formulas::max(x, operand); });
        break;
      case Link::SQUARE:
        for_each([](Floats& x, float* /*ptr*/) { x = x * x; });
        break;
      case Link::SQRT:
        for_each([](Floats& x, float* /*ptr*/) { x = sqrt(x); });
        break;
      case Link::STORE:
        for_each([&](Floats x, float* ptr) { store(ptr, x, count...); });
        break;
      case Link::SUM:
        if (tile->col_stride != 0) {
          for_each([&](Floats x, float* ptr) { store(ptr, load(ptr, count...) + x, count...); });
          break;
        }
        OPGRAPH_UNROLL
        for (int i = 0; i < kRowCount; ++i) {
          Floats sum = block[i][0];
          OPGRAPH_UNROLL
          for (int j = 1; j < kVectorCount; ++j) sum = sum + block[i][j];
          ((sum = select(first_lanes<float>(count), sum, Floats(0))), ...);
          Floats& total = memory.sums[link - chain.links][i];
          total = total + sum;
        }
        break;
      case Link::FETCH: {
        const char* ptr = row_of<char>(*tile, row_idx) + col_idx * tile->col_stride;
        if (tile->col_stride == sizeof(float)) {  // the usual stride, as a constant
          fetch_block<kRowCount, kVectorCount * kSize>(ptr, tile->row_stride, sizeof(float));
        } else {
          // Down a transposed tile, the rows of each line share out the columns, and the next rows take the next line.
          const int64_t line_idx = tile->row_stride == tile->col_stride ? row_idx / kCrossingRowSize : 0;
          ptr += line_idx * (kCacheLineByteSize - kCrossingRowSize * tile->row_stride);
          fetch_block<kRowCount, kVectorCount * kSize>(ptr, tile->row_stride, tile->col_stride);
        }
        break;
      }
      default:
        __builtin_unreachable();
    }
  }
}

/// From a row on, `kRowCount` at a time. Returns the first row that is left over.
template <int kRowCount, int kWidest = kChainVectorCount / kRowCount>
[[gnu::noinline]] int64_t run_chain_rows(Chain chain, int64_t row_idx) {
  constexpr int kSize = Floats::kSize;
  const int64_t col_size = chain.shape.col_size;
  ChainMemory<kRowCount> memory;
  int summing_idxs[kMostLinks];
  int summing_count = 0;
  for (int link_idx = 0; link_idx < chain.link_count; ++link_idx) {
    if (chain.links[link_idx].kind == Link::SUM && chain.tiles[link_idx].col_stride == 0)
      summing_idxs[summing_count++] = link_idx;
  }

  for (; row_idx + kRowCount <= chain.shape.row_size; row_idx += kRowCount) {
    for (int i = 0; i < summing_count * kRowCount; ++i)
      memory.sums[summing_idxs[i / kRowCount]][i % kRowCount] = Floats(0);
    int64_t col_idx = 0;
    for (; col_idx + kWidest * kSize <= col_size; col_idx += kWidest * kSize)
      run_chain_block<kRowCount, kWidest>(chain, row_idx, col_idx, memory);
    for (; kWidest > kShortVectorCount && col_idx + kShortVectorCount * kSize <= col_size;
         col_idx += kShortVectorCount * kSize)
      run_chain_block<kRowCount, kShortVectorCount>(chain, row_idx, col_idx, memory);
    for (; kWidest > 1 && col_idx + kSize <= col_size; col_idx += kSize)
      run_chain_block<kRowCount, 1>(chain, row_idx, col_idx, memory);
    if (col_idx < col_size) run_chain_block<kRowCount, 1>(chain, row_idx, col_idx, memory, col_size - col_idx);
    for (int i = 0; i < summing_count * kRowCount; ++i) {
      const int link_idx = summing_idxs[i / kRowCount];
      *row_of<float>(chain.tiles[link_idx], row_idx + i % kRowCount) +=
          sum_lanes(memory.sums[link_idx][i % kRowCount]).lanes[0];
    }
  }
  return row_idx;
}

inline void run_links(const Chain& chain) {
  constexpr int kBlockSize = kChainVectorCount * Floats::kSize;
  const bool has_long_rows = chain.shape.col_size % kBlockSize == 0 || chain.shape.col_size > 4 * kBlockSize;
  const int64_t rest_idx = chain.tiles[0].col_stride > 1 ? run_chain_rows<Floats::kSize, 1>(chain, 0)
                           : has_long_rows               ? 0
                                                         : run_chain_rows<kChainRowCount>(chain, 0);
  if (rest_idx < chain.shape.row_size) run_chain_rows<1>(chain, rest_idx);
}

}  // namespace opgraph::simd::OPGRAPH_ISA
