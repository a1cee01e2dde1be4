// What ops/formulas.h needs of a value type. The FLOAT functions are within 4 units in the last place, except as noted;
// their fitted polynomials minimise the largest relative error. DOUBLE goes to the C library lane by lane.
#pragma once

#include "engines/simd/isa/vector.h"

namespace opgraph::simd::OPGRAPH_ISA {

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kNan = __builtin_nanf("");
inline constexpr int32_t kSignBit = INT32_MIN;
/// Adding this rounds a float below 2^22 to an integer, which is left in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

template <class T>
OPGRAPH_INLINE Vector<T> maximum(Vector<T> a, Vector<T> b) {
  return select(is_nan(a), a, greater_of(a, b));
}

template <class T>
OPGRAPH_INLINE Vector<T> minimum(Vector<T> a, Vector<T> b) {
  return select(is_nan(a), a, lesser_of(a, b));
}

// Integers.

template <class T>
concept Integer = std::is_integral_v<T>;

template <Integer T>
OPGRAPH_INLINE Vector<T> abs(Vector<T> x) {
  return greater_of(x, -x);
}

// Dividing the lowest integer by -1 would trap.
template <Integer T>
Vector<T> divide(Vector<T> a, Vector<T> b) {
  return each_lane([](T x, T y) -> T { return y == 0 || y == -1 ? x * y : x / y; }, a, b);
}

template <Integer T>
Vector<T> modulo(Vector<T> a, Vector<T> b) {
  return each_lane([](T x, T y) -> T { return y == 0 || y == -1 ? 0 : x % y; }, a, b);
}

template <Integer T>
Vector<T> power(Vector<T> a, Vector<T> b) {
  const auto raise = [](T base, T exponent) -> T {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    T result = 1;
    for (; exponent != 0; exponent /= 2, base *= base) result *= exponent % 2 != 0 ? base : 1;
    return result;
  };
  return each_lane(raise, a, b);
}

// DOUBLE.

using Doubles = Vector<double>;

#define OPGRAPH_DOUBLE_FUNCTION(name, expression)                 \
  inline Doubles name(Doubles lanes) {                            \
    return each_lane([](double x) { return expression; }, lanes); \
  }
OPGRAPH_DOUBLE_FUNCTION(abs, __builtin_fabs(x))
OPGRAPH_DOUBLE_FUNCTION(exp, __builtin_exp(x))
OPGRAPH_DOUBLE_FUNCTION(expm1, __builtin_expm1(x))
OPGRAPH_DOUBLE_FUNCTION(log, __builtin_log(x))
OPGRAPH_DOUBLE_FUNCTION(log1p, __builtin_log1p(x))
OPGRAPH_DOUBLE_FUNCTION(sqrt, __builtin_sqrt(x))
OPGRAPH_DOUBLE_FUNCTION(rsqrt, 1 / __builtin_sqrt(x))
OPGRAPH_DOUBLE_FUNCTION(sin, __builtin_sin(x))
OPGRAPH_DOUBLE_FUNCTION(cos, __builtin_cos(x))
OPGRAPH_DOUBLE_FUNCTION(tan, __builtin_tan(x))
OPGRAPH_DOUBLE_FUNCTION(tanh, __builtin_tanh(x))
OPGRAPH_DOUBLE_FUNCTION(erf, __builtin_erf(x))
OPGRAPH_DOUBLE_FUNCTION(floor, __builtin_floor(x))
OPGRAPH_DOUBLE_FUNCTION(ceil, __builtin_ceil(x))
OPGRAPH_DOUBLE_FUNCTION(nearest_integer, __builtin_nearbyint(x))
OPGRAPH_DOUBLE_FUNCTION(logistic, 1 / (1 + __builtin_exp(-x)))
OPGRAPH_DOUBLE_FUNCTION(normal_cdf, __builtin_erfc(-0.7071067811865476 * x) / 2)
#undef OPGRAPH_DOUBLE_FUNCTION

OPGRAPH_INLINE Doubles divide(Doubles a, Doubles b) { return a.lanes / b.lanes; }

inline Doubles modulo(Doubles a, Doubles b) {
  return each_lane([](double x, double y) { return __builtin_fmod(x, y); }, a, b);
}

inline Doubles power(Doubles a, Doubles b) {
  return each_lane([](double x, double y) { return __builtin_pow(x, y); }, a, b);
}

inline Doubles atan2(Doubles a, Doubles b) {
  return each_lane([](double y, double x) { return __builtin_atan2(y, x); }, a, b);
}

// FLOAT.

OPGRAPH_INLINE Floats abs(Floats x) { return from_bits(bits_of(x) & ~kSignBit); }
OPGRAPH_INLINE Floats with_sign_of(Floats sign, Floats x) {
  return from_bits(bits_of(abs(x)) | (bits_of(sign) & kSignBit));
}
OPGRAPH_INLINE Floats divide(Floats a, Floats b) { return a.lanes / b.lanes; }
/// NaN stays.
OPGRAPH_INLINE Floats clamp(Floats x, float low, float high) {
  return lesser_of(Floats(high), greater_of(Floats(low), x));
}

inline Floats modulo(Floats a, Floats b) {
  return each_lane([](float x, float y) { return __builtin_fmodf(x, y); }, a, b);
}

inline Floats power(Floats a, Floats b) {
  return each_lane([](float x, float y) { return __builtin_powf(x, y); }, a, b);
}

inline Floats atan2(Floats a, Floats b) {
  return each_lane([](float y, float x) { return __builtin_atan2f(y, x); }, a, b);
}

OPGRAPH_INLINE Floats sqrt(Floats x) {
#if OPGRAPH_X86_BITS == 512
  return _mm512_maskz_sqrt_ps(0xFFFF, x.lanes);
#elif OPGRAPH_X86_BITS == 256
  return _mm256_sqrt_ps(x.lanes);
#elif defined(__aarch64__)
  return vsqrtq_f32(x.lanes);
#else
  return each_lane([](float number) { return __builtin_sqrtf(number); }, x);
#endif
}

OPGRAPH_INLINE Floats rsqrt(Floats x) { return divide(Floats(1), sqrt(x)); }

/// Ties go to the even integer.
OPGRAPH_INLINE Floats nearest_integer(Floats x) {
  const Floats whole(0x1p23F);
  return select(abs(x) < whole, with_sign_of(x, abs(x) + whole - whole), x);
}

OPGRAPH_INLINE Floats floor(Floats x) {
  const Floats nearest = nearest_integer(x);
  return select(nearest > x, nearest - Floats(1), nearest);
}

OPGRAPH_INLINE Floats ceil(Floats x) { return -floor(-x); }

/// The coefficients go from the constant term up.
template <class... Higher>
OPGRAPH_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Floats(constant);
  } else {
    return multiply_add(polynomial(x, higher...), x, Floats(constant));
  }
}

/// exp(x) as 2^n (1 + fraction).
struct Exponential {
  Words::Native biased_exponent;  ///< n + 127 in the low 23 bits, as a two's complement number
  Floats fraction;

  OPGRAPH_INLINE explicit Exponential(Floats x) {
    const Floats shifted = multiply_add(x, Floats(1.44269504F), Floats(kRounder + 127));
    const Floats n = shifted - Floats(kRounder + 127);
    // ln 2 is split so that the first product is exact.
    const Floats r = multiply_add(n, Floats(-1.42860677e-6F), multiply_add(n, Floats(-0.693145752F), x));
    biased_exponent = bits_of(shifted);
    fraction =
        multiply_add(r * r, polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F, 0.00138825178F), r);
  }

  /// 2^n. It is 0 for n = -127 and infinite for n = 128.
  OPGRAPH_INLINE Floats scale() const { return from_bits(biased_exponent << 23); }
  OPGRAPH_INLINE Floats value() const { return multiply_add(fraction, scale(), scale()); }
};

/// exp(x) for x below 88.3, but 0 where that is under 2^-126.5.
OPGRAPH_INLINE Floats exp_without_subnormals(Floats x) { return Exponential(greater_of(Floats(-88), x)).value(); }

// Beyond 87 the scale comes in two halves, which reach both the subnormals and the top binade. One half is zeroed for a
// result that vanishes, because an underflow is slow on many processors and masked scores are common.
OPGRAPH_INLINE Floats exp(Floats x) {
  if (!any_exceeds(abs(x), 87)) return Exponential(x).value();
  const Exponential e(clamp(x, -104, 89));
  const Words::Native twice_biased = e.biased_exponent - bits_of(Floats(kRounder - 127));
  const Words::Native half = twice_biased >> 1;
  const Floats first = from_bits(half << 23);
  const Floats second = select(x < Floats(-104), Floats(0), from_bits((twice_biased - half) << 23));
  return multiply_add(e.fraction, first, first) * second;
}

OPGRAPH_INLINE Floats expm1_below_88(Floats x) {
  const Exponential e(greater_of(Floats(-20), x));
  return multiply_add(e.fraction, e.scale(), e.scale() - Floats(1));
}

OPGRAPH_INLINE Floats expm1(Floats x) { return select(x < Floats(88), expm1_below_88(x), exp(x)); }

OPGRAPH_INLINE Floats tanh(Floats x) {
  const Floats t = expm1_below_88(Floats(-2) * abs(x));
  return with_sign_of(x, divide(t, t + Floats(2)));
}

// At the upper clamp the scale is infinite, and so the result is 0.
OPGRAPH_INLINE Floats logistic(Floats x) {
  const Exponential e(clamp(-x, -87, 89));
  return divide(Floats(1), multiply_add(e.fraction + Floats(1), e.scale(), Floats(1)));
}

// x = 2^n m with m within a factor of sqrt 2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
OPGRAPH_INLINE Floats log(Floats x) {
  const auto is_subnormal = x < Floats(0x1p-126F);
  const Words::Native bits = bits_of(select(is_subnormal, x * Floats(0x1p23F), x));
  const Words::Native exponent = (bits - bits_of(Floats(0.707106781F))) >> 23;
  const Floats n = to_floats(exponent) - select(is_subnormal, Floats(23), Floats(0));
  const Floats m = from_bits(bits - (exponent << 23));
  const Floats s = divide(m - Floats(1), m + Floats(1));
  const Floats log_m = multiply_add(s * s * s, polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9), s + s);
  const Floats result = multiply_add(n, Floats(0.693145752F), multiply_add(n, Floats(1.42860677e-6F), log_m));
  const Floats not_positive = select(x == Floats(0), Floats(-kInfinity), Floats(kNan));
  return select(x > Floats(0), select(x == Floats(kInfinity), x, result), not_positive);
}

// The second term makes up for the rounding of 1 + x.
OPGRAPH_INLINE Floats log1p(Floats x) {
  const Floats sum = Floats(1) + x;
  const Floats correction = divide(x - (sum - Floats(1)), sum);
  return log(sum) + select(is_nan(correction), Floats(0), correction);
}

/// The normal distribution's mass beyond x >= 0. The rounding of x^2 adds x^2 / 2 units of error.
OPGRAPH_INLINE Floats normal_tail(Floats x) {
  const Floats t = divide(Floats(1), multiply_add(x, Floats(0.3F), Floats(1)));
  const Floats ratio = polynomial(t, 0.119629301F, 0.120753959F, 0.0999134853F, 0.128561661F, -0.0536837131F,
                                  0.20635359F, -0.157203138F, 0.0356747843F);
  return t * ratio * exp_without_subnormals(Floats(-0.5F) * x * x);
}

OPGRAPH_INLINE Floats normal_cdf(Floats x) {
  const Floats tail = normal_tail(abs(x));
  return select(x < Floats(0), tail, Floats(1) - tail);
}

OPGRAPH_INLINE Floats erf(Floats x) {
  const Floats near_zero =
      x * polynomial(x * x, 1.12837911F, -0.37612325F, 0.112801798F, -0.0267113112F, 0.0049175513F, -0.000563142181F);
  const Floats beyond_one = multiply_add(normal_tail(abs(x) * Floats(1.41421356F)), Floats(-2), Floats(1));
  return select(abs(x) < Floats(1), near_zero, with_sign_of(x, beyond_one));
}

/// sin(x + kQuarterTurns * pi / 2). Large arguments, whose reduction needs many digits of pi, go to the C library.
template <int kQuarterTurns>
OPGRAPH_INLINE Floats shifted_sine(Floats x) {
  if (any_exceeds(abs(x), 6000)) {
    return each_lane([](float angle) { return kQuarterTurns == 0 ? __builtin_sinf(angle) : __builtin_cosf(angle); }, x);
  }
  const Floats shifted = multiply_add(x, Floats(0.636619772F), Floats(kRounder));
  const Floats n = shifted - Floats(kRounder);
  // pi / 2 in four parts, the first three of which have so few bits that their products are exact.
  Floats r = multiply_add(n, Floats(-0x1.92p0F), x);
  r = multiply_add(n, Floats(-0x1.fb4p-12F), r);
  r = multiply_add(n, Floats(-0x1.444p-24F), r);
  r = multiply_add(n, Floats(-0x1.68c234p-39F), r);
  const Floats square = r * r;
  const Floats sine = r * polynomial(square, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Floats cosine = polynomial(square, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const Words::Native quadrant = bits_of(shifted) + kQuarterTurns;
  return from_bits(bits_of(select((quadrant & 1) == 0, sine, cosine)) ^ ((quadrant << 30) & kSignBit));
}

OPGRAPH_INLINE Floats sin(Floats x) { return shifted_sine<0>(x); }
OPGRAPH_INLINE Floats cos(Floats x) { return shifted_sine<1>(x); }
OPGRAPH_INLINE Floats tan(Floats x) { return divide(sin(x), cos(x)); }

}  // namespace opgraph::simd::OPGRAPH_ISA
