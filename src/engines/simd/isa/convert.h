// Conversions to and from FLOAT, by the rules of core/data_type.h.
//
// A format has the integer type in which it is `Stored`, and the functions `decode` and `encode` on vectors of those.
#pragma once

#include "engines/simd/isa/pointwise.h"

namespace opgraph::simd::OPGRAPH_ISA {

template <class Stored>
OPGRAPH_INLINE Words::Native load_widened(const Stored* ptr) {
  typename Lanes<Stored, Words::kSize>::Native narrow;
  __builtin_memcpy(&narrow, ptr, sizeof narrow);
  // GCC 12 widens bytes one by one.
#if OPGRAPH_X86_BITS == 512
  if constexpr (sizeof(Stored) == 1) {
    const auto bytes = reinterpret_cast<__m128i>(narrow);
    return reinterpret_cast<Words::Native>(std::is_signed_v<Stored> ? _mm512_maskz_cvtepi8_epi32(0xFFFF, bytes)
                                                                    : _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes));
  }
#elif OPGRAPH_X86_BITS == 256
  if constexpr (sizeof(Stored) == 1) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(ptr));
    return reinterpret_cast<Words::Native>(std::is_signed_v<Stored> ? _mm256_cvtepi8_epi32(bytes)
                                                                    : _mm256_cvtepu8_epi32(bytes));
  }
  if constexpr (sizeof(Stored) == 2) {
    return reinterpret_cast<Words::Native>(_mm256_cvtepu16_epi32(reinterpret_cast<__m128i>(narrow)));
  }
#endif
  return __builtin_convertvector(narrow, Words::Native);
}

template <class Stored>
OPGRAPH_INLINE void store_narrowed(Stored* ptr, Words::Native words) {
  using Halfway = std::conditional_t<sizeof(Stored) == 1, uint16_t, Stored>;
  const auto halfway = __builtin_convertvector(words, typename Lanes<Halfway, Words::kSize>::Native);
  const auto narrow = __builtin_convertvector(halfway, typename Lanes<Stored, Words::kSize>::Native);
  __builtin_memcpy(ptr, &narrow, sizeof narrow);
}

struct Single {
  using Stored = float;
  OPGRAPH_INLINE static Floats decode(const Stored* ptr) { return load(ptr); }
};

template <class Storage, int kExponentBits, int kMantissaBits, int kLargestCode, int kNanCode, bool has_infinity,
          bool should_saturate>
struct SmallFloat {
  using Stored = Storage;
  static constexpr int kCodeBits = kExponentBits + kMantissaBits;
  static constexpr int kDroppedBits = 23 - kMantissaBits;
  /// What the exponent's bias lacks of FLOAT's, in place.
  static constexpr int32_t kRebias = (128 - (1 << (kExponentBits - 1))) << 23;
  /// The bits of the float whose last place is worth the least subnormal.
  static constexpr int32_t kSubnormalRounder = kRebias + ((kDroppedBits + 1) << 23);

  OPGRAPH_INLINE static Floats decode(const Stored* ptr) {
    const Words::Native bits = load_widened(ptr);
    const Words::Native code = bits & ((1 << kCodeBits) - 1);
    const Floats subnormal = from_bits(code + kSubnormalRounder) - from_bits(Words(kSubnormalRounder).lanes);
    const Floats finite = select(code < (1 << kMantissaBits), subnormal, from_bits((code << kDroppedBits) + kRebias));
    const Floats special = select(code == kLargestCode + 1, Floats(has_infinity ? kInfinity : kNan), Floats(kNan));
    return with_sign_of(from_bits(bits << (31 - kCodeBits)), select(code > kLargestCode, special, finite));
  }

  OPGRAPH_INLINE static void encode(Stored* ptr, Floats x) {
    const Words::Native bits = bits_of(abs(x));
    const Words subnormal = bits_of(abs(x) + from_bits(Words(kSubnormalRounder).lanes)) - kSubnormalRounder;
    const Words normal =
        (bits - kRebias + ((1 << (kDroppedBits - 1)) - 1) + ((bits >> kDroppedBits) & 1)) >> kDroppedBits;
    const Words code = lesser_of(select(bits < kRebias + (1 << 23), subnormal, normal),
                                 Words(kLargestCode + (should_saturate ? 0 : 1)));
    const Words sign = (bits_of(x) >> 31) & (1 << kCodeBits);
    store_narrowed(ptr, select(is_nan(x), Words(kNanCode), code + sign).lanes);
  }
};

using Fp8E4m3 = SmallFloat<uint8_t, 4, 3, 0x7E, 0x7F, false, true>;
using Fp8E5m2 = SmallFloat<uint8_t, 5, 2, 0x7B, 0x7F, true, true>;
using Fp4E2m1 = SmallFloat<uint8_t, 2, 1, 0x7, 0, false, true>;

struct Bfloat16 : SmallFloat<uint16_t, 8, 7, 0x7F7F, 0x7FFF, true, false> {
  OPGRAPH_INLINE static Floats decode(const Stored* ptr) { return from_bits(load_widened(ptr) << 16); }
};

struct Half : SmallFloat<uint16_t, 5, 10, 0x7BFF, 0x7FFF, true, false> {
#if OPGRAPH_X86_BITS == 512
  OPGRAPH_INLINE static Floats decode(const Stored* ptr) {
    return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_epi16(ptr));
  }
  OPGRAPH_INLINE static void encode(Stored* ptr, Floats x) {
    _mm256_storeu_epi16(ptr, _mm512_maskz_cvtps_ph(0xFFFF, x.lanes, _MM_FROUND_TO_NEAREST_INT));
  }
#elif OPGRAPH_X86_BITS == 256
  OPGRAPH_INLINE static Floats decode(const Stored* ptr) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ptr)));
  }
  OPGRAPH_INLINE static void encode(Stored* ptr, Floats x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(ptr), _mm256_cvtps_ph(x.lanes, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
};

template <class Storage>
struct Whole {
  using Stored = Storage;
  static constexpr int64_t kLowest = std::is_signed_v<Stored> ? -(int64_t{1} << (8 * sizeof(Stored) - 1)) : 0;
  static constexpr int64_t kLargest = kLowest + (int64_t{1} << (8 * sizeof(Stored))) - 1;

  OPGRAPH_INLINE static Floats decode(const Stored* ptr) { return to_floats(load_widened(ptr)); }

  // No float equals the largest INT32, so the upper limit is applied to the integers.
  OPGRAPH_INLINE static void encode(Stored* ptr, Floats x) {
    const Floats bounded = select(x < Floats(kLargest), greater_of(x, Floats(kLowest)), Floats(0));
    const Words rounded = __builtin_convertvector(nearest_integer(bounded).lanes, Words::Native);
    store_narrowed(ptr, select(x >= Floats(kLargest), Words(kLargest), rounded).lanes);
  }
};

struct Truth {
  using Stored = uint8_t;
  OPGRAPH_INLINE static Floats decode(const Stored* ptr) {
    return select(load_widened(ptr) == 0, Floats(0), Floats(1));
  }
  OPGRAPH_INLINE static void encode(Stored* ptr, Floats x) { store_narrowed(ptr, (x == Floats(0)) + 1); }
};

template <class Format>
OPGRAPH_INLINE Floats decode_part(const typename Format::Stored* ptr, int64_t count) {
  if constexpr (std::is_same_v<Format, Single>) return load(ptr, count);
  typename Format::Stored part[Floats::kSize] = {};
  __builtin_memcpy(part, ptr, count * sizeof *ptr);
  return Format::decode(part);
}

template <class Format>
void decode_row(void* to, const void* from, int64_t count) {
  auto* to_ptr = static_cast<float*>(to);
  const auto* from_ptr = static_cast<const typename Format::Stored*>(from);
  int64_t i = 0;
  for (; i + Floats::kSize <= count; i += Floats::kSize) store(to_ptr + i, Format::decode(from_ptr + i));
  if (i < count) store(to_ptr + i, decode_part<Format>(from_ptr + i, count - i), count - i);
}

template <class Format>
void encode_row(void* to, const void* from, int64_t count) {
  auto* to_ptr = static_cast<typename Format::Stored*>(to);
  const auto* from_ptr = static_cast<const float*>(from);
  int64_t i = 0;
  for (; i + Floats::kSize <= count; i += Floats::kSize) Format::encode(to_ptr + i, load(from_ptr + i));
  if (i == count) return;
  typename Format::Stored part[Floats::kSize];
  Format::encode(part, load(from_ptr + i, count - i));
  __builtin_memcpy(to_ptr + i, part, (count - i) * sizeof *to_ptr);
}

inline Conversion find_conversion(DataType other, bool is_encoding) {
  const auto pick = [&]<class Format>(Format) { return is_encoding ? encode_row<Format> : decode_row<Format>; };
  switch (other) {
    case DataType::HALF:
      return pick(Half());
    case DataType::BFLOAT16:
      return pick(Bfloat16());
    case DataType::FP8_E4M3:
      return pick(Fp8E4m3());
    case DataType::FP8_E5M2:
      return pick(Fp8E5m2());
    case DataType::FP4_E2M1:
      return pick(Fp4E2m1());
    case DataType::INT8:
      return pick(Whole<int8_t>());
    case DataType::UINT8:
      return pick(Whole<uint8_t>());
    case DataType::INT32:
      return pick(Whole<int32_t>());
    case DataType::BOOLEAN:
      return pick(Truth());
    default:
      return nullptr;
  }
}

}  // namespace opgraph::simd::OPGRAPH_ISA
