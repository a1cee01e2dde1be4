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

/// Walks along one row of an operand. An element that stands for the whole row is spread over a vector in memory, which
/// is read again and again: so one loop serves every mix of such operands.
template <class T>
struct Cursor {
  const T* ptr;
  int64_t step;

  OPGRAPH_INLINE Cursor(const Tile& tile, int64_t row_idx, T* spread_ptr)
      : ptr(row_of<T>(tile, row_idx)), step(tile.col_stride * Vector<T>::kSize) {
    if (step != 0) return;
    store(spread_ptr, Vector<T>(*ptr));
    ptr = spread_ptr;
  }

  OPGRAPH_INLINE Vector<T> next() {
    const Vector<T> x = load(ptr);
    ptr += step;
    return x;
  }
};

template <auto kFormula, class T, class... Cursors>
OPGRAPH_INLINE void apply_to_row(T* out_ptr, int64_t col_size, Cursors... cursors) {
  constexpr int kSize = Vector<T>::kSize;
  for (const T* end_ptr = out_ptr + col_size / kSize * kSize; out_ptr != end_ptr; out_ptr += kSize) {
    store(out_ptr, kFormula(cursors.next()...));
  }
  if (const int64_t rest = col_size % kSize; rest != 0) store(out_ptr, kFormula(load(cursors.ptr, rest)...), rest);
}

template <class T, auto kFormula, int... kOperands>
void apply(const Tile* tiles, Shape shape) {
  const Tile copies[] = {tiles[0], tiles[kOperands + 1]...};
  alignas(kVectorByteSize) T spread[sizeof...(kOperands)][Vector<T>::kSize];
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    apply_to_row<kFormula>(row_of<T>(copies[0], row_idx), shape.col_size,
                           Cursor<T>(copies[kOperands + 1], row_idx, spread[kOperands])...);
  }
}

template <class T, auto kFormula, int... kOperands>
constexpr TileFunction tile_function(std::integer_sequence<int, kOperands...> /*operands*/) {
  return apply<T, kFormula, kOperands...>;
}

template <class Result, class... Operands>
auto operands_of(Result (*)(Operands...)) -> std::make_integer_sequence<int, sizeof...(Operands)>;

template <class T, auto kFormula>
constexpr TileFunction tile_function() {
  return tile_function<T, kFormula>(decltype(operands_of(kFormula))());
}

template <class T>
TileFunction find_formula(PointwiseMode mode) {
#define OPGRAPH_FIND(name, function, operand_count, has_integer_form, parameters)              \
  if constexpr ((has_integer_form) || !Integer<T>) {                                           \
    if (mode == PointwiseMode::name) return tile_function<T, formulas::function<Vector<T>>>(); \
  }
  OPGRAPH_FORMULAS(OPGRAPH_FIND)
#undef OPGRAPH_FIND
  return nullptr;
}

template <auto kFirst, auto kSecond, bool is_swapped>
OPGRAPH_INLINE Floats chained(Floats a, Floats b, Floats c) {
  return is_swapped ? kSecond(c, kFirst(a, b)) : kSecond(kFirst(a, b), c);
}

template <auto kFirst>
TileFunction find_chain(PointwiseMode second, bool is_swapped) {
  switch (second) {
    case PointwiseMode::ADD:
      return tile_function<float, chained<kFirst, formulas::add<Floats>, false>>();
    case PointwiseMode::MUL:
      return tile_function<float, chained<kFirst, formulas::mul<Floats>, false>>();
    case PointwiseMode::SUB:
      return is_swapped ? tile_function<float, chained<kFirst, formulas::sub<Floats>, true>>()
                        : tile_function<float, chained<kFirst, formulas::sub<Floats>, false>>();
    default:
      return nullptr;
  }
}

}  // namespace opgraph::simd::OPGRAPH_ISA
