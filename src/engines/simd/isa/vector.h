// A register of numbers, on the compiler's vector extensions. Its width follows the flags of the including file, which
// names its namespace in OPGRAPH_ISA.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include <immintrin.h>
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define OPGRAPH_X86_BITS 512
#else
#define OPGRAPH_X86_BITS 256
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define OPGRAPH_INLINE [[gnu::always_inline]] inline
#define OPGRAPH_UNROLL _Pragma("GCC unroll 16")

namespace opgraph::simd::OPGRAPH_ISA {

#ifdef OPGRAPH_X86_BITS
inline constexpr int kVectorByteSize = OPGRAPH_X86_BITS / 8;
#else
inline constexpr int kVectorByteSize = 16;
#endif

#if OPGRAPH_X86_BITS == 512 || defined(__aarch64__)
inline constexpr int kRegisterCount = 32;
#else
inline constexpr int kRegisterCount = 16;
#endif

template <class T, int kCount>
struct Lanes {
  using Native [[gnu::vector_size(kCount * sizeof(T))]] = T;
};

template <class T>
struct Vector {
  static constexpr int kSize = kVectorByteSize / sizeof(T);
  using Native = typename Lanes<T, kSize>::Native;

  Native lanes;

  Vector() = default;
  OPGRAPH_INLINE Vector(Native native) : lanes(native) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  OPGRAPH_INLINE explicit Vector(Number number) : lanes(static_cast<T>(number) - Native{}) {}

  OPGRAPH_INLINE Vector operator-() const { return -lanes; }
  OPGRAPH_INLINE Vector operator+(Vector other) const { return lanes + other.lanes; }
  OPGRAPH_INLINE Vector operator-(Vector other) const { return lanes - other.lanes; }
  OPGRAPH_INLINE Vector operator*(Vector other) const { return lanes * other.lanes; }
  OPGRAPH_INLINE Vector operator&(Vector other) const { return lanes & other.lanes; }
  OPGRAPH_INLINE Vector operator|(Vector other) const { return lanes | other.lanes; }
  OPGRAPH_INLINE Vector operator^(Vector other) const { return lanes ^ other.lanes; }
  OPGRAPH_INLINE Vector operator<<(Vector other) const { return lanes << other.lanes; }
  OPGRAPH_INLINE Vector operator>>(Vector other) const { return lanes >> other.lanes; }
  OPGRAPH_INLINE auto operator==(Vector other) const { return lanes == other.lanes; }
  OPGRAPH_INLINE auto operator<(Vector other) const { return lanes < other.lanes; }
  OPGRAPH_INLINE auto operator<=(Vector other) const { return lanes <= other.lanes; }
  OPGRAPH_INLINE auto operator>(Vector other) const { return lanes > other.lanes; }
  OPGRAPH_INLINE auto operator>=(Vector other) const { return lanes >= other.lanes; }
};

using Floats = Vector<float>;
using Words = Vector<int32_t>;

OPGRAPH_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// A pointer whose origin the compiler cannot see. In code unrolled over rows and columns, GCC would otherwise compute
/// an offset for every element, and spill them.
template <class T>
OPGRAPH_INLINE T* opaque(T* ptr) {
  asm("" : "+r"(ptr));
  return ptr;
}

OPGRAPH_INLINE Words::Native bits_of(Floats x) { return reinterpret_cast<Words::Native>(x.lanes); }
OPGRAPH_INLINE Floats from_bits(Words::Native bits) { return reinterpret_cast<Floats::Native>(bits); }
OPGRAPH_INLINE Floats to_floats(Words::Native x) { return __builtin_convertvector(x, Floats::Native); }

template <class Mask, class T>
OPGRAPH_INLINE Vector<T> select(Mask mask, Vector<T> a, Vector<T> b) {
  return mask ? a.lanes : b.lanes;
}

template <class T>
OPGRAPH_INLINE auto is_nan(Vector<T> x) {
  return x.lanes != x.lanes;  // NOLINT(misc-redundant-expression)
}

/// These two give `b` if either operand is NaN, which makes them one instruction.
template <class T>
OPGRAPH_INLINE Vector<T> greater_of(Vector<T> a, Vector<T> b) {
#if OPGRAPH_X86_BITS == 512
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_max_ps(0xFFFF, a.lanes, b.lanes);
#elif OPGRAPH_X86_BITS == 256
  if constexpr (std::is_same_v<T, float>) return _mm256_max_ps(a.lanes, b.lanes);
#endif
  return select(a > b, a, b);
}

template <class T>
OPGRAPH_INLINE Vector<T> lesser_of(Vector<T> a, Vector<T> b) {
#if OPGRAPH_X86_BITS == 512
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_min_ps(0xFFFF, a.lanes, b.lanes);
#elif OPGRAPH_X86_BITS == 256
  if constexpr (std::is_same_v<T, float>) return _mm256_min_ps(a.lanes, b.lanes);
#endif
  return select(a < b, a, b);
}

/// a * b + c. Contraction is off in these files, so a product is fused only here.
template <class T>
OPGRAPH_INLINE Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if OPGRAPH_X86_BITS == 512
  if constexpr (std::is_same_v<T, float>) return _mm512_fmadd_ps(a.lanes, b.lanes, c.lanes);
  if constexpr (std::is_same_v<T, double>) return _mm512_fmadd_pd(a.lanes, b.lanes, c.lanes);
#elif OPGRAPH_X86_BITS == 256
  if constexpr (std::is_same_v<T, float>) return _mm256_fmadd_ps(a.lanes, b.lanes, c.lanes);
  if constexpr (std::is_same_v<T, double>) return _mm256_fmadd_pd(a.lanes, b.lanes, c.lanes);
#elif defined(__aarch64__)
  if constexpr (std::is_same_v<T, float>) return vfmaq_f32(c.lanes, a.lanes, b.lanes);
  if constexpr (std::is_same_v<T, double>) return vfmaq_f64(c.lanes, a.lanes, b.lanes);
#endif
  return a * b + c;
}

template <class T>
OPGRAPH_INLINE Vector<T> load(const T* ptr) {
  typename Vector<T>::Native lanes;
  __builtin_memcpy(&lanes, ptr, sizeof lanes);
  return lanes;
}

template <class T>
OPGRAPH_INLINE void store(T* ptr, Vector<T> x) {
  __builtin_memcpy(ptr, &x.lanes, sizeof x.lanes);
}

template <class T, int... kLanes>
OPGRAPH_INLINE Vector<T> lane_indices(std::integer_sequence<int, kLanes...> /*lanes*/) {
  return typename Vector<T>::Native{kLanes...};
}

/// A mask of the first `count` lanes.
template <class T>
OPGRAPH_INLINE auto first_lanes(int64_t count) {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  return lane_indices<Index>(std::make_integer_sequence<int, Vector<T>::kSize>()) < Vector<Index>(count);
}

/// Reads the first `count` lanes, and no memory beyond them. The others are 0.
template <class T>
OPGRAPH_INLINE Vector<T> load(const T* ptr, int64_t count) {
  using Native = typename Vector<T>::Native;
#if OPGRAPH_X86_BITS == 512
  return reinterpret_cast<Native>(_mm512_maskz_loadu_ps((1U << (count * sizeof(T) / 4)) - 1, ptr));
#elif OPGRAPH_X86_BITS == 256
  return reinterpret_cast<Native>(
      _mm256_maskload_ps(reinterpret_cast<const float*>(ptr), reinterpret_cast<__m256i>(first_lanes<T>(count))));
#else
  Native lanes{};
  __builtin_memcpy(&lanes, ptr, count * sizeof(T));
  return lanes;
#endif
}

template <class T>
OPGRAPH_INLINE void store(T* ptr, Vector<T> x, int64_t count) {
#if OPGRAPH_X86_BITS == 512
  _mm512_mask_storeu_ps(ptr, (1U << (count * sizeof(T) / 4)) - 1, reinterpret_cast<__m512>(x.lanes));
#elif OPGRAPH_X86_BITS == 256
  // A masked store takes a dozen cycles on AMD's processors.
  auto* word_ptr = reinterpret_cast<float*>(ptr);
  const int64_t word_count = count * sizeof(T) / 4;
  __m128 words = _mm256_castps256_ps128(reinterpret_cast<__m256>(x.lanes));
  if ((word_count & 4) != 0) {
    _mm_storeu_ps(word_ptr, words);
    words = _mm256_extractf128_ps(reinterpret_cast<__m256>(x.lanes), 1);
  }
  if ((word_count & 2) != 0) {
    __builtin_memcpy(word_ptr + (word_count & 4), &words, 8);
    words = _mm_movehl_ps(words, words);
  }
  if ((word_count & 1) != 0) __builtin_memcpy(word_ptr + (word_count & 6), &words, 4);
#else
  __builtin_memcpy(ptr, &x.lanes, count * sizeof(T));
#endif
}

/// Lane i of the result is lane `kLanes[i]` of `a` followed by `b`.
template <int... kLanes, class T>
OPGRAPH_INLINE Vector<T> shuffle(Vector<T> a, Vector<T> b) {
#ifdef __clang__
  return __builtin_shufflevector(a.lanes, b.lanes, kLanes...);
#else
  return __builtin_shuffle(a.lanes, b.lanes, decltype(a < b){kLanes...});
#endif
}

template <int kSpan, class T, int... kLanes>
OPGRAPH_INLINE void exchange(Vector<T>& a, Vector<T>& b, std::integer_sequence<int, kLanes...> /*lanes*/) {
  constexpr int kSize = Vector<T>::kSize;
  const Vector<T> low = shuffle<((kLanes & kSpan) == 0 ? kLanes : kSize + kLanes - kSpan)...>(a, b);
  b = shuffle<((kLanes & kSpan) == 0 ? kLanes + kSpan : kSize + kLanes)...>(a, b);
  a = low;
}

/// Swaps the odd groups of `kSpan` lanes in `a` with the even ones in `b`: one stage of a transposition.
template <int kSpan, class T>
OPGRAPH_INLINE void exchange(Vector<T>& a, Vector<T>& b) {
#if OPGRAPH_X86_BITS == 512
  if constexpr (kSpan == 1 && std::is_same_v<T, float>) {  // twice as fast as the general permutation
    const Floats low = _mm512_mask_moveldup_ps(a.lanes, 0xAAAA, b.lanes);
    b = _mm512_mask_movehdup_ps(b.lanes, 0x5555, a.lanes);
    a = low;
    return;
  }
#endif
  exchange<kSpan>(a, b, std::make_integer_sequence<int, Vector<T>::kSize>());
}

/// Combines the lanes that are a multiple of `kSpan` apart. Each of them gets the result.
template <int kSpan = 1, class T, class Combine>
OPGRAPH_INLINE Vector<T> fold(Vector<T> x, Combine combine) {
  if constexpr (kSpan < Vector<T>::kSize) {
    Vector<T> other = x;
    exchange<kSpan>(x, other);
    return fold<2 * kSpan>(combine(x, other), combine);
  } else {
    return x;
  }
}

template <int kSpan = 1, class T>
OPGRAPH_INLINE Vector<T> sum_lanes(Vector<T> x) {
  return fold<kSpan>(x, [](Vector<T> a, Vector<T> b) { return a + b; });
}

OPGRAPH_INLINE bool any_exceeds(Floats x, float limit) {
#if OPGRAPH_X86_BITS == 512
  return _mm512_cmp_ps_mask(x.lanes, Floats(limit).lanes, _CMP_GT_OQ) != 0;
#elif OPGRAPH_X86_BITS == 256
  return _mm256_movemask_ps(from_bits(x > Floats(limit)).lanes) != 0;
#else
  return sum_lanes(Words(x > Floats(limit))).lanes[0] != 0;
#endif
}

/// Applies a function of numbers to each lane.
template <class Function, class T, class... Others>
[[gnu::noinline]] Vector<T> each_lane(Function function, Vector<T> x, Others... others) {
  for (int lane = 0; lane < Vector<T>::kSize; ++lane) x.lanes[lane] = function(x.lanes[lane], others.lanes[lane]...);
  return x;
}

}  // namespace opgraph::simd::OPGRAPH_ISA
