// Sums that by their definition need an earlier reduction of the same values, taken in the same pass as it.
#pragma once

#include "common.cuh"

/// The sum of exp(x - max x).
struct ExponentialSum {
  struct State {
    float peak;  ///< never minus infinity, so that masked values give terms of 0
    float sum;
  };

  static State identity() { return {-3.4028235e38f, 0}; }
  static float term(float x, float peak) { return fast_exp2(formulas::subtract(x, peak) * kLog2E); }

  static State combine(State a, State b) {
    const float peak = fmaxf(a.peak, b.peak);
    return {peak, a.sum * term(a.peak, peak) + b.sum * term(b.peak, peak)};
  }

  template <int kCount>
  static State add(State state, const float (&values)[kCount]) {
    float peak = state.peak;
#pragma unroll
    for (const float x : values) peak = fmaxf(peak, x);
    float sum = 0;
#pragma unroll
    for (const float x : values) sum += term(x, peak);
    return {peak, state.sum * term(state.peak, peak) + sum};
  }

  /// Only a row of nothing but minus infinity has no term of 1, and by the definition its terms are NaN.
  static float result(State state) { return state.sum == 0 ? not_a_number<float>() : state.sum; }
};

/// The sum of (x - mean x)^2, by the update of Chan, Golub and LeVeque (1979), which does not cancel.
struct SquaredDeviation {
  struct State {
    float count;
    float mean;
    float sum;
  };

  static State identity() { return {0, 0, 0}; }

  static State combine(State a, State b) {
    const float count = a.count + b.count;
    const float gap = b.mean - a.mean;
    const float share = a.count == 0 ? 1 : b.count * fast_reciprocal(count);
    return {count, a.mean + gap * share, a.sum + b.sum + (gap * share) * (gap * a.count)};
  }

  template <int kCount>
  static State add(State state, const float (&values)[kCount]) {
    State group = {kCount, values[0], 0};
    if constexpr (kCount > 1) {
#pragma unroll
      for (int i = 1; i < kCount; ++i) group.mean += values[i];
      group.mean /= kCount;
#pragma unroll
      for (const float x : values) group.sum += (x - group.mean) * (x - group.mean);
    }
    return combine(state, group);
  }

  static float result(State state) { return state.sum; }
};
