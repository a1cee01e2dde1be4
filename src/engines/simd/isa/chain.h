// Chains of light operations. A block of elements stays in registers from one link to the next, and is large enough
// that choosing the next link costs little beside carrying it out.
#pragma once

#include "engines/simd/isa/pointwise.h"

namespace opgraph::simd::OPGRAPH_ISA {

inline constexpr int kChainVectorCount = kRegisterCount / 2;
/// Rows that are too short to fill the block share it.
inline constexpr int kShortVectorCount = 4;
inline constexpr int kChainRowCount = kChainVectorCount / kShortVectorCount;

/// For each link that adds along rows, what each row of a block has come to.
using RowSums = Floats[kMostLinks][kChainRowCount];

/// With a `count`, a row is part of one vector.
template <int kRowCount, int kVectorCount, class... Count>
OPGRAPH_INLINE void run_chain_block(const Chain& chain, int64_t row_idx, int64_t col_idx, RowSums& sums,
                                    Count... count) {
  constexpr int kSize = Floats::kSize;
  Floats block[kRowCount][kVectorCount] = {};
  for (int link_idx = 0; link_idx < chain.link_count; ++link_idx) {
    const Tile& tile = chain.tiles[link_idx];
    const auto for_each = [&](auto visit) __attribute__((always_inline)) {
      float* ptr = row_of<float>(tile, row_idx) + col_idx;
      const int64_t row_stride = tile.row_stride;
      OPGRAPH_UNROLL
      for (int i = 0; i < kRowCount; ++i) {
        OPGRAPH_UNROLL
        for (int j = 0; j < kVectorCount; ++j) visit(block[i][j], ptr + i * row_stride + j * kSize);
      }
    };
    const auto combine = [&](auto formula) __attribute__((always_inline)) {
      if (tile.col_stride != 0) return for_each([&](Floats& x, float* ptr) { x = formula(x, load(ptr, count...)); });
      OPGRAPH_UNROLL
      for (int i = 0; i < kRowCount; ++i) {
        const Floats operand(*row_of<float>(tile, row_idx + i));
        OPGRAPH_UNROLL
        for (Floats& x : block[i]) x = formula(x, operand);
      }
    };

    switch (chain.links[link_idx]) {
      case Link::LOAD:
        combine([](Floats /*x*/, Floats operand) { return operand; });
        break;
      case Link::ADD:
        combine([](Floats x, Floats operand) { return formulas::add(x, operand); });
        break;
      case Link::SUB:
        combine([](Floats x, Floats operand) { return formulas::sub(x, operand); });
        break;
      case Link::SUB_FROM:
        combine([](Floats x, Floats operand) { return formulas::sub(operand, x); });
        break;
      case Link::MUL:
        combine([](Floats x, Floats operand) { return formulas::mul(x, operand); });
        break;
      case Link::MAX:
        combine([](Floats x, Floats operand) { return formulas::max(x, operand); });
        break;
      case Link::SQUARE:
        for_each([](Floats& x, float* /*ptr*/) { x = x * x; });
        break;
      case Link::STORE:
        for_each([&](Floats x, float* ptr) { store(ptr, x, count...); });
        break;
      case Link::SUM:
        if (tile.col_stride != 0) {
          for_each([&](Floats x, float* ptr) { store(ptr, load(ptr, count...) + x, count...); });
          break;
        }
        OPGRAPH_UNROLL
        for (int i = 0; i < kRowCount; ++i) {
          Floats sum = block[i][0];
          OPGRAPH_UNROLL
          for (int j = 1; j < kVectorCount; ++j) sum = sum + block[i][j];
          ((sum = select(first_lanes<float>(count), sum, Floats(0))), ...);
          sums[link_idx][i] = sums[link_idx][i] + sum;
        }
        break;
      case Link::FETCH:
        OPGRAPH_UNROLL
        for (int i = 0; i < kRowCount; ++i) {
          const char* ptr = row_of<char>(tile, row_idx + i) + col_idx * tile.col_stride;
          for (int64_t byte_off = 0; byte_off < kVectorCount * kSize * tile.col_stride; byte_off += kCacheLineByteSize)
            __builtin_prefetch(ptr + byte_off);
        }
        break;
      default:
        __builtin_unreachable();
    }
  }
}

/// From a row on, `kRowCount` at a time. Returns the first row that is left over.
template <int kRowCount>
[[gnu::noinline]] int64_t run_chain_rows(Chain chain, int64_t row_idx) {
  constexpr int kSize = Floats::kSize;
  constexpr int kWidest = kChainVectorCount / kRowCount;
  const int64_t col_size = chain.shape.col_size;
  RowSums sums;
  int summing_idxs[kMostLinks];
  int summing_count = 0;
  for (int link_idx = 0; link_idx < chain.link_count; ++link_idx) {
    if (chain.links[link_idx] == Link::SUM && chain.tiles[link_idx].col_stride == 0)
      summing_idxs[summing_count++] = link_idx;
  }

  for (; row_idx + kRowCount <= chain.shape.row_size; row_idx += kRowCount) {
    for (int i = 0; i < summing_count * kRowCount; ++i) sums[summing_idxs[i / kRowCount]][i % kRowCount] = Floats(0);
    int64_t col_idx = 0;
    for (; col_idx + kWidest * kSize <= col_size; col_idx += kWidest * kSize)
      run_chain_block<kRowCount, kWidest>(chain, row_idx, col_idx, sums);
    for (; kWidest > kShortVectorCount && col_idx + kShortVectorCount * kSize <= col_size;
         col_idx += kShortVectorCount * kSize)
      run_chain_block<kRowCount, kShortVectorCount>(chain, row_idx, col_idx, sums);
    for (; col_idx + kSize <= col_size; col_idx += kSize) run_chain_block<kRowCount, 1>(chain, row_idx, col_idx, sums);
    if (col_idx < col_size) run_chain_block<kRowCount, 1>(chain, row_idx, col_idx, sums, col_size - col_idx);
    for (int i = 0; i < summing_count * kRowCount; ++i) {
      const int link_idx = summing_idxs[i / kRowCount];
      *row_of<float>(chain.tiles[link_idx], row_idx + i % kRowCount) +=
          sum_lanes(sums[link_idx][i % kRowCount]).lanes[0];
    }
  }
  return row_idx;
}

inline void run_links(const Chain& chain) {
  constexpr int kBlockSize = kChainVectorCount * Floats::kSize;
  const bool has_long_rows = chain.shape.col_size % kBlockSize == 0 || chain.shape.col_size > 4 * kBlockSize;
  run_chain_rows<1>(chain, has_long_rows ? 0 : run_chain_rows<kChainRowCount>(chain, 0));
}

}  // namespace opgraph::simd::OPGRAPH_ISA
