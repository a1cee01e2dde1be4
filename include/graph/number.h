#pragma once

#include <cstdint>
#include <cstring>
#include <variant>

#include "graph/types.h"

// CUDA's 16-bit floats, for the programs that include their definitions.
struct __half;         // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace opgraph {

/// One element: its type and its bit pattern.
struct Number {
  template <class Half, class Bfloat16>
  using Variant = std::variant<int64_t, int32_t, Half, float, double, Bfloat16>;

  DataType type = DataType::FLOAT;
  uint64_t bits = 0;

  Number(int64_t value) : Number(DataType::INT64, &value, sizeof value) {}
  Number(int32_t value) : Number(DataType::INT32, &value, sizeof value) {}
  Number(float value) : Number(DataType::FLOAT, &value, sizeof value) {}
  Number(double value) : Number(DataType::DOUBLE, &value, sizeof value) {}
  Number(const __half& value) : Number(DataType::HALF, &reinterpret_cast<const char&>(value), 2) {}
  Number(const __nv_bfloat16& value) : Number(DataType::BFLOAT16, &reinterpret_cast<const char&>(value), 2) {}
  template <class Half, class Bfloat16>
  Number(const Variant<Half, Bfloat16>& value)
      : Number(std::visit([](const auto& held) { return Number(held); }, value)) {}

  /// `value`, rounded to any type as a cast in a graph would round it.
  static Number of(DataType type, double value);
  static Number from_bits(DataType type, uint64_t bits) { return {type, &bits, sizeof bits}; }

  double as_double() const;

  /// A number of a type that the variant lacks becomes a double.
  template <class Half, class Bfloat16>
  Variant<Half, Bfloat16> as_variant() const {
    if (type == DataType::INT64) return read<int64_t>();
    if (type == DataType::INT32) return read<int32_t>();
    if (type == DataType::HALF) return read<Half>();
    if (type == DataType::FLOAT) return read<float>();
    if (type == DataType::BFLOAT16) return read<Bfloat16>();
    return as_double();
  }

 private:
  Number(DataType data_type, const void* bytes, size_t byte_size) : type(data_type) {
    std::memcpy(&bits, bytes, byte_size);
  }

  template <class T>
  T read() const {
    T value;
    std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
    return value;
  }
};

}  // namespace opgraph
