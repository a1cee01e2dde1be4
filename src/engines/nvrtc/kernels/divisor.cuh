// Division by a size that is an argument of the kernel.
#pragma once

/// Divides numbers that are not negative. Those of 32 bits must be below 2^31, and then take a multiplication and a
/// shift (Granlund and Montgomery, 1994). See sizes.cpp for the members' values.
struct Divisor {
  int value;
  unsigned multiplier;
  unsigned shift;
};

template <class T>
constexpr T operator/(T number, const Divisor& divisor) {
  if constexpr (sizeof(T) > 4) {
    return number / divisor.value;
  } else {
    const unsigned bits = number;
    const unsigned high = static_cast<unsigned long long>(bits) * divisor.multiplier >> 32;
    return (high + bits) >> divisor.shift;
  }
}

template <class T>
constexpr T operator%(T number, const Divisor& divisor) {
  return number - number / divisor * divisor.value;
}
