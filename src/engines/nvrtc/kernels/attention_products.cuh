// A warp's two kinds of matrix product, for each precision.
//
// Tiles lie in shared memory by rows, as elements of the type `Stored`. Each row is followed by 16 unused bytes, which
// spread the rows over the banks. A `Math` multiplies 16 rows of A by `kWidth` columns of B, `kDepth` terms at a time.
#pragma once

#include "common.cuh"
#include "warp_instructions.cuh"

inline int lane_idx() { return threadIdx.x % 32; }
/// By way of a shuffle, from which the compiler learns that the lanes agree on it.
inline int warp_idx() { return __shfl_sync(0xFFFFFFFF, threadIdx.x / 32, 0); }

/// `kWidth` elements in each row.
template <class Element, int kWidthOfRow>
struct PaddedTile {
  using Stored = Element;
  static constexpr int kWidth = kWidthOfRow;
  static constexpr int kRowStride = kWidth + 16 / sizeof(Stored);

  Stored* ptr;

  Stored* at(int row_idx, int col_idx) const { return ptr + row_idx * kRowStride + col_idx; }
  /// The part that begins at that element.
  PaddedTile from(int row_idx, int col_idx = 0) const { return {at(row_idx, col_idx)}; }
};

/// A matrix of 16 `kBandCount` rows, spread over a warp's registers as the matrix instructions leave it. A lane has
/// `kRowCount` by `kColCount` of the elements, and the four lanes of a quad share their rows.
template <class Real, int kBandCountOfMatrix, int kColSizeOfMatrix>
struct Fragment {
  static constexpr int kBandCount = kBandCountOfMatrix;
  static constexpr int kColSize = kColSizeOfMatrix;
  static constexpr int kRowCount = 2 * kBandCount;
  static constexpr int kColCount = kColSize / 4;

  Real blocks[kBandCount][kColSize / 8][4];

  Real& operator()(int r, int c) { return blocks[r / 2][c / 2][r % 2 * 2 + c % 2]; }
  static int row_idx(int r) { return r * 8 + lane_idx() / 4; }
  static int col_idx(int c) { return c / 2 * 8 + lane_idx() % 4 * 2 + c % 2; }
};

template <int kCount, class Body>
inline void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) body(i);
}

/// 16 rows of 32 bytes, as the A operand.
template <class Tile>
inline void load_as_a(unsigned (&words)[4], Tile tile) {
  load_matrices(words, tile.at(lane_idx() % 16, lane_idx() / 16 * (16 / sizeof(*tile.ptr))));
}

/// 16 rows of 32 bytes, as the columns of two B operands.
template <class Tile>
inline void load_as_b(unsigned (&words)[4], Tile tile) {
  load_matrices(words, tile.at(lane_idx() % 8 + lane_idx() / 16 * 8, lane_idx() / 8 % 2 * (16 / sizeof(*tile.ptr))));
}

// In each Math, `load_a` and `load_b_transposed` pair up, as do `convert_a` (from a fragment's blocks) and `load_b`.
// A pair agrees on the order of the terms of a sum, which the other pair need not share.

template <class Element>
struct NarrowMath {
  using Stored = Element;
  using Real = float;
  static constexpr int kDepth = 16;
  static constexpr int kWidth = 16;
  static constexpr bool kNeedsShortSums = false;

  struct A {
    unsigned words[4];
  };
  using B = A;

  template <class Tile>
  static A load_a(Tile tile) {
    A a;
    load_as_a(a.words, tile);
    return a;
  }

  template <class Tile>
  static B load_b_transposed(Tile tile) {
    B b;
    load_as_b(b.words, tile);
    return b;
  }

  static A convert_a(const float (*c)[4]) {
    return {{encode_pair<Element>(c[0][0], c[0][1]), encode_pair<Element>(c[0][2], c[0][3]),
             encode_pair<Element>(c[1][0], c[1][1]), encode_pair<Element>(c[1][2], c[1][3])}};
  }

  template <class Tile>
  static B load_b(Tile tile) {
    B b;
    load_transposed_matrices(b.words, tile.at(lane_idx() % 16, lane_idx() / 16 * 8));
    return b;
  }

  static void accumulate(float (*c)[4], const A& a, const B& b) {
    multiply_add<Element>(c[0], a.words, b.words[0], b.words[1]);
    multiply_add<Element>(c[1], a.words, b.words[2], b.words[3]);
  }
};

/// Float32 on tensor cores. With `kIsExact`, each factor is the sum of two TF32 numbers, and three products of those
/// give 22 bits (Ootomo and Yokota, 2022).
template <bool kIsExact>
struct FloatMath {
  using Stored = float;
  using Real = float;
  static constexpr int kDepth = 8;
  static constexpr int kWidth = 16;
  /// Tensor cores round their sums towards zero, which adds up over many keys.
  static constexpr bool kNeedsShortSums = kIsExact;

  struct A {
    unsigned high[4], low[4];
  };
  using B = A;

  static A split(const unsigned (&words)[4]) {
    A parts;
    unrolled<4>([&](int i) {
      const float value = __uint_as_float(words[i]);
      // The factor adds about half of the last kept bit, so that cutting off the others nearly rounds.
      parts.high[i] = __float_as_uint(value * (1 + 0x1.8p-12f)) & 0xFFFFE000;
      parts.low[i] = __float_as_uint(value - __uint_as_float(parts.high[i]));
    });
    return parts;
  }

  static A split(float a, float b, float c, float d) {
    return split({__float_as_uint(a), __float_as_uint(b), __float_as_uint(c), __float_as_uint(d)});
  }

  template <class Tile>
  static A load_a(Tile tile) {
    unsigned words[4];
    load_as_a(words, tile);
    return split(words);
  }

  template <class Tile>
  static B load_b_transposed(Tile tile) {
    unsigned words[4];
    load_as_b(words, tile);
    return split(words);
  }

  static A convert_a(const float (*c)[4]) { return split(c[0][0], c[0][2], c[0][1], c[0][3]); }

  template <class Tile>
  static B load_b(Tile tile) {
    const Tile mine = tile.from(lane_idx() % 4 * 2, lane_idx() / 4);
    return split(*mine.at(0, 0), *mine.at(1, 0), *mine.at(0, 8), *mine.at(1, 8));
  }

  static void accumulate(float (*c)[4], const A& a, const B& b) {
    const auto product = [&](const unsigned (&a_words)[4], const unsigned (&b_words)[4]) {
      multiply_add<float>(c[0], a_words, b_words[0], b_words[1]);
      multiply_add<float>(c[1], a_words, b_words[2], b_words[3]);
    };
    if constexpr (kIsExact) {
      product(a.low, b.high);
      product(a.high, b.low);
    }
    product(a.high, b.high);
  }
};

struct DoubleMath {
  using Stored = double;
  using Real = double;
  static constexpr int kDepth = 8;
  static constexpr int kWidth = 8;
  static constexpr bool kNeedsShortSums = false;

  /// A lane has two neighbouring terms: in A of an upper and a lower row, in B of one column.
  struct B {
    double even, odd;
  };
  struct A {
    B upper, lower;
  };

  template <class Tile>
  static A load_a(Tile tile) {
    return {load_b_transposed(tile), load_b_transposed(tile.from(8))};
  }

  template <class Tile>
  static B load_b_transposed(Tile tile) {
    const double* ptr = tile.at(lane_idx() / 4, lane_idx() % 4 * 2);
    return {ptr[0], ptr[1]};
  }

  static A convert_a(const double (*c)[4]) { return {{c[0][0], c[0][1]}, {c[0][2], c[0][3]}}; }

  template <class Tile>
  static B load_b(Tile tile) {
    const Tile mine = tile.from(lane_idx() % 4 * 2, lane_idx() / 4);
    return {*mine.at(0, 0), *mine.at(1, 0)};
  }

  static void accumulate(double (*c)[4], const A& a, const B& b) {
    multiply_add(c[0][0], c[0][1], a.upper.even, b.even);
    multiply_add(c[0][2], c[0][3], a.lower.even, b.even);
    multiply_add(c[0][0], c[0][1], a.upper.odd, b.odd);
    multiply_add(c[0][2], c[0][3], a.lower.odd, b.odd);
  }
};

/// A fragment as the A operands of a product.
template <class Math, class Weights>
struct Factors {
  static constexpr int kStepCount = Weights::kColSize / Math::kDepth;

  typename Math::A steps[kStepCount][Weights::kBandCount];

  static Factors of(const Weights& weights) {
    Factors factors;
    unrolled<kStepCount>([&](int step) {
      unrolled<Weights::kBandCount>([&](int band) {
        factors.steps[step][band] = Math::convert_a(&weights.blocks[band][step * Math::kDepth / 8]);
      });
    });
    return factors;
  }
};

/// Here a product is done when its function returns. In GroupProducts it has only started.
template <class Math>
struct WarpProducts {
  static constexpr bool kIsAsynchronous = false;

  template <int kWidth>
  using Tile = PaddedTile<typename Math::Stored, kWidth>;

  static auto* shared_memory() { return reinterpret_cast<typename Math::Stored*>(dynamic_shared_memory()); }

  /// Each thread calls it between writing its part of some tiles and the barrier before their products.
  static void publish_tiles() {}

  /// Waits for all but the latest `kPendingCount` products, which must include those that make `results`.
  template <int kPendingCount = 0, class... Results>
  static void wait(Results&... /*results*/) {}

  template <class Weights>
  static Factors<Math, Weights> convert(const Weights& weights) {
    return Factors<Math, Weights>::of(weights);
  }

  /// The product of the first rows of `a` and the transpose of the first rows of `b`. With `kMayCancel`
  /// the result is about to lose its leading digits, so its sums are kept short where that matters.
  template <bool kMayCancel = false, class Result, class Tile>
  static void dot_rows(Result& result, Tile a, Tile b) {
    result = {};
#pragma unroll 8
    for (int term_idx = 0; term_idx < Tile::kWidth; term_idx += Math::kDepth) {
      typename Math::A bands[Result::kBandCount];
      unrolled<Result::kBandCount>([&](int band) { bands[band] = Math::load_a(a.from(16 * band, term_idx)); });
      unrolled<Result::kColSize / Math::kWidth>([&](int step) {
        const typename Math::B cols = Math::load_b_transposed(b.from(step * Math::kWidth, term_idx));
        unrolled<Result::kBandCount>([&](int band) {
          auto* blocks = &result.blocks[band][step * Math::kWidth / 8];
          if constexpr (kMayCancel && Math::kNeedsShortSums) {
            typename Math::Real short_sums[Math::kWidth / 8][4] = {};
            Math::accumulate(short_sums, bands[band], cols);
            unrolled<Math::kWidth / 2>([&](int i) { blocks[i / 4][i % 4] += short_sums[i / 4][i % 4]; });
          } else {
            Math::accumulate(blocks, bands[band], cols);
          }
        });
      });
    }
  }

  /// `sums` += `factors` times the first rows and columns of `rows`.
  template <class Sums, class Factors, class Tile>
  static void add_weighted_rows(Sums& sums, const Factors& factors, Tile rows) {
    constexpr int kBandCount = Sums::kBandCount;
    constexpr int kBlockCount = Math::kWidth / 8;
    unrolled<Sums::kColSize / Math::kWidth>([&](int part) {
      typename Math::Real short_sums[kBandCount][kBlockCount][4] = {};
      unrolled<Factors::kStepCount>([&](int step) {
        const typename Math::B cols = Math::load_b(rows.from(step * Math::kDepth, part * Math::kWidth));
        unrolled<kBandCount>([&](int band) {
          Math::accumulate(Math::kNeedsShortSums ? short_sums[band] : &sums.blocks[band][part * kBlockCount],
                           factors.steps[step][band], cols);
        });
      });
      if constexpr (Math::kNeedsShortSums) {
        unrolled<kBandCount * kBlockCount>([&](int i) {
          const int band = i / kBlockCount;
          const int block = i % kBlockCount;
          unrolled<4>([&](int j) { sums.blocks[band][part * kBlockCount + block][j] += short_sums[band][block][j]; });
        });
      }
    });
  }
};
