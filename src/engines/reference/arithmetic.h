// The functions that ops/formulas.h asks of a value type, for double and int64_t.
#pragma once

#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <type_traits>

namespace opgraph::reference {

/// A number of the formulas. It has a type of its own so that they find these functions, and no other engine's.
template <class T>
struct Number {
  static constexpr bool kIsInteger = std::integral<T>;
  /// Integers wrap round, which only unsigned ones do by the language's rules.
  using Wrapping = std::conditional_t<kIsInteger, uint64_t, T>;

  T value;

  template <class From>
  explicit Number(From number) : value(static_cast<T>(number)) {}

  Wrapping wrapping() const { return static_cast<Wrapping>(value); }
  friend Number operator+(Number a, Number b) { return Number(a.wrapping() + b.wrapping()); }
  friend Number operator-(Number a, Number b) { return Number(a.wrapping() - b.wrapping()); }
  friend Number operator*(Number a, Number b) { return Number(a.wrapping() * b.wrapping()); }
  friend Number operator-(Number x) { return Number(-x.wrapping()); }
  friend auto operator<=>(Number a, Number b) = default;

  friend Number select(bool condition, Number a, Number b) { return condition ? a : b; }
  friend Number maximum(Number a, Number b) { return std::isnan(a.value) || a > b ? a : b; }
  friend Number minimum(Number a, Number b) { return std::isnan(a.value) || a < b ? a : b; }
};

using Real = Number<double>;
using Integer = Number<int64_t>;

inline Integer operator&(Integer a, Integer b) { return Integer(a.value & b.value); }
inline Integer operator|(Integer a, Integer b) { return Integer(a.value | b.value); }
inline Integer operator^(Integer a, Integer b) { return Integer(a.value ^ b.value); }
inline Integer operator<<(Integer a, Integer b) { return Integer(a.value << b.value); }
inline Integer operator>>(Integer a, Integer b) { return Integer(a.value >> b.value); }
inline Integer abs(Integer x) { return x.value < 0 ? -x : x; }

inline Integer divide(Integer a, Integer b) {
  if (b.value == -1) return -a;
  return Integer(b.value == 0 ? 0 : a.value / b.value);
}

inline Integer modulo(Integer a, Integer b) { return b.value == 0 ? b : a - divide(a, b) * b; }

/// A negative exponent gives the truncated reciprocal.
inline Integer power(Integer base, Integer exponent) {
  if (exponent.value < 0 && abs(base).value != 1) return Integer(0);
  Integer result(1);
  for (uint64_t bits = abs(exponent).wrapping(); bits != 0; bits /= 2, base = base * base) {
    if (bits % 2 != 0) result = result * base;
  }
  return result;
}

inline Real divide(Real a, Real b) { return Real(a.value / b.value); }
inline Real modulo(Real a, Real b) { return Real(std::fmod(a.value, b.value)); }
inline Real power(Real a, Real b) { return Real(std::pow(a.value, b.value)); }
inline Real abs(Real x) { return Real(std::abs(x.value)); }
inline Real exp(Real x) { return Real(std::exp(x.value)); }
inline Real expm1(Real x) { return Real(std::expm1(x.value)); }
inline Real log(Real x) { return Real(std::log(x.value)); }
inline Real log1p(Real x) { return Real(std::log1p(x.value)); }
inline Real sqrt(Real x) { return Real(std::sqrt(x.value)); }
inline Real rsqrt(Real x) { return Real(1 / std::sqrt(x.value)); }
inline Real sin(Real x) { return Real(std::sin(x.value)); }
inline Real cos(Real x) { return Real(std::cos(x.value)); }
inline Real tan(Real x) { return Real(std::tan(x.value)); }
inline Real atan2(Real y, Real x) { return Real(std::atan2(y.value, x.value)); }
inline Real tanh(Real x) { return Real(std::tanh(x.value)); }
inline Real erf(Real x) { return Real(std::erf(x.value)); }
inline Real floor(Real x) { return Real(std::floor(x.value)); }
inline Real ceil(Real x) { return Real(std::ceil(x.value)); }
inline Real nearest_integer(Real x) { return Real(std::nearbyint(x.value)); }
inline Real logistic(Real x) { return Real(1 / (1 + std::exp(-x.value))); }
inline Real normal_cdf(Real x) { return Real(std::erfc(-x.value / std::numbers::sqrt2) / 2); }

}  // namespace opgraph::reference
