// Sums of products, with a block of the result held in registers.
#pragma once

#include "engines/simd/isa/convert.h"

namespace opgraph::simd::OPGRAPH_ISA {

/// With `kProductRowSize` rows, this many vectors leave just enough registers for the operands.
inline constexpr int kPanelVectorCount = kRegisterCount / 8;

/// Calls `function(std::integral_constant<int, n>)`, with n the lesser of `count` and `kMost`.
template <int kMost, class Function>
OPGRAPH_INLINE void with_count(int64_t count, Function function) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, function);
  }
  function(std::integral_constant<int, kMost>());
}

/// Makes the next fetch, and returns the steps until the one after.
OPGRAPH_INLINE int64_t fetch(Forecast& forecast) {
  if (forecast.next == forecast.end) return INT64_MAX;
  Region& region = *forecast.next;
  OPGRAPH_UNROLL
  for (int i = 0; i < kFetchByteSize; i += kCacheLineByteSize)
    __builtin_prefetch(region.ptr + least(forecast.byte_off + i, region.row_byte_size - 1));
  forecast.byte_off += kFetchByteSize;
  if (forecast.byte_off >= region.row_byte_size) {
    forecast.byte_off = 0;
    region.ptr += region.row_byte_stride;
    if (--region.row_count == 0) ++forecast.next;
  }
  return forecast.interval;
}

template <class T, int kRowCount, int kVectorCount>
[[gnu::noinline]] void multiply_block(const Product& product, int64_t row_idx, const T* b_ptr, T* c_ptr) {
  constexpr int kSize = Vector<T>::kSize;
  Vector<T> sums[kRowCount * kVectorCount];
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i) {
    OPGRAPH_UNROLL
    for (int j = 0; j < kVectorCount; ++j) sums[i * kVectorCount + j] = Vector<T>(0);
  }
  const T* a_ptrs[kRowCount];
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i)
    a_ptrs[i] = opaque(static_cast<const T*>(product.a_ptr) + product.a_row_offs[row_idx + i]);

  const int64_t a_depth_stride = product.a_depth_stride;
  const int64_t b_depth_stride = product.b_depth_stride;
  int64_t countdown = product.forecast == nullptr ? INT64_MAX : product.forecast->countdown;
  for (int64_t run_idx = 0; run_idx < product.run_count; ++run_idx) {
    int64_t a_off = product.a_run_offs[run_idx];
    for (int64_t left = product.run_size; left > 0; --left) {
      if (std::is_same_v<T, float> && --countdown == 0) [[unlikely]]
        countdown = fetch(*product.forecast);
      Vector<T> b[kVectorCount];
      OPGRAPH_UNROLL
      for (int j = 0; j < kVectorCount; ++j) {
        b[j] = load(b_ptr + j * kSize);
        if (kRowCount < kProductRowSize && j * kVectorByteSize % kCacheLineByteSize == 0) {
          __builtin_prefetch(b_ptr + kStreamedDepthSize * b_depth_stride + j * kSize);
        }
      }
      OPGRAPH_UNROLL
      for (int i = 0; i < kRowCount; ++i) {
        const Vector<T> a(a_ptrs[i][a_off]);
        OPGRAPH_UNROLL
        for (int j = 0; j < kVectorCount; ++j) {
          sums[i * kVectorCount + j] = multiply_add(a, b[j], sums[i * kVectorCount + j]);
        }
      }
      a_off += a_depth_stride;
      b_ptr += b_depth_stride;
    }
  }
  if (product.forecast != nullptr) product.forecast->countdown = countdown;

  const int64_t c_row_stride = product.c_row_stride;
  const auto write = [&](auto result) __attribute__((always_inline)) {
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount; ++i, c_ptr = opaque(c_ptr + c_row_stride)) {
      OPGRAPH_UNROLL
      for (int j = 0; j < kVectorCount; ++j)
        store(c_ptr + j * kSize, result(c_ptr + j * kSize, sums[i * kVectorCount + j]));
    }
  };
  if (product.should_add) {
    write([](const T* ptr, Vector<T> sum) { return load(ptr) + sum; });
  } else {
    write([](const T* /*ptr*/, Vector<T> sum) { return sum; });
  }
}

/// Some rows, from a vector of columns on, in the widest blocks that fit. A block may span panels that are adjacent.
template <class T, int kRowCount, int kVectorCount>
void multiply_rows(const Product& product, int64_t row_idx, int64_t vector_idx) {
  constexpr int kSize = Vector<T>::kSize;
  if (kVectorCount <= kPanelVectorCount || product.b_panel_stride == kPanelVectorCount * kSize) {
    for (; (vector_idx + kVectorCount - 1) * kSize < product.shape.col_size; vector_idx += kVectorCount) {
      const int64_t b_off =
          vector_idx / kPanelVectorCount * product.b_panel_stride + vector_idx % kPanelVectorCount * kSize;
      const int64_t c_off = row_idx * product.c_row_stride + vector_idx * kSize;
      multiply_block<T, kRowCount, kVectorCount>(product, row_idx, static_cast<const T*>(product.b_ptr) + b_off,
                                                 static_cast<T*>(product.c_ptr) + c_off);
    }
  }
  if constexpr (kVectorCount > 1) multiply_rows<T, kRowCount, kVectorCount / 2>(product, row_idx, vector_idx);
}

template <class T>
void multiply(const Product& product) {
  // Only FLOAT earns the code for wide blocks of few rows.
  constexpr bool is_tuned = std::is_same_v<T, float>;
  for (int64_t row_idx = 0; row_idx < product.shape.row_size; row_idx += kProductRowSize) {
    with_count<kProductRowSize>(product.shape.row_size - row_idx, [&](auto row_count) {
      constexpr int kRowCount = decltype(row_count)::value;
      constexpr int kVectorCount = !is_tuned || kRowCount > 3 ? kPanelVectorCount : kRowCount == 1 ? 8 : 4;
      multiply_rows<T, kRowCount, kVectorCount>(product, row_idx, 0);
    });
  }
}

/// The sums of the lanes of four vectors, in the first four lanes.
OPGRAPH_INLINE Floats sum_each(Floats a, Floats b, Floats c, Floats d) {
  exchange<1>(a, b);
  exchange<1>(c, d);
  Floats low = a + b;
  Floats high = c + d;
  exchange<2>(low, high);
  return sum_lanes<4>(low + high);
}

inline constexpr int kDotRowCount = 4;
inline constexpr int kDotColCount = kRegisterCount == 16 ? 3 : 4;

/// Past the last column, that column is computed again and dropped.
template <class Format, int kRowCount>
[[gnu::noinline]] void dot_block(const Dots& dots, int64_t row_idx, int64_t col_idx) {
  Floats sums[kRowCount][4];
  const float* a_ptrs[kRowCount];
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i) {
    a_ptrs[i] = dots.a_ptr + dots.a_row_offs[row_idx + i];
    sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = Floats(0);
  }
  const typename Format::Stored* b_ptrs[kDotColCount];
  OPGRAPH_UNROLL
  for (int j = 0; j < kDotColCount; ++j) {
    b_ptrs[j] = static_cast<const typename Format::Stored*>(dots.b_ptr) +
                least(col_idx + j, dots.shape.col_size - 1) * dots.b_col_stride;
  }

  const auto add_products = [&](int64_t k, auto... count) __attribute__((always_inline)) {
    Floats b[kDotColCount];
    OPGRAPH_UNROLL
    for (int j = 0; j < kDotColCount; ++j) {
      if constexpr (sizeof...(count) == 0) {
        b[j] = Format::decode(b_ptrs[j] + k);
      } else {
        b[j] = decode_part<Format>(b_ptrs[j] + k, count...);
      }
    }
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount; ++i) {
      const Floats a = load(a_ptrs[i] + k, count...);
      OPGRAPH_UNROLL
      for (int j = 0; j < kDotColCount; ++j) sums[i][j] = multiply_add(a, b[j], sums[i][j]);
    }
  };
  const int64_t whole_size = dots.depth_size / Floats::kSize * Floats::kSize;
  if (whole_size < dots.depth_size) add_products(whole_size, dots.depth_size - whole_size);
  // The first block of rows prefetches the columns that come next, or 2 KiB ahead if columns are short.
  const int64_t next_off = kDotColCount * dots.b_col_stride;
  const int64_t least_off = 2048 / sizeof **b_ptrs;
  const int64_t ahead_off = row_idx > 0 ? 0 : next_off < least_off ? least_off : next_off;
  constexpr int kLineSize = kCacheLineByteSize / sizeof **b_ptrs;
  int64_t k = 0;
  for (; k + kLineSize <= whole_size; k += kLineSize) {
    OPGRAPH_UNROLL
    for (const auto* b_ptr : b_ptrs) __builtin_prefetch(b_ptr + k + ahead_off, 0, 2);
    _Pragma("GCC unroll 2") for (int i = 0; i < kLineSize; i += Floats::kSize) add_products(k + i);
  }
  for (; k < whole_size; k += Floats::kSize) add_products(k);

  const int64_t col_count = dots.shape.col_size - col_idx;
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i) {
    const Floats row = sum_each(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    float* c_ptr = dots.c_ptr + (row_idx + i) * dots.c_row_stride + col_idx;
    OPGRAPH_UNROLL
    for (int j = 0; j < kDotColCount; ++j) {
      if (j < col_count) c_ptr[j] = row.lanes[j];
    }
  }
}

template <class Format>
void take_dots(const Dots& dots) {
  for (int64_t col_idx = 0; col_idx < dots.shape.col_size; col_idx += kDotColCount) {
    for (int64_t row_idx = 0; row_idx < dots.shape.row_size; row_idx += kDotRowCount) {
      with_count<kDotRowCount>(dots.shape.row_size - row_idx, [&](auto row_count) {
        dot_block<Format, decltype(row_count)::value>(dots, row_idx, col_idx);
      });
    }
  }
}

/// With a `count`, a row is part of one vector.
template <int kRowCount, int kVectorCount, class... Count>
OPGRAPH_INLINE void sum_taps_block(const Taps& taps, int64_t row_idx, int64_t col_idx, Count... count) {
  constexpr int kSize = Floats::kSize;
  Floats sums[kRowCount][kVectorCount] = {};
  const float* corner_ptr = taps.x_ptr + row_idx * taps.x_row_stride + col_idx;
  for (int64_t tap_idx = 0; tap_idx < taps.tap_count; ++tap_idx) {
    Floats w[kVectorCount];
    OPGRAPH_UNROLL
    for (int j = 0; j < kVectorCount; ++j)
      w[j] = load(taps.w_ptr + taps.w_offs[tap_idx] + col_idx + j * kSize, count...);
    const float* x_ptr = corner_ptr + taps.x_offs[tap_idx];
    OPGRAPH_UNROLL
    for (int i = 0; i < kRowCount; ++i, x_ptr = opaque(x_ptr + taps.x_row_stride)) {
      OPGRAPH_UNROLL
      for (int j = 0; j < kVectorCount; ++j)
        sums[i][j] = multiply_add(load(x_ptr + j * kSize, count...), w[j], sums[i][j]);
    }
  }
  float* c_ptr = taps.c_ptr + row_idx * taps.c_row_stride + col_idx;
  const float* ahead_ptr = corner_ptr + taps.ahead_off;
  OPGRAPH_UNROLL
  for (int i = 0; i < kRowCount; ++i) {
    OPGRAPH_UNROLL
    for (int j = 0; j < kVectorCount; ++j) {
      store(c_ptr + j * kSize, sums[i][j], count...);
      __builtin_prefetch(ahead_ptr + j * kSize, 0, 2);
    }
    c_ptr = opaque(c_ptr + taps.c_row_stride);
    ahead_ptr = opaque(ahead_ptr + taps.x_row_stride);
  }
}

/// From a row on, in the tallest blocks that fit.
template <int kRowCount>
void sum_taps_from(Taps taps, int64_t row_idx) {
  constexpr int kSize = Floats::kSize;
  constexpr int kWidest = kRegisterCount == 16 ? 3 : 4;
  const int64_t col_size = taps.shape.col_size;
  for (; row_idx + kRowCount <= taps.shape.row_size; row_idx += kRowCount) {
    int64_t col_idx = 0;
    for (; col_idx + kWidest * kSize <= col_size; col_idx += kWidest * kSize)
      sum_taps_block<kRowCount, kWidest>(taps, row_idx, col_idx);
    for (; col_idx + kSize <= col_size; col_idx += kSize) sum_taps_block<kRowCount, 1>(taps, row_idx, col_idx);
    if (col_idx < col_size) sum_taps_block<kRowCount, 1>(taps, row_idx, col_idx, col_size - col_idx);
  }
  if constexpr (kRowCount > 1) sum_taps_from<kRowCount / 2>(taps, row_idx);
}

}  // namespace opgraph::simd::OPGRAPH_ISA
