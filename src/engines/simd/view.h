// Tiles of any element type, and the one way to move elements between them.
#pragma once

#include <cstddef>

#include "core/data_type.h"
#include "engines/simd/primitives.h"

namespace opgraph::simd {

/// The first element is `offset` elements from `base`, since one of a sub-byte type has no address.
struct View {
  DataType type;
  void* base;
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 1;

  View from(int64_t row_idx, int64_t col_idx) const {
    return {type, base, offset + row_idx * row_stride + col_idx * col_stride, row_stride, col_stride};
  }
  View transposed() const { return {type, base, offset, col_stride, row_stride}; }
  /// Of the first element, for a type of whole bytes.
  std::byte* address() const { return static_cast<std::byte*>(base) + byte_size(type) * offset; }
  Scalar first() const { return {type, load_bits(type, base, offset)}; }
};

inline View floats(float* ptr, int64_t row_stride = 0, int64_t col_stride = 1) {
  return {DataType::FLOAT, ptr, 0, row_stride, col_stride};
}

/// Copies elements, converting them by the rules of core/data_type.h. The views do not overlap, unless they are equal.
void transfer(const View& to, const View& from, Shape shape);

/// Gives every element the same value.
void fill(const View& to, Scalar value, Shape shape);

/// Calls `function` with a zero of the C++ type that stands for FLOAT, DOUBLE, INT32 or INT64.
template <class Function>
auto with_arithmetic_type(DataType type, Function function) {
  if (type == DataType::FLOAT) return function(float{});
  if (type == DataType::DOUBLE) return function(double{});
  return type == DataType::INT32 ? function(int32_t{}) : function(int64_t{});
}

}  // namespace opgraph::simd
