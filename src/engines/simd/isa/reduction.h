// Reductions over tiles, and the rows of a softmax.
#pragma once

#include "engines/simd/isa/pointwise.h"

namespace opgraph::simd::OPGRAPH_ISA {

/// Independent chains of operations that hide the latency of one.
inline constexpr int kChainCount = 4;

/// Combines `count` elements. `read(col_idx)` gives a vector and `read(col_idx, count)` part of one.
template <class T, auto kCombine, class Read>
OPGRAPH_INLINE Vector<T> reduce_row(Vector<T> identity, int64_t count, Read read, auto... ahead) {
  constexpr int kSize = Vector<T>::kSize;
  Vector<T> chains[kChainCount] = {identity, identity, identity, identity};
  int64_t col_idx = 0;
  for (; col_idx + kChainCount * kSize <= count; col_idx += kChainCount * kSize) {
    (ahead.template fetch<kChainCount * kSize>(), ...);
    OPGRAPH_UNROLL
    for (int i = 0; i < kChainCount; ++i) chains[i] = kCombine(read(col_idx + i * kSize), chains[i]);
  }
  for (; col_idx + kSize <= count; col_idx += kSize) chains[0] = kCombine(read(col_idx), chains[0]);
  if (const int64_t rest = count - col_idx; rest != 0) {
    chains[1] = kCombine(select(first_lanes<T>(rest), read(col_idx, rest), identity), chains[1]);
  }
  const Vector<T> lanes = kCombine(kCombine(chains[0], chains[1]), kCombine(chains[2], chains[3]));
  return fold(lanes, [](Vector<T> a, Vector<T> b) { return kCombine(a, b); });
}

template <auto kCombine, class T, class Read, class... Count>
OPGRAPH_INLINE void update(T* out_ptr, Read read, int64_t col_idx, Count... count) {
  store(out_ptr + col_idx, kCombine(load(out_ptr + col_idx, count...), read(col_idx, count...)), count...);
}

/// Combines each of `count` elements with the result for its column.
template <class T, auto kCombine, class Read>
OPGRAPH_INLINE void reduce_down(T* out_ptr, int64_t count, Read read, Prefetcher ahead) {
  constexpr int kSize = Vector<T>::kSize;

  int64_t col_idx = 0;
  for (; col_idx + kLightUnroll * kSize <= count; col_idx += kLightUnroll * kSize) {
    ahead.fetch<kLightUnroll * kSize>();
    OPGRAPH_UNROLL
    for (int i = 0; i < kLightUnroll; ++i) update<kCombine>(out_ptr, read, col_idx + i * kSize);
  }
  for (; col_idx + kSize <= count; col_idx += kSize) update<kCombine>(out_ptr, read, col_idx);
  if (col_idx < count) update<kCombine>(out_ptr, read, col_idx, count - col_idx);
}

/// Of the product of the operands. An idempotent reduction needs no identity, as any element will do for one.
template <class T, auto kCombine, int kIdentity, bool is_idempotent, int... kOperands>
void reduce(const Tile* tiles, Shape shape, const Ahead* ahead) {
  const int64_t out_col_stride = tiles[0].col_stride;
  const Ahead fetched = or_idle(ahead, tiles[0].ptr);
  const bool is_contiguous = ((tiles[kOperands].col_stride == 1) && ...);
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    T* out_ptr = row_of<T>(tiles[0], row_idx);
    const auto prefetcher = Prefetcher::of(fetched, row_idx);
    const T* in_ptrs[] = {row_of<T>(tiles[kOperands], row_idx)...};
    const auto read = [&](int64_t col_idx, auto... count) __attribute__((always_inline)) {
      Vector<T> product = load(in_ptrs[0] + col_idx, count...);
      if constexpr (sizeof...(kOperands) == 2) product = product * load(in_ptrs[1] + col_idx, count...);
      return product;
    };
    if (is_contiguous && out_col_stride == 0) {
      const Vector<T> so_far(*out_ptr);
      const Vector<T> identity = is_idempotent ? so_far : Vector<T>(kIdentity);
      *out_ptr = kCombine(so_far, reduce_row<T, kCombine>(identity, shape.col_size, read, prefetcher)).lanes[0];
    } else if (is_contiguous && out_col_stride == 1) {
      reduce_down<T, kCombine>(out_ptr, shape.col_size, read, prefetcher);
    } else {
      for (int64_t col_idx = 0; col_idx < shape.col_size; ++col_idx) {
        const T product = (in_ptrs[kOperands - 1][col_idx * tiles[kOperands].col_stride] * ...);
        T& out = out_ptr[col_idx * out_col_stride];
        out = kCombine(Vector<T>(out), Vector<T>(product)).lanes[0];
      }
    }
  }
}

template <class T>
TileFunction find_reduction(ReductionMode mode) {
  switch (mode) {
    case ReductionMode::ADD:
      return reduce<T, formulas::add<Vector<T>>, 0, false, 1>;
    case ReductionMode::MUL:
      return reduce<T, formulas::mul<Vector<T>>, 1, false, 1>;
    case ReductionMode::MIN:
      return reduce<T, formulas::min<Vector<T>>, 0, true, 1>;
    default:
      return reduce<T, formulas::max<Vector<T>>, 0, true, 1>;
  }
}

inline float largest_of(const float* x_ptr, int64_t count) {
  const auto read = [&](int64_t col_idx, auto... part) { return load(x_ptr + col_idx, part...); };
  return reduce_row<float, greater_of<float>>(Floats(-kInfinity), count, read).lanes[0];
}

inline float exponentiate_row(float* x_ptr, int64_t count, float shift) {
  const auto replace = [&](int64_t col_idx, auto... part) __attribute__((always_inline)) {
    const Floats result = exp_without_subnormals(load(x_ptr + col_idx, part...) - Floats(shift));
    store(x_ptr + col_idx, result, part...);
    return result;
  };
  return reduce_row<float, formulas::add<Floats>>(Floats(0), count, replace).lanes[0];
}

}  // namespace opgraph::simd::OPGRAPH_ISA
