// The element types and their conversions, by the rules of core/data_type.h.
//
// float, double, int and long long are themselves; every other type is a struct around its bits. `widen` gives an
// element's value in its arithmetic type, and `narrow<Element>` rounds a value of any arithmetic type.
#pragma once

#include "instructions.cuh"

// clang-format off
struct Half { unsigned short bits; };
struct Bfloat16 { unsigned short bits; };
struct Fp8E4m3 { unsigned char bits; };
struct Fp8E5m2 { unsigned char bits; };
struct Fp8E8m0 { unsigned char bits; };
struct Fp4E2m1 { unsigned char bits; };
struct Int8 { unsigned char bits; };
struct Uint8 { unsigned char bits; };
struct Int16 { unsigned short bits; };
struct Uint16 { unsigned short bits; };
struct Uint32 { unsigned bits; };
struct Int4 { unsigned char bits; };
struct Boolean { unsigned char bits; };
struct Bit { unsigned char bits; };

template <class A, class B> constexpr bool kIsSame = false;
template <class A> constexpr bool kIsSame<A, A> = true;
template <class T, class... Choices> constexpr bool kIsOneOf = (kIsSame<T, Choices> || ...);
// clang-format on

template <class Element>
constexpr int kBitSize = kIsSame<Element, Bit> ? 1 : (kIsOneOf<Element, Int4, Fp4E2m1> ? 4 : 8 * sizeof(Element));

/// The elements that a pointer to one steps over.
template <class Element>
constexpr int kPerUnit = 8 * sizeof(Element) / kBitSize<Element>;

template <class T>
inline T infinity() {
  return __uint_as_float(0x7F800000);
}

template <class T>
inline T not_a_number() {
  return __uint_as_float(0x7FFFFFFF);
}

/// Software conversions of a narrow float, where the GPU has no instruction. NaN is left to the caller.
template <int kExponentBits, int kMantissaBits, unsigned kLargestCode>
struct SmallFloat {
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr int kSignShift = kExponentBits + kMantissaBits;
  static constexpr int kDroppedBits = 23 - kMantissaBits;

  static float power_of_two(int exponent) { return __uint_as_float((127 + exponent) << 23); }

  static float decode(unsigned bits) {
    const unsigned code = bits & ((1 << kSignShift) - 1);
    return __uint_as_float((bits >> kSignShift << 31) | (code << kDroppedBits)) * power_of_two(127 - kBias);
  }

  static unsigned encode(float value) {
    const float magnitude = fminf(fabsf(value), decode(kLargestCode));
    const unsigned bits = __float_as_uint(magnitude);
    const unsigned rounded = (bits + (1 << (kDroppedBits - 1)) - 1 + ((bits >> kDroppedBits) & 1)) >> kDroppedBits;
    const unsigned normal = rounded - ((127 - kBias) << kMantissaBits);
    const unsigned subnormal = __float2int_rn(magnitude * power_of_two(kMantissaBits + kBias - 1));
    return (__float_as_uint(value) >> 31 << kSignShift) | (magnitude < power_of_two(1 - kBias) ? subnormal : normal);
  }
};

using SoftE4m3 = SmallFloat<4, 3, 0x7E>;
using SoftE5m2 = SmallFloat<5, 2, 0x7B>;
using SoftE2m1 = SmallFloat<2, 1, 0x7>;

inline float widen(float x) { return x; }
inline double widen(double x) { return x; }
inline int widen(int x) { return x; }
inline long long widen(long long x) { return x; }
inline float widen(Half x) { return half_to_float(x.bits); }
inline float widen(Bfloat16 x) { return __uint_as_float(static_cast<unsigned>(x.bits) << 16); }
inline float widen(Fp8E5m2 x) { return half_to_float(x.bits << 8); }
inline float widen(Fp4E2m1 x) { return SoftE2m1::decode(x.bits & 0xF); }
inline int widen(Int8 x) { return static_cast<signed char>(x.bits); }
inline int widen(Uint8 x) { return x.bits; }
inline int widen(Int16 x) { return static_cast<short>(x.bits); }
inline int widen(Uint16 x) { return x.bits; }
inline long long widen(Uint32 x) { return x.bits; }
inline int widen(Int4 x) { return ((x.bits & 0xF) ^ 8) - 8; }
inline int widen(Boolean x) { return x.bits != 0; }
inline int widen(Bit x) { return x.bits & 1; }

inline float widen(Fp8E4m3 x) {
#if __CUDA_ARCH__ >= 890
  return half_to_float(e4m3_pair_to_half_pair(x.bits));
#else
  return (x.bits & 0x7F) == 0x7F ? not_a_number<float>() : SoftE4m3::decode(x.bits);
#endif
}

inline float widen(Fp8E8m0 x) {
  if (x.bits == 0xFF) return not_a_number<float>();
  return x.bits == 0 ? 0x1p-127f : __uint_as_float(static_cast<unsigned>(x.bits) << 23);
}

/// The type in which an element's values are computed.
template <class Element>
using Arithmetic = decltype(widen(Element()));

/// The bits of `value`, rounded to a float type narrower than 32 bits, in software where there is a choice.
template <class Element>
inline unsigned encode_float(float value) {
  const bool is_nan = value != value;
  if constexpr (kIsSame<Element, Half>) {
    return float_to_half(value);
  } else if constexpr (kIsSame<Element, Bfloat16>) {
    const unsigned bits = __float_as_uint(value);
    return is_nan ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  } else if constexpr (kIsSame<Element, Fp8E4m3>) {
    return is_nan ? 0x7F : SoftE4m3::encode(value);
  } else if constexpr (kIsSame<Element, Fp8E5m2>) {
    return is_nan ? 0x7F : SoftE5m2::encode(value);
  } else if constexpr (kIsSame<Element, Fp4E2m1>) {
    return is_nan ? 0 : SoftE2m1::encode(value);
  } else {
    const float magnitude = fminf(fabsf(value), 0x1p127f);
    return is_nan ? 0xFF : (magnitude <= 0x1p-127f ? 0 : (__float_as_uint(magnitude) + 0x7FFFFF) >> 23);
  }
}

/// The bits of two neighbouring elements of a float type narrower than 32 bits.
template <class Element>
inline unsigned encode_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  if (kIsSame<Element, Half>) return floats_to_half_pair(first, second);
  if (kIsSame<Element, Bfloat16>) return floats_to_bfloat16_pair(first, second);
#endif
#if __CUDA_ARCH__ >= 890
  if (kIsSame<Element, Fp8E4m3>) return floats_to_e4m3_pair(first, second);
  if (kIsSame<Element, Fp8E5m2>) return floats_to_e5m2_pair(first, second);
#endif
  return encode_float<Element>(first) | encode_float<Element>(second) << kBitSize<Element>;
}

/// A float that rounds to a narrower type just as `value` does: inexact ones get an odd last bit.
template <class T>
inline float to_sticky_float(T value) {
  if constexpr (kIsSame<T, float>) {
    return value;
  } else {
    const float truncated = __double2float_rz(static_cast<double>(value));
    return __uint_as_float(__float_as_uint(truncated) | (truncated != static_cast<double>(value) ? 1 : 0));
  }
}

/// The nearest integer from `lowest` to `largest`.
template <class T>
inline int saturate(T value, int lowest, int largest) {
  if constexpr (kIsSame<T, float>) {
    return saturate(__float2int_rn(value), lowest, largest);
  } else if constexpr (kIsSame<T, double>) {
    return saturate(value == value ? __double2int_rn(value) : 0, lowest, largest);
  } else {
    return value < lowest ? lowest : (value > largest ? largest : static_cast<int>(value));
  }
}

template <class Element>
constexpr bool kIsNarrowFloat = kIsSame<Arithmetic<Element>, float> && !kIsSame<Element, float>;

template <class Element, class T>
inline Element narrow(T value) {
  if constexpr (kIsOneOf<Element, T, float, double>) {
    return static_cast<Element>(value);
  } else if constexpr (kIsSame<Element, long long>) {
    if constexpr (kIsSame<T, int>) {
      return value;
    } else {
      return value == value ? __double2ll_rn(value) : 0;
    }
  } else if constexpr (kIsSame<Element, int>) {
    return saturate(value, -0x7FFFFFFF - 1, 0x7FFFFFFF);
  } else if constexpr (kIsSame<Element, Uint32>) {
    const long long whole = narrow<long long>(value);
    return {whole < 0 ? 0 : (whole > 0xFFFFFFFF ? 0xFFFFFFFF : static_cast<unsigned>(whole))};
  } else if constexpr (kIsNarrowFloat<Element>) {
    return {static_cast<decltype(Element::bits)>(encode_pair<Element>(to_sticky_float(value), 0))};
  } else if constexpr (kIsOneOf<Element, Boolean, Bit>) {
    return {static_cast<unsigned char>(value != 0)};
  } else {
    constexpr int kCount = 1 << kBitSize<Element>;
    constexpr int kLowest = kIsOneOf<Element, Uint8, Uint16> ? 0 : -kCount / 2;
    return {static_cast<decltype(Element::bits)>(saturate(value, kLowest, kLowest + kCount - 1) & (kCount - 1))};
  }
}

/// The value that `value` would have as an element.
template <class Element, class T>
inline Arithmetic<Element> round_to(T value) {
  return widen(narrow<Element>(value));
}

/// The value of element `off` of an array.
template <class Element, class Offset>
inline Arithmetic<Element> load(const Element* ptr, Offset off) {
  if constexpr (kBitSize<Element> >= 8) {
    return widen(ptr[off]);
  } else {
    return widen(Element{static_cast<unsigned char>(ptr[off / kPerUnit<Element>].bits >>
                                                    (off % kPerUnit<Element> * kBitSize<Element>))});
  }
}

template <class Offset>
inline void add_atomically(float* ptr, Offset off, float value) {
  atomicAdd(ptr + off, value);
}

/// Rounds `value` into element `off` of an array. Sub-byte stores are atomic and for global memory.
template <class Element, class Offset, class T>
inline void store(Element* ptr, Offset off, T value) {
  if constexpr (kBitSize<Element> >= 8) {
    ptr[off] = narrow<Element>(value);
  } else {
    Element* byte_ptr = ptr + off / kPerUnit<Element>;
    const unsigned byte_idx = reinterpret_cast<unsigned long long>(byte_ptr) % 4;
    const unsigned shift = byte_idx * 8 + off % kPerUnit<Element> * kBitSize<Element>;
    unsigned* word_ptr = reinterpret_cast<unsigned*>(byte_ptr - byte_idx);
    atomicAnd(word_ptr, ~(((1U << kBitSize<Element>)-1) << shift));
    atomicOr(word_ptr, static_cast<unsigned>(narrow<Element>(value).bits) << shift);
  }
}
