// The functions that ops/formulas.h is written in, for float, double, int and long long.
#pragma once

#include "elements.cuh"
#include "instructions.cuh"

constexpr float kLog2E = 1.44269504f;

namespace opgraph::formulas {

template <class T>
inline T select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
inline T maximum(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<T, float>) return max_keeping_nan(a, b);
#endif
  return a > b || a != a ? a : b;
}

template <class T>
inline T minimum(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<T, float>) return min_keeping_nan(a, b);
#endif
  return a < b || a != a ? a : b;
}

// These are never fused with the product that made an operand: a value less the maximum of its row must be 0 at the
// maximum, even where it has been computed again.

inline float unfused_add(float a, float b) { return __fadd_rn(a, b); }
inline double unfused_add(double a, double b) { return __dadd_rn(a, b); }
inline float subtract(float a, float b) { return __fsub_rn(a, b); }
inline double subtract(double a, double b) { return __dsub_rn(a, b); }

// Integers.

template <class T>
inline T wrapping_negative(T x) {
  return static_cast<T>(0ULL - x);
}

template <class T>
inline T abs(T x) {
  return x < 0 ? wrapping_negative(x) : x;
}

template <class T>
inline T divide(T a, T b) {
  return b == 0 ? 0 : (b == -1 ? wrapping_negative(a) : a / b);
}

template <class T>
inline T modulo(T a, T b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

template <class T>
inline T power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  unsigned long long result = 1;
  unsigned long long square = base;
  for (; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<T>(result);
}

// Floats, where CUDA's own function serves.

#define OPGRAPH_LIBRARY_FUNCTION(name)                \
  inline float name(float x) { return ::name##f(x); } \
  inline double name(double x) { return ::name(x); }

OPGRAPH_LIBRARY_FUNCTION(expm1)
OPGRAPH_LIBRARY_FUNCTION(log)
OPGRAPH_LIBRARY_FUNCTION(log1p)
OPGRAPH_LIBRARY_FUNCTION(sqrt)
OPGRAPH_LIBRARY_FUNCTION(rsqrt)
OPGRAPH_LIBRARY_FUNCTION(sin)
OPGRAPH_LIBRARY_FUNCTION(cos)
OPGRAPH_LIBRARY_FUNCTION(tan)
OPGRAPH_LIBRARY_FUNCTION(tanh)
OPGRAPH_LIBRARY_FUNCTION(erf)
OPGRAPH_LIBRARY_FUNCTION(floor)
OPGRAPH_LIBRARY_FUNCTION(ceil)

#undef OPGRAPH_LIBRARY_FUNCTION

inline float abs(float x) { return fabsf(x); }
inline float modulo(float a, float b) { return fmodf(a, b); }
inline float power(float a, float b) { return powf(a, b); }
inline float atan2(float y, float x) { return atan2f(y, x); }
inline float nearest_integer(float x) { return rintf(x); }

inline double abs(double x) { return fabs(x); }
inline double modulo(double a, double b) { return fmod(a, b); }
inline double power(double a, double b) { return ::pow(a, b); }
inline double atan2(double y, double x) { return ::atan2(y, x); }
inline double nearest_integer(double x) { return rint(x); }
inline double divide(double a, double b) { return a / b; }
inline double exp(double x) { return ::exp(x); }
inline double logistic(double x) { return 1 / (1 + ::exp(-x)); }
inline double normal_cdf(double x) { return 0.5 * erfc(-0.7071067811865476 * x); }

// Floats, where it costs too much for a kernel that is meant to wait only for memory.

/// One Newton step, with no branch. A quotient that a float can hold comes out exact, and others within 0.51 ulp.
inline float divide(float a, float b) {
  const float quotient = approximate_quotient(a, b);
  const float correction = fmaf(-quotient, b, a) * fast_reciprocal(b);
  return fabsf(correction) < fabsf(quotient) ? quotient + correction : quotient;
}

/// Within 2 ulp of the exponential of a number within 1 ulp of `x`.
inline float exp(float x) { return approximate_exp2(x * kLog2E); }

inline float logistic(float x) { return fast_reciprocal(1 + fast_exp2(x * -kLog2E)); }

/// The polynomial is a minimax fit to the logarithm of the tail, from which the result is within 6e-8 before rounding.
inline float normal_cdf(float x) {
  const float t = fabsf(x);
  float exponent = fmaf(-1.29800662e-06f, t, 2.07825196e-05f);
  exponent = fmaf(exponent, t, -9.76395604e-05f);
  exponent = fmaf(exponent, t, -0.000348769041f);
  exponent = fmaf(exponent, t, 0.00733278412f);
  exponent = fmaf(exponent, t, -0.0526728369f);
  exponent = fmaf(exponent, t, -0.459155411f);
  exponent = fmaf(exponent, t, -1.15111029f);
  const float tail = fast_exp2(fmaf(exponent, t, -1));
  return x > 0 ? 1 - tail : tail;
}

}  // namespace opgraph::formulas

namespace formulas = opgraph::formulas;
