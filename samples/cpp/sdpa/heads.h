// The operands that the attention samples share. Dims are [batch, head, sequence, feature].
#pragma once

#include "utils/sample.h"

namespace samples {

inline constexpr int64_t kLength = 48;
inline const Dims kQueryDims = {2, 4, kLength, 64};
inline const Dims kScoreDims = {2, 4, kLength, kLength};
inline const Dims kQueryStatsDims = {2, 4, kLength, 1};
inline constexpr float kScale = 0.125F;

/// Q, K and V, with values to give them.
struct Heads {
  TensorPtr q, k, v;
  Array q_values, k_values, v_values;

  explicit Heads(Graph& graph, int64_t kv_head_count = 4)
      : q(graph.tensor(row_major("Q", kQueryDims))),
        k(graph.tensor(row_major("K", {2, kv_head_count, kLength, 64}))),
        v(graph.tensor_like(k, "V")),
        q_values(rounded(random_array(q->get_dim()) * 2, graph.get_io_data_type())),
        k_values(rounded(random_array(k->get_dim()) * 2, graph.get_io_data_type())),
        v_values(rounded(random_array(v->get_dim()), graph.get_io_data_type())) {}

  Inputs inputs(Inputs others = {}) const {
    others.insert(others.end(), {{q, q_values}, {k, k_values}, {v, v_values}});
    return others;
  }

  Array scores() const { return reference::matmul(q_values, reference::transposed(k_values)) * kScale; }
  Array output(const Array& probabilities) const { return reference::matmul(probabilities, v_values); }
};

/// What the backward operation takes besides Q, K and V.
struct Backward : Heads {
  TensorPtr o, d_o, stats;
  Array d_o_values;

  explicit Backward(Graph& graph, int64_t kv_head_count = 4)
      : Heads(graph, kv_head_count),
        o(graph.tensor_like(q, "O")),
        d_o(graph.tensor_like(q, "dO")),
        stats(graph.tensor(row_major("stats", kQueryStatsDims, DataType::FLOAT))),
        d_o_values(rounded(random_array(kQueryDims), graph.get_io_data_type())) {}

  /// As the forward operation would have left them.
  Inputs inputs_after(const reference::Softmax& forward, Inputs others = {}) const {
    others.insert(others.end(), {{o, output(forward.probabilities)}, {d_o, d_o_values}, {stats, forward.log_sum_exp}});
    return inputs(others);
  }

  Array d_scores(const Array& probabilities) const {
    return reference::softmax_backward(probabilities, reference::matmul(d_o_values, reference::transposed(v_values)));
  }
  Array d_q(const Array& d_scores) const { return reference::matmul(d_scores, k_values) * kScale; }
  Array d_k(const Array& d_scores) const {
    return sum_to(reference::matmul(reference::transposed(d_scores), q_values) * kScale, k_values.dims());
  }
  Array d_v(const Array& probabilities) const {
    return sum_to(reference::matmul(reference::transposed(probabilities), d_o_values), v_values.dims());
  }

  template <size_t kCount>
  void set_outputs(const Tensors<kCount>& gradients) const {
    set_output_like(gradients[0], *q);
    set_output_like(gradients[1], *k);
    set_output_like(gradients[2], *v);
  }
};

}  // namespace samples
