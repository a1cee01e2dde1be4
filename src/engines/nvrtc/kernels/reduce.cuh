// Reductions. Each is a struct with a `State`, its `identity()`, and a commutative `combine` of two states.
#pragma once

#include "elements.cuh"
#include "math.cuh"

template <class T>
struct Sum {
  using State = T;
  static T identity() { return 0; }
  static T combine(T a, T b) { return a + b; }
};

template <class T>
struct Product {
  using State = T;
  static T identity() { return 1; }
  static T combine(T a, T b) { return a * b; }
};

template <class T>
struct Maximum {
  using State = T;
  static T identity() { return narrow<T>(-infinity<float>()); }
  static T combine(T a, T b) { return formulas::maximum(a, b); }
};

template <class T>
struct Minimum {
  using State = T;
  static T identity() { return narrow<T>(infinity<float>()); }
  static T combine(T a, T b) { return formulas::minimum(a, b); }
};

/// The `value` of the lane whose index differs from this one's in the bits of `lane_mask`.
template <class T>
inline T exchange_lanes(T value, int lane_mask) {
  unsigned words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(0xFFFFFFFF, word, lane_mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// Combines the states of each `kCount` lanes that are `kStride` apart, and gives all of them the result. Both are
/// powers of two. The whole warp must call it.
template <class Reduction, int kCount = 32, int kStride = 1>
inline typename Reduction::State reduce_lanes(typename Reduction::State state) {
#pragma unroll
  for (int lane_mask = kStride; lane_mask < kStride * kCount; lane_mask *= 2) {
    state = Reduction::combine(state, exchange_lanes(state, lane_mask));
  }
  return state;
}
