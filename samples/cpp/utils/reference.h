// The operations, by their definitions.
#pragma once

#include <functional>

#include "utils/array.h"

namespace samples::reference {

Array relu(const Array& x);
Array exp(const Array& x);
Array tanh(const Array& x);
Array sigmoid(const Array& x);

/// Swaps the last two dims.
Array transposed(const Array& x);
Array matmul(const Array& a, const Array& b);

/// Square, and alike on every side.
struct Window {
  int64_t padding = 1;
  int64_t stride = 1;
};

Array conv_fprop(const Array& x, const Array& w, Window window = {});
Array conv_dgrad(const Array& dy, const Array& w, const Dims& x_dims, Window window = {});
Array conv_wgrad(const Array& dy, const Array& x, const Dims& w_dims, Window window = {});

/// A norm before its scale and bias.
struct Norm {
  Array mean;
  Array inv_variance;
  Array x_hat;
  bool is_centered = true;

  /// The gradient of x, from that of `x_hat`.
  Array backward(const Array& gradient) const;
};

Norm norm(const Array& x, const Dims& stats_dims, double epsilon);
Norm rms_norm(const Array& x, const Dims& stats_dims, double epsilon);

/// 0 for a key that a query sees, and minus infinity for one that it does not.
Array mask(const Dims& score_dims, const std::function<bool(int64_t batch, int64_t query, int64_t key)>& is_visible);
Array causal_mask(int64_t size);

/// Over the last dim.
struct Softmax {
  Array probabilities;
  Array log_sum_exp;
};

Softmax softmax(const Array& scores);
Softmax softmax(const Array& scores, const Array& sink);
/// The gradient of the scores, from that of the probabilities.
Array softmax_backward(const Array& probabilities, const Array& gradient);

}  // namespace samples::reference
