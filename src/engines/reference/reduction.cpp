#include <cmath>

#include "engines/reference/arithmetic.h"
#include "engines/reference/nodes.h"

namespace opgraph::reference {
namespace {

using enum ReductionMode;

/// What one element contributes.
template <class N>
N term(ReductionMode mode, N x) {
  if (mode == AMAX || mode == NORM1) return abs(x);
  if (mode == NORM2) return x * x;
  return mode == MUL_NO_ZEROS && x == N(0) ? N(1) : x;
}

template <class N>
N combine(ReductionMode mode, N a, N b) {
  if (mode == MUL || mode == MUL_NO_ZEROS) return a * b;
  if (mode == MAX || mode == AMAX) return maximum(a, b);
  return mode == MIN ? minimum(a, b) : a + b;
}

}  // namespace

void run_reduction(const ir::Node& node, const Frame& frame) {
  const auto mode = node.get<ReductionMode>("mode");
  const Tensor& x = frame[node.input("X")];
  const Tensor& y = frame[node.output("Y")];
  const Dims result_strides = broadcast_strides(y.dims, row_major_strides(y.dims));
  with_number_type(node, [&]<class T>(T) {
    std::vector<T> results(volume(y.dims));
    std::vector<bool> has_begun(results.size());
    Dims index(x.dims.size());
    for (const T element : x.read<T>(x.dims, node.compute_type)) {
      const int64_t result_idx = dot(index, result_strides);
      const Number<T> next = term(mode, Number<T>(element));
      results[result_idx] =
          has_begun[result_idx] ? combine(mode, Number<T>(results[result_idx]), next).value : next.value;
      has_begun[result_idx] = true;
      advance(index, x.dims);
    }
    const int64_t count = volume(x.dims) / volume(y.dims);
    for (T& result : results) {
      if (mode == AVG) result /= static_cast<T>(count);
      if (mode == NORM2) result = static_cast<T>(std::sqrt(result));
    }
    y.write(results, node.compute_type);
  });
}

}  // namespace opgraph::reference
