#include "utils/array.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samples {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Dims with_four(Dims dims) {
  dims.insert(dims.begin(), 4 - dims.size(), 1);
  return dims;
}

Index shrunk(Index index, const Dims& from, const Dims& to) {
  for (size_t axis = 0; axis < 4; ++axis) index[axis] = index[axis] * to[axis] / from[axis];
  return index;
}

}  // namespace

Array::Array(const Dims& dims, std::vector<double> values) : dims_(with_four(dims)), values_(std::move(values)) {
  values_.resize(dims_[0] * dims_[1] * dims_[2] * dims_[3]);
}

Array Array::tabulate(const Dims& dims, const std::function<double(int64_t, int64_t, int64_t, int64_t)>& element) {
  Array array = zeros(dims);
  for_each_index(dims, [&](const Index& i) { array[i] = element(i[0], i[1], i[2], i[3]); });
  return array;
}

size_t Array::position(const Index& i) const { return ((i[0] * dims_[1] + i[1]) * dims_[2] + i[2]) * dims_[3] + i[3]; }

void for_each_index(const Dims& dims, const std::function<void(const Index&)>& visit) {
  const Dims sizes = with_four(dims);
  for (int64_t a = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        for (int64_t d = 0; d < sizes[3]; ++d) visit({a, b, c, d});
      }
    }
  }
}

Array stretched(const Array& array, const Dims& dims) {
  if (array.dims() == dims) return array;
  Array result = Array::zeros(dims);
  for_each_index(dims, [&](const Index& i) { result[i] = array[shrunk(i, result.dims(), array.dims())]; });
  return result;
}

Array reduced(const Array& array, const Dims& dims, double initial, double (*combine)(double, double)) {
  Array result = stretched(initial, dims);
  for_each_index(array.dims(), [&](const Index& i) {
    double& total = result[shrunk(i, array.dims(), result.dims())];
    total = combine(total, array[i]);
  });
  return result;
}

Array sum_to(const Array& array, const Dims& dims) {
  return reduced(array, dims, 0, [](double a, double b) { return a + b; });
}

Array mean_to(const Array& array, const Dims& dims) {
  const Array sum = sum_to(array, dims);
  return sum * (static_cast<double>(sum.values().size()) / static_cast<double>(array.values().size()));
}

Array max_to(const Array& array, const Dims& dims) {
  return reduced(array, dims, -kInfinity, [](double a, double b) { return std::max(a, b); });
}

double amax(const Array& array) {
  double largest = 0;
  for (const double value : array.values())
    largest = std::max(largest, std::isnan(value) ? kInfinity : std::abs(value));
  return largest;
}

Array map(const Array& x, const std::function<double(double)>& function) {
  std::vector<double> values = x.values();
  for (double& value : values) value = function(value);
  return {x.dims(), std::move(values)};
}

Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  Dims dims = a.dims();
  for (size_t axis = 0; axis < 4; ++axis) dims[axis] = std::max(dims[axis], b.dims()[axis]);
  std::vector<double> values = stretched(a, dims).values();
  const Array other = stretched(b, dims);
  std::ranges::transform(values, other.values(), values.begin(), function);
  return {dims, std::move(values)};
}

Array operator+(const Array& a, const Array& b) { return zip(a, b, std::plus()); }
Array operator-(const Array& a, const Array& b) { return zip(a, b, std::minus()); }
Array operator*(const Array& a, const Array& b) { return zip(a, b, std::multiplies()); }
Array operator/(const Array& a, const Array& b) { return zip(a, b, std::divides()); }
Array operator>(const Array& a, const Array& b) { return zip(a, b, std::greater()); }

double relative_error(const Array& actual, const Array& expected) {
  const double scale = amax(expected);
  if (actual.dims() != expected.dims() || scale == 0 || scale == kInfinity) return kInfinity;
  return amax(actual - expected) / scale;
}

}  // namespace samples
