// The two products of attention_products.cuh by Hopper's instructions for a warpgroup: four warps with 16 rows each.
#pragma once

#include "attention_products.cuh"
#include "hopper_instructions.cuh"

/// A tile of 16-bit elements in blocks of 8 rows by 64 columns, in which each row's 16-byte units are permuted.
template <class Element, int kWidthOfRow>
struct SwizzledTile {
  using Stored = Element;
  static constexpr int kWidth = kWidthOfRow;
  static constexpr int kRowStride = kWidth;

  Stored* ptr;

  /// For a column that is a multiple of 8.
  Stored* at(unsigned row_idx, unsigned col_idx) const {
    return ptr + row_idx / 8 * 8 * kWidth + col_idx / 64 * 512 + row_idx % 8 * 64 + (col_idx % 64 ^ row_idx % 8 * 8);
  }
  /// The part that begins at that block.
  SwizzledTile from(int row_idx, int col_idx = 0) const { return {ptr + row_idx * kWidth + col_idx * 8}; }

  /// What tells an instruction of the part that begins at that element, whose row is a multiple of 8.
  unsigned long long describe(int row_idx, int col_idx) const {
    constexpr unsigned long long kLayout = 1ULL << 62 | static_cast<unsigned long long>(kWidth) << 32 | 1024 / 16 << 16;
    return (kLayout | shared_address(ptr) % (1 << 18) / 16) +
           (row_idx * kWidth + col_idx / 64 * 512 + col_idx % 64) / 8;
  }
};

// clang-format off
#define OPGRAPH_BLOCK(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define OPGRAPH_GROUP_PRODUCT(type, operands, ...)                                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {%0, %1, %2, %3, %4, %5, %6, %7, %8, "   \
               "%9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, "  \
               "%29, %30, %31}, " operands ";"                                                                        \
               : OPGRAPH_BLOCK(0), OPGRAPH_BLOCK(1), OPGRAPH_BLOCK(2), OPGRAPH_BLOCK(3), OPGRAPH_BLOCK(4),            \
                 OPGRAPH_BLOCK(5), OPGRAPH_BLOCK(6), OPGRAPH_BLOCK(7)                                                 \
               : __VA_ARGS__)
#define OPGRAPH_GROUP_PRODUCT_OF(Element, ...) \
  if constexpr (kIsSame<Element, Half>) OPGRAPH_GROUP_PRODUCT("f16", __VA_ARGS__); else OPGRAPH_GROUP_PRODUCT("bf16", __VA_ARGS__)
// clang-format on

/// Starts C [64, 64] = A [64, 16] B' [16, 64], or adds that to C. Both are in shared memory.
template <class Element, bool kShouldAdd>
inline void start_group_dot(float (*c)[4], unsigned long long a, unsigned long long b) {
  OPGRAPH_GROUP_PRODUCT_OF(Element, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(kShouldAdd ? 1 : 0));
}

/// Starts C [64, 64] += A [64, 16] B [16, 64], with A in registers.
template <class Element>
inline void start_group_sum(float (*c)[4], const unsigned (&a)[4], unsigned long long b) {
  OPGRAPH_GROUP_PRODUCT_OF(Element, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
                           "l"(b));
}

#undef OPGRAPH_GROUP_PRODUCT_OF
#undef OPGRAPH_GROUP_PRODUCT
#undef OPGRAPH_BLOCK

/// Fragments have one band, and like the tiles a multiple of 64 columns.
template <class Element>
struct GroupProducts {
  static constexpr bool kIsAsynchronous = true;

  template <int kWidth>
  using Tile = SwizzledTile<Element, kWidth>;

  /// The permutation goes by the address, and repeats every 1024 bytes.
  static Element* shared_memory() {
    return reinterpret_cast<Element*>(dynamic_shared_memory() + -shared_address(dynamic_shared_memory()) % 1024);
  }

  static void publish_tiles() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  template <int kPendingCount = 0, class... Results>
  static void wait(Results&... results) {
    wait_for_products<kPendingCount>();
    (pin_fragment(results), ...);
  }

  template <class Weights>
  static auto convert(const Weights& weights) {
    auto factors = Factors<NarrowMath<Element>, Weights>::of(weights);
    unrolled<4 * factors.kStepCount>([&](int i) { asm volatile("" : "+r"(factors.steps[i / 4][0].words[i % 4])); });
    return factors;
  }

  template <bool kMayCancel = false, class Result, class Tile>
  static void dot_rows(Result& result, Tile a, Tile b) {
    const Tile group_rows = a.from(-16 * (warp_idx() % 4));
    begin_products();
    unrolled<Result::kColSize / 64>([&](int part) {
      start_group_dot<Element, false>(&result.blocks[0][8 * part], group_rows.describe(0, 0), b.describe(64 * part, 0));
      unrolled<Tile::kWidth / 16 - 1>([&](int step) {
        start_group_dot<Element, true>(&result.blocks[0][8 * part], group_rows.describe(0, 16 * (step + 1)),
                                       b.describe(64 * part, 16 * (step + 1)));
      });
    });
    commit_products();
  }

  template <class Sums, class Factors, class Tile>
  static void add_weighted_rows(Sums& sums, const Factors& factors, Tile rows) {
    begin_products();
    unrolled<Factors::kStepCount>([&](int step) {
      unrolled<Sums::kColSize / 64>([&](int part) {
        start_group_sum<Element>(&sums.blocks[0][8 * part], factors.steps[step][0].words,
                                 rows.describe(16 * step, 64 * part));
      });
    });
    commit_products();
  }

  /// Keeps the compiler from moving the work on a fragment past this point, in either direction.
  template <class Fragment>
  static void pin_fragment(Fragment& fragment) {
    unrolled<Fragment::kColSize / 2>([&](int i) { pin(fragment.blocks[0][i / 4][i % 4]); });
  }
};
