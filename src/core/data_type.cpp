#include "core/data_type.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/error.h"

namespace opgraph {
namespace {

using enum DataType;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A float type narrower than 32 bits. Codes are bit patterns without the sign.
struct SmallFloat {
  int exponent_bits;
  int mantissa_bits;
  uint64_t largest_code;
  uint64_t nan_code;
  bool has_infinity;
  bool saturates;

  int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }

  double decode(uint64_t bits) const {
    const double sign = (bits & sign_bit()) != 0 ? -1 : 1;
    const uint64_t code = bits & (sign_bit() - 1);
    if (code > largest_code) return has_infinity && code == largest_code + 1 ? sign * kInfinity : kNan;
    const int binade = std::max(static_cast<int>(code >> mantissa_bits) - 1, 0);
    const uint64_t steps = code - (static_cast<uint64_t>(binade) << mantissa_bits);
    return sign * std::ldexp(static_cast<double>(steps), binade + lowest_exponent() - mantissa_bits);
  }

  // Codes count upwards through the binades, so a mantissa that rounds up carries into the exponent by itself.
  uint64_t encode(double value) const {
    if (std::isnan(value)) return nan_code;
    const double magnitude = std::min(std::abs(value), 0x1p200);
    const int exponent = magnitude == 0 ? lowest_exponent() : std::max(std::ilogb(magnitude), lowest_exponent());
    const auto steps = static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, mantissa_bits - exponent)));
    const uint64_t code = (static_cast<uint64_t>(exponent - lowest_exponent()) << mantissa_bits) + steps;
    return (std::signbit(value) ? sign_bit() : 0) | std::min(code, largest_code + (saturates ? 0 : 1));
  }
};

SmallFloat small_float(DataType type) {
  switch (type) {
    case HALF:
      return {5, 10, 0x7BFF, 0x7FFF, true, false};
    case BFLOAT16:
      return {8, 7, 0x7F7F, 0x7FFF, true, false};
    case FP8_E4M3:
      return {4, 3, 0x7E, 0x7F, false, true};
    case FP8_E5M2:
      return {5, 2, 0x7B, 0x7F, true, true};
    case FP4_E2M1:
      return {2, 1, 0x7, 0, false, true};
    default:
      fail(ErrorCode::INVALID_VALUE, "a tensor of type ", type, " has no single numbers as elements");
  }
}

uint64_t encode_power_of_two(double value) {
  if (std::isnan(value)) return 0xFF;
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(std::abs(value), 0x1p-127, 0x1p127), &exponent);
  return exponent + (fraction == 0.5 ? 126 : 127);
}

uint64_t low_bits(DataType type) { return ~uint64_t{0} >> (64 - bit_size(type)); }
bool is_signed_integer(DataType type) {
  return type == INT4 || type == INT8 || type == INT16 || type == INT32 || type == INT64;
}
bool is_unsigned_integer(DataType type) { return type == UINT8 || type == UINT16 || type == UINT32; }

int64_t largest_integer(DataType type) {
  if (is_boolean(type)) return 1;
  return static_cast<int64_t>(low_bits(type) >> (is_signed_integer(type) ? 1 : 0));
}

int64_t lowest_integer(DataType type) { return is_signed_integer(type) ? -largest_integer(type) - 1 : 0; }

/// Significant bits, the implicit one of a float included.
int precision(DataType type) {
  if (is_integral(type)) return static_cast<int>(std::bit_width(static_cast<uint64_t>(largest_integer(type))));
  if (type == DOUBLE) return std::numeric_limits<double>::digits;
  if (type == FLOAT) return std::numeric_limits<float>::digits;
  return type == FP8_E8M0 ? 1 : small_float(type).mantissa_bits + 1;
}

}  // namespace

int bit_size(DataType type) {
  switch (type) {
    case NOT_SET:
      return 0;
    case BIT:
      return 1;
    case FP4_E2M1:
    case INT4:
      return 4;
    case HALF:
    case BFLOAT16:
    case INT16:
    case UINT16:
      return 16;
    case FLOAT:
    case INT32:
    case UINT32:
    case INT8x4:
    case UINT8x4:
      return 32;
    case DOUBLE:
    case INT64:
    case COMPLEX_FP32:
      return 64;
    case COMPLEX_FP64:
      return 128;
    case INT8x32:
      return 256;
    default:
      return 8;
  }
}

int64_t byte_size(DataType type, int64_t count) {
  const int bits = bit_size(type);
  return bits % 8 == 0 ? count * (bits / 8) : (count * bits + 7) / 8;
}

bool is_float(DataType type) {
  return may_keep_precision(type) || is_fp8(type) || type == FP8_E8M0 || type == FP4_E2M1;
}
bool is_integral(DataType type) { return is_signed_integer(type) || is_unsigned_integer(type) || is_boolean(type); }
bool is_boolean(DataType type) { return type == BOOLEAN || type == BIT; }
bool may_keep_precision(DataType type) { return type == FLOAT || type == DOUBLE || is_16_bit_float(type); }

bool holds_number(DataType type, double number) {
  const double held = round_to(type, number);
  return held == number && std::signbit(held) == std::signbit(number);
}

bool holds_exactly(DataType wide, DataType narrow) {
  if (wide == narrow) return true;
  if (is_integral(wide)) {
    return is_integral(narrow) && lowest_integer(wide) <= lowest_integer(narrow) &&
           largest_integer(wide) >= largest_integer(narrow);
  }
  return is_float(wide) && wide != FP8_E8M0 && (is_float(narrow) || is_integral(narrow)) &&
         precision(wide) >= precision(narrow) && largest_finite(wide) >= largest_finite(narrow);
}

DataType arithmetic_type(DataType type) {
  if (type == DOUBLE || type == COMPLEX_FP64) return DOUBLE;
  if (type == INT64 || type == UINT32) return INT64;
  return is_integral(type) ? INT32 : FLOAT;
}

double largest_finite(DataType type) {
  if (is_integral(type)) return static_cast<double>(largest_integer(type));
  if (type == DOUBLE) return std::numeric_limits<double>::max();
  if (type == FLOAT) return std::numeric_limits<float>::max();
  return type == FP8_E8M0 ? 0x1p127 : decode(type, small_float(type).largest_code);
}

uint64_t encode(DataType type, double value) {
  if (type == FLOAT) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == DOUBLE) return std::bit_cast<uint64_t>(value);
  if (type == FP8_E8M0) return encode_power_of_two(value);
  if (is_boolean(type)) return value != 0 ? 1 : 0;
  if (!is_integral(type)) return small_float(type).encode(value);
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return encode_integer(type, largest_integer(INT64));
  return encode_integer(type, static_cast<int64_t>(std::nearbyint(std::max(value, -0x1p63))));
}

uint64_t encode_integer(DataType type, int64_t value) {
  if (!is_integral(type) || is_boolean(type)) return encode(type, static_cast<double>(value));
  return static_cast<uint64_t>(std::clamp(value, lowest_integer(type), largest_integer(type))) & low_bits(type);
}

double decode(DataType type, uint64_t bits) {
  if (type == FLOAT) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == DOUBLE) return std::bit_cast<double>(bits);
  if (type == FP8_E8M0) return bits == 0xFF ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  return is_integral(type) ? static_cast<double>(decode_integer(type, bits)) : small_float(type).decode(bits);
}

int64_t decode_integer(DataType type, uint64_t bits) {
  if (is_boolean(type)) return bits != 0 ? 1 : 0;
  if (!is_integral(type)) return static_cast<int64_t>(encode(INT64, decode(type, bits)));
  const int unused = is_signed_integer(type) ? 64 - bit_size(type) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

uint64_t load_bits(DataType type, const void* base, int64_t index) {
  const int size = bit_size(type);
  const auto* bytes = static_cast<const uint8_t*>(base);
  if (size < 8) return (bytes[index * size / 8] >> (index * size % 8)) & low_bits(type);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes + index * (size / 8), size / 8);
  return bits;
}

void store_bits(DataType type, void* base, int64_t index, uint64_t bits) {
  const int size = bit_size(type);
  auto* bytes = static_cast<uint8_t*>(base);
  if (size >= 8) {
    std::memcpy(bytes + index * (size / 8), &bits, size / 8);
    return;
  }
  const std::atomic_ref<uint8_t> byte(bytes[index * size / 8]);
  const int64_t shift = index * size % 8;
  byte.fetch_and(static_cast<uint8_t>(~(low_bits(type) << shift)), std::memory_order_relaxed);
  byte.fetch_or(static_cast<uint8_t>(bits << shift), std::memory_order_relaxed);
}

Scalar Scalar::converted_to(DataType to) const {
  if (to == type) return *this;
  return is_integral(type) ? of_integer(to, as_integer()) : of(to, as_double());
}

}  // namespace opgraph
