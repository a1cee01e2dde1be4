// Small arrays of doubles on the host, in which the samples work out the results that they expect.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace samples {

using Dims = std::vector<int64_t>;
using Index = std::array<int64_t, 4>;

/// It always has four dims: fewer get ones in front.
class Array {
 public:
  Array(double scalar = 0) : Array({1}, {scalar}) {}
  /// `values` is in row-major order; what it lacks is 0.
  Array(const Dims& dims, std::vector<double> values);
  static Array zeros(const Dims& dims) { return {dims, {}}; }
  static Array tabulate(const Dims& dims, const std::function<double(int64_t, int64_t, int64_t, int64_t)>& element);

  const Dims& dims() const { return dims_; }
  const std::vector<double>& values() const { return values_; }
  double& operator[](const Index& index) { return values_[position(index)]; }
  double operator[](const Index& index) const { return values_[position(index)]; }
  double operator()(int64_t a, int64_t b, int64_t c, int64_t d) const { return (*this)[{a, b, c, d}]; }

 private:
  size_t position(const Index& index) const;

  Dims dims_;
  std::vector<double> values_;
};

void for_each_index(const Dims& dims, const std::function<void(const Index&)>& visit);

/// Repeats each element as often as it takes to reach `dims`. That is broadcasting where a dim is 1, and otherwise
/// how grouped heads and blocks of scales work. The operators below stretch the smaller operand so.
Array stretched(const Array& array, const Dims& dims);
/// The reverse: each element combines those that it would be stretched over.
Array reduced(const Array& array, const Dims& dims, double initial, double (*combine)(double, double));
Array sum_to(const Array& array, const Dims& dims);
Array mean_to(const Array& array, const Dims& dims);
Array max_to(const Array& array, const Dims& dims);
/// The largest magnitude.
double amax(const Array& array);

Array map(const Array& x, const std::function<double(double)>& function);
Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function);
Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);
/// 1 or 0.
Array operator>(const Array& a, const Array& b);

/// The largest difference over the largest expected magnitude. It is infinite if the dims differ or there is a NaN,
/// and also if `expected` is all zeros, which would prove little.
double relative_error(const Array& actual, const Array& expected);

// Bounds on `relative_error`, by the coarsest type on the way to a result.
inline constexpr double kFloatError = 1e-4;
inline constexpr double kHalfError = 4e-3;
inline constexpr double kBfloat16Error = 2e-2;
inline constexpr double kFp8Error = 0.1;

}  // namespace samples
