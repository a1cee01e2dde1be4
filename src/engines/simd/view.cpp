#include "engines/simd/view.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opgraph::simd {
namespace {

using enum DataType;

/// The most that is converted at a time between strided views, through buffers on the stack.
constexpr Shape kChunk = {16, 64};
constexpr int64_t kChunkSize = kChunk.row_size * kChunk.col_size;

bool is_sub_byte(DataType type) { return bit_size(type) < 8; }

/// The type as which elements are converted, each in a byte or more of its own.
DataType unpacked_type(DataType type) { return type == BIT ? BOOLEAN : type == INT4 ? INT8 : type; }

template <class To, class From>
To convert_number(From x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(static_cast<double>(x));
  } else if constexpr (std::is_integral_v<From>) {
    return static_cast<To>(std::clamp<int64_t>(x, Limits::min(), Limits::max()));
  } else {
    const double whole = std::nearbyint(static_cast<double>(x));
    if (whole >= static_cast<double>(Limits::max())) return Limits::max();
    return std::isnan(whole) ? 0 : static_cast<To>(std::max<double>(whole, Limits::min()));
  }
}

template <class To, class From>
void convert_numbers(void* to_ptr, const void* from_ptr, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool>) {
      static_cast<To*>(to_ptr)[i] = static_cast<const uint8_t*>(from_ptr)[i] != 0;
    } else {
      static_cast<To*>(to_ptr)[i] = convert_number<To>(static_cast<const From*>(from_ptr)[i]);
    }
  }
}

template <class Function>
Conversion with_native_type(DataType type, Function function) {
  if (type == INT8) return function(int8_t{});
  if (type == UINT8) return function(uint8_t{});
  if (type == INT16) return function(int16_t{});
  if (type == UINT16) return function(uint16_t{});
  if (type == UINT32) return function(uint32_t{});
  if (type == BOOLEAN) return function(bool{});
  return arithmetic_type(type) == type ? with_arithmetic_type(type, function) : nullptr;
}

/// Converts rows of adjacent, unpacked elements.
class Converter {
 public:
  Converter(DataType to, DataType from) : to_(to), from_(from), conversion_(primitives().conversion(to, from)) {
    if (conversion_ != nullptr) return;
    conversion_ = with_native_type(to, [&]<class To>(To) {
      return with_native_type(from, []<class From>(From) -> Conversion { return convert_numbers<To, From>; });
    });
  }

  void operator()(const View& to, const View& from, Shape shape) const {
    if (to.row_stride == shape.col_size && from.row_stride == shape.col_size) {
      shape = {1, shape.row_size * shape.col_size};
    }
    const int64_t to_size = byte_size(to_);
    const int64_t from_size = byte_size(from_);
    for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
      auto* to_ptr = static_cast<std::byte*>(to.base) + to.from(row_idx, 0).offset * to_size;
      const auto* from_ptr = static_cast<const std::byte*>(from.base) + from.from(row_idx, 0).offset * from_size;
      if (conversion_ != nullptr) {
        conversion_(to_ptr, from_ptr, shape.col_size);
        continue;
      }
      for (int64_t i = 0; i < shape.col_size; ++i) {
        const Scalar element = {from_, load_bits(from_, from_ptr + i * from_size, 0)};
        const uint64_t bits = element.converted_to(to_).bits;
        std::copy_n(reinterpret_cast<const std::byte*>(&bits), to_size, to_ptr + i * to_size);
      }
    }
  }

 private:
  DataType to_;
  DataType from_;
  Conversion conversion_;
};

template <class Word>
void copy_as(const View& to, const View& from, Shape shape) {
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    auto* to_ptr = static_cast<Word*>(to.base) + to.from(row_idx, 0).offset;
    const auto* from_ptr = static_cast<const Word*>(from.base) + from.from(row_idx, 0).offset;
    if (to.col_stride == 1 && from.col_stride == 1) {
      std::copy_n(from_ptr, shape.col_size, to_ptr);
      continue;
    }
    for (int64_t i = 0; i < shape.col_size; ++i) to_ptr[i * to.col_stride] = from_ptr[i * from.col_stride];
  }
}

/// Between views of one type of whole bytes.
void copy(const View& to, const View& from, Shape shape) {
  if (shape.row_size > 1 && (shape.col_size == 1 || to.row_stride < to.col_stride)) {
    return copy(to.transposed(), from.transposed(), {shape.col_size, shape.row_size});
  }
  switch (bit_size(to.type)) {
    case 8:
      return copy_as<uint8_t>(to, from, shape);
    case 16:
      return copy_as<uint16_t>(to, from, shape);
    case 32:
      return primitives().copy_words({static_cast<float*>(to.base) + to.offset, to.row_stride, to.col_stride},
                                     {static_cast<float*>(from.base) + from.offset, from.row_stride, from.col_stride},
                                     shape);
    default:
      return copy_as<uint64_t>(to, from, shape);
  }
}

/// Into rows of adjacent bytes.
void unpack(const View& to, const View& from, Shape shape) {
  const int bits = bit_size(from.type);
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    auto* to_ptr = static_cast<uint8_t*>(to.base) + row_idx * to.row_stride;
    for (int64_t i = 0; i < shape.col_size; ++i) {
      const int64_t bit_off = from.from(row_idx, i).offset * bits;
      const int code = (static_cast<const uint8_t*>(from.base)[bit_off >> 3] >> (bit_off & 7)) & ((1 << bits) - 1);
      to_ptr[i] = static_cast<uint8_t>(from.type == INT4 ? (code ^ 8) - 8 : code);
    }
  }
}

/// From rows of adjacent bytes. A byte that another thread may share is written atomically.
void pack(const View& to, const View& from, Shape shape) {
  const int bits = bit_size(to.type);
  const int per_byte = 8 / bits;
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    const auto* from_ptr = static_cast<const int8_t*>(from.base) + row_idx * from.row_stride;
    const auto code = [&](int64_t i) {
      return (to.type == INT4 ? std::clamp<int>(from_ptr[i], -8, 7) : from_ptr[i]) & 15;
    };
    for (int64_t i = 0; i < shape.col_size;) {
      const int64_t offset = to.from(row_idx, i).offset;
      if (to.col_stride != 1 || (offset * bits & 7) != 0 || i + per_byte > shape.col_size) {
        store_bits(to.type, to.base, offset, code(i++));
        continue;
      }
      int byte = 0;
      for (int shift = 0; shift < 8; shift += bits) byte |= code(i++) << shift;
      static_cast<uint8_t*>(to.base)[offset * bits >> 3] = static_cast<uint8_t>(byte);
    }
  }
}

bool has_plain_rows(const View& view) { return view.col_stride == 1 && !is_sub_byte(view.type); }

void transfer_chunk(const View& to, View from, Shape shape, const Converter& convert) {
  alignas(64) std::byte before[kChunkSize * sizeof(double)];
  alignas(64) std::byte after[kChunkSize * sizeof(double)];
  if (!has_plain_rows(from)) {
    const View gathered = {from.type, before, 0, shape.col_size};
    (is_sub_byte(from.type) ? unpack : copy)(gathered, from, shape);
    from = gathered;
  }
  if (has_plain_rows(to)) return convert(to, from, shape);
  const View converted = {to.type, after, 0, shape.col_size};
  convert(converted, from, shape);
  (is_sub_byte(to.type) ? pack : copy)(to, converted, shape);
}

}  // namespace

void transfer(const View& to, const View& from, Shape shape) {
  if (shape.row_size <= 0 || shape.col_size <= 0) return;
  if (to.type == from.type && !is_sub_byte(to.type)) return copy(to, from, shape);
  // Elements are converted in the order of the narrower view, since only words are transposed quickly.
  const View& narrower = bit_size(to.type) < bit_size(from.type) ? to : from;
  if (shape.row_size > 1 && (shape.col_size == 1 || (narrower.row_stride == 1 && narrower.col_stride > 1))) {
    return transfer(to.transposed(), from.transposed(), {shape.col_size, shape.row_size});
  }
  const Converter convert(unpacked_type(to.type), unpacked_type(from.type));
  if (has_plain_rows(to) && has_plain_rows(from)) return convert(to, from, shape);
  const int64_t col_step = kChunkSize / std::min(shape.row_size, kChunk.row_size);
  for (int64_t row_idx = 0; row_idx < shape.row_size; row_idx += kChunk.row_size) {
    for (int64_t col_idx = 0; col_idx < shape.col_size; col_idx += col_step) {
      const Shape chunk = {std::min(kChunk.row_size, shape.row_size - row_idx),
                           std::min(col_step, shape.col_size - col_idx)};
      transfer_chunk(to.from(row_idx, col_idx), from.from(row_idx, col_idx), chunk, convert);
    }
  }
}

void fill(const View& to, Scalar value, Shape shape) {
  value = value.converted_to(to.type);
  transfer(to, {to.type, &value.bits, 0, 0, 0}, shape);
}

}  // namespace opgraph::simd
