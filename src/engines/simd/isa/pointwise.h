// Formulas over tiles.
#pragma once

#include "engines/simd/isa/math.h"
#include "engines/simd/primitives.h"

#define OPGRAPH_FORMULA \
  template <class T>    \
  OPGRAPH_INLINE T
#include "ops/formulas.h"

namespace opgraph::simd::OPGRAPH_ISA {

template <class T>
OPGRAPH_INLINE T* row_of(const Tile& tile, int64_t row_idx) {
  return static_cast<T*>(tile.ptr) + row_idx * tile.row_stride;
}

/// Vectors in one turn of a loop whose body is so short that the loop itself would count.
inline constexpr int kLightUnroll = 4;

/// Walks along one row of an `Ahead`.
struct Prefetcher {
  const char* first_ptr;
  const char* second_ptr;
  int64_t first_step;
  int64_t second_step;

  OPGRAPH_INLINE static Prefetcher of(const Ahead& ahead, int64_t row_idx) {
    return {row_of<char>(ahead.first, row_idx), row_of<char>(ahead.second, row_idx), ahead.first.col_stride,
            ahead.second.col_stride};
  }

  /// Moves on by that many elements.
  template <int kCount>
  OPGRAPH_INLINE void fetch() {
    constexpr int kPerLine = kCacheLineByteSize / sizeof(float);
    constexpr int kPerFetch = kCount < kPerLine ? kCount : kPerLine;
    OPGRAPH_UNROLL
    for (int i = 0; i < kCount; i += kPerFetch) {
      __builtin_prefetch(first_ptr);
      __builtin_prefetch(second_ptr);
      first_ptr += kPerFetch * first_step;
      second_ptr += kPerFetch * second_step;
    }
  }
};

/// What stands in for no `Ahead`: one address that is in the cache.
OPGRAPH_INLINE Ahead or_idle(const Ahead* ahead, void* ptr) {
  return ahead != nullptr ? *ahead : Ahead{{ptr, 0, 0}, {ptr, 0, 0}};
}

/// Walks along one row of an operand. An element that stands for the whole row is spread over vectors in memory, which
/// are read again and again: so one loop serves every mix of such operands.
template <class T, int kUnroll>
struct Cursor {
  const T* ptr;
  int64_t step;

  OPGRAPH_INLINE Cursor(const Tile& tile, int64_t row_idx, T* spread_ptr)
      : ptr(row_of<T>(tile, row_idx)), step(tile.col_stride * Vector<T>::kSize) {
    if (step != 0) return;
    const Vector<T> element(*ptr);
    OPGRAPH_UNROLL
    for (int i = 0; i < kUnroll; ++i) store(spread_ptr + i * Vector<T>::kSize, element);
    ptr = spread_ptr;
  }
};

/// From `col_idx` on, in turns of `kUnroll` vectors, then of one, then a part of one.
template <auto kFormula, int kUnroll, class T, class... Cursors>
OPGRAPH_INLINE void apply_to_row(T* out_ptr, int64_t col_idx, int64_t col_size, Prefetcher ahead, Cursors... cursors) {
  constexpr int kSize = Vector<T>::kSize;
  for (; col_idx <= col_size - kUnroll * kSize; col_idx += kUnroll * kSize) {
    ahead.fetch<kUnroll * kSize>();
    OPGRAPH_UNROLL
    for (int i = 0; i < kUnroll * kSize; i += kSize) store(out_ptr + col_idx + i, kFormula(load(cursors.ptr + i)...));
    ((cursors.ptr += kUnroll * cursors.step), ...);
  }
  if (col_idx == col_size) return;
  if constexpr (kUnroll > 1) {
    apply_to_row<kFormula, 1>(out_ptr, col_idx, col_size, ahead, cursors...);
  } else {
    store(out_ptr + col_idx, kFormula(load(cursors.ptr, col_size - col_idx)...), col_size - col_idx);
  }
}

template <class T, auto kFormula, int kUnroll, int... kOperands>
void apply(const Tile* tiles, Shape shape, const Ahead* ahead) {
  const Tile copies[] = {tiles[0], tiles[kOperands + 1]...};
  const Ahead fetched = or_idle(ahead, tiles[0].ptr);
  alignas(kVectorByteSize) T spread[sizeof...(kOperands)][kUnroll * Vector<T>::kSize];
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    apply_to_row<kFormula, kUnroll>(row_of<T>(copies[0], row_idx), 0, shape.col_size, Prefetcher::of(fetched, row_idx),
                                    Cursor<T, kUnroll>(copies[kOperands + 1], row_idx, spread[kOperands])...);
  }
}

template <class T, auto kFormula, int kUnroll, int... kOperands>
constexpr TileFunction tile_function(std::integer_sequence<int, kOperands...> /*operands*/) {
  return apply<T, kFormula, kUnroll, kOperands...>;
}

template <class Result, class... Operands>
auto operands_of(Result (*)(Operands...)) -> std::make_integer_sequence<int, sizeof...(Operands)>;

template <class T, auto kFormula, bool is_unrolled = true>
constexpr TileFunction tile_function() {
  constexpr int kUnroll = is_unrolled && std::is_same_v<T, float> ? kLightUnroll : 1;
  return tile_function<T, kFormula, kUnroll>(decltype(operands_of(kFormula))());
}

template <class T>
TileFunction find_formula(PointwiseMode mode) {
#define OPGRAPH_FIND(name, function, operand_count, domain, parameters)                        \
  if constexpr (formulas::kIsDefined<formulas::Domain::domain, Integer<T>>) {                  \
    if (mode == PointwiseMode::name)                                                           \
      return tile_function<T, formulas::function<Vector<T>>, is_light(PointwiseMode::name)>(); \
  }
  OPGRAPH_FORMULAS(OPGRAPH_FIND)
#undef OPGRAPH_FIND
  return nullptr;
}

}  // namespace opgraph::simd::OPGRAPH_ISA
