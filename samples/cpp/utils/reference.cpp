#include "utils/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samples::reference {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// Calls `visit(x_idx, w_idx, y_idx)` for each product of a convolution.
template <class Visit>
void for_each_product(const Dims& x_dims, const Dims& w_dims, const Dims& y_dims, Window window, const Visit& visit) {
  for_each_index(y_dims, [&](const Index& y) {
    for_each_index({w_dims[1], w_dims[2], w_dims[3]}, [&](const Index& tap) {
      const int64_t row_idx = y[2] * window.stride - window.padding + tap[2];
      const int64_t col_idx = y[3] * window.stride - window.padding + tap[3];
      if (row_idx < 0 || row_idx >= x_dims[2] || col_idx < 0 || col_idx >= x_dims[3]) return;
      visit(Index{y[0], tap[1], row_idx, col_idx}, Index{y[1], tap[1], tap[2], tap[3]}, y);
    });
  });
}

Norm norm_about(const Array& x, const Array& mean, double epsilon, bool is_centered) {
  const Array variance = mean_to((x - mean) * (x - mean), mean.dims());
  const Array inv_variance = map(variance, [&](double value) { return 1 / std::sqrt(value + epsilon); });
  return {mean, inv_variance, (x - mean) * inv_variance, is_centered};
}

Array row_sums(const Array& x) { return sum_to(x, {x.dims()[0], x.dims()[1], x.dims()[2], 1}); }

}  // namespace

Array relu(const Array& x) { return x * (x > 0); }
Array sigmoid(const Array& x) { return 1 / (1 + exp(0 - x)); }

Array exp(const Array& x) {
  return map(x, [](double value) { return std::exp(value); });
}

Array tanh(const Array& x) { return 2 * sigmoid(2 * x) - 1; }

Array transposed(const Array& x) {
  const Dims& dims = x.dims();
  return Array::tabulate({dims[0], dims[1], dims[3], dims[2]},
                         [&](int64_t a, int64_t b, int64_t row, int64_t col) { return x(a, b, col, row); });
}

Array matmul(const Array& a, const Array& b) {
  const int64_t batch_size = std::max(a.dims()[0], b.dims()[0]);
  const int64_t head_size = std::max(a.dims()[1], b.dims()[1]);
  const int64_t m_size = a.dims()[2];
  const int64_t k_size = a.dims()[3];
  const int64_t n_size = b.dims()[3];
  Array rows = stretched(a, {batch_size, head_size, m_size, k_size});
  Array cols = transposed(stretched(b, {batch_size, head_size, k_size, n_size}));
  return Array::tabulate({batch_size, head_size, m_size, n_size},
                         [&](int64_t batch, int64_t head, int64_t m, int64_t n) {
                           const double* row_ptr = &rows[{batch, head, m, 0}];
                           const double* col_ptr = &cols[{batch, head, n, 0}];
                           double sum = 0;
                           for (int64_t k = 0; k < k_size; ++k) sum += row_ptr[k] * col_ptr[k];
                           return sum;
                         });
}

Array conv_fprop(const Array& x, const Array& w, Window window) {
  const auto size = [&](int axis) {
    return (x.dims()[axis] + 2 * window.padding - w.dims()[axis]) / window.stride + 1;
  };
  Array y = Array::zeros({x.dims()[0], w.dims()[0], size(2), size(3)});
  for_each_product(
      x.dims(), w.dims(), y.dims(), window,
      [&](const Index& x_idx, const Index& w_idx, const Index& y_idx) { y[y_idx] += x[x_idx] * w[w_idx]; });
  return y;
}

Array conv_dgrad(const Array& dy, const Array& w, const Dims& x_dims, Window window) {
  Array dx = Array::zeros(x_dims);
  for_each_product(
      x_dims, w.dims(), dy.dims(), window,
      [&](const Index& x_idx, const Index& w_idx, const Index& y_idx) { dx[x_idx] += dy[y_idx] * w[w_idx]; });
  return dx;
}

Array conv_wgrad(const Array& dy, const Array& x, const Dims& w_dims, Window window) {
  Array dw = Array::zeros(w_dims);
  for_each_product(
      x.dims(), w_dims, dy.dims(), window,
      [&](const Index& x_idx, const Index& w_idx, const Index& y_idx) { dw[w_idx] += dy[y_idx] * x[x_idx]; });
  return dw;
}

Array Norm::backward(const Array& gradient) const {
  const Array centered = is_centered ? gradient - mean_to(gradient, mean.dims()) : gradient;
  return inv_variance * (centered - x_hat * mean_to(gradient * x_hat, mean.dims()));
}

Norm norm(const Array& x, const Dims& stats_dims, double epsilon) {
  return norm_about(x, mean_to(x, stats_dims), epsilon, true);
}

Norm rms_norm(const Array& x, const Dims& stats_dims, double epsilon) {
  return norm_about(x, Array::zeros(stats_dims), epsilon, false);
}

Array mask(const Dims& score_dims, const std::function<bool(int64_t, int64_t, int64_t)>& is_visible) {
  return Array::tabulate(score_dims, [&](int64_t batch, int64_t /*head*/, int64_t query, int64_t key) {
    return is_visible(batch, query, key) ? 0 : kMasked;
  });
}

Array causal_mask(int64_t size) {
  return mask({size, size}, [](int64_t /*batch*/, int64_t query, int64_t key) { return key <= query; });
}

Softmax softmax(const Array& scores) { return softmax(scores, kMasked); }

// The samples' scores are small, so there is no need to subtract the largest.
Softmax softmax(const Array& scores, const Array& sink) {
  const Array weights = exp(scores);
  const Array sum = row_sums(weights) + exp(sink);
  return {zip(weights, sum, [](double weight, double total) { return total > 0 ? weight / total : 0; }),
          map(sum, [](double total) { return std::log(total); })};
}

Array softmax_backward(const Array& probabilities, const Array& gradient) {
  return probabilities * (gradient - row_sums(probabilities * gradient));
}

}  // namespace samples::reference
