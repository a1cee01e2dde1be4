// What each element type is, and how one element is read and written.
#pragma once

#include <cstdint>

#include "graph/types.h"

namespace opgraph {

/// Bits of storage for one element.
int bit_size(DataType type);
/// Bytes that hold `count` packed elements.
int64_t byte_size(DataType type, int64_t count = 1);

bool is_float(DataType type);
/// The integer types and both booleans.
bool is_integral(DataType type);
bool is_boolean(DataType type);
inline bool is_16_bit_float(DataType type) { return type == DataType::HALF || type == DataType::BFLOAT16; }
inline bool is_fp8(DataType type) { return type == DataType::FP8_E4M3 || type == DataType::FP8_E5M2; }

/// Whether a virtual value of this type may be kept at a higher precision. Every other type always rounds.
bool may_keep_precision(DataType type);
/// Whether `wide` represents every value of `narrow` exactly.
bool holds_exactly(DataType wide, DataType narrow);
/// The type in which values of `type` are computed: FLOAT, DOUBLE, INT32 or INT64.
DataType arithmetic_type(DataType type);
double largest_finite(DataType type);

// Conversions, which every engine matches. Floats round to nearest, ties to even. FP8 and FP4 saturate; FP4 takes NaN
// to 0; E8M0 rounds the magnitude up. A float becomes an integer by rounding to nearest even and saturating, NaN
// giving 0. An integer becomes a narrower one by saturating. Anything but zero becomes true.

/// The bit pattern of `value` in `type`, in the low bits of the result.
uint64_t encode(DataType type, double value);
uint64_t encode_integer(DataType type, int64_t value);
double decode(DataType type, uint64_t bits);
int64_t decode_integer(DataType type, uint64_t bits);
inline double round_to(DataType type, double value) { return decode(type, encode(type, value)); }
/// Whether `round_to` keeps the number, with its sign. False for NaN.
bool holds_number(DataType type, double number);

/// Element `index` of an array. Sub-byte elements fill each byte from its low bits.
uint64_t load_bits(DataType type, const void* base, int64_t index);
/// Sub-byte stores are atomic, so threads may write neighbouring elements.
void store_bits(DataType type, void* base, int64_t index, uint64_t bits);

/// One element, with its type and exact bit pattern.
struct Scalar {
  DataType type = DataType::FLOAT;
  uint64_t bits = 0;

  static Scalar of(DataType type, double value) { return {type, encode(type, value)}; }
  static Scalar of_integer(DataType type, int64_t value) { return {type, encode_integer(type, value)}; }
  double as_double() const { return decode(type, bits); }
  int64_t as_integer() const { return decode_integer(type, bits); }
  Scalar converted_to(DataType to) const;
  bool operator==(const Scalar&) const = default;
};

}  // namespace opgraph
