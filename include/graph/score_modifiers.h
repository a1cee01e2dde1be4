// Parts for score modifiers. Each adds nodes to the modifier's graph, and returns the new scores.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "graph/tensor.h"
#include "graph/types.h"

namespace opgraph {

class Graph;

namespace score_modifiers {

using GraphPtr = std::shared_ptr<Graph>;

/// What a masked score becomes.
float get_negative_inf_value();

TensorPtr bias(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& bias);
TensorPtr causal_mask(const GraphPtr& graph, const TensorPtr& score);
/// Here and below, `s_q` and `s_kv` stand in for lengths that are null.
TensorPtr causal_mask_bottom_right(const GraphPtr& graph, const TensorPtr& score, int64_t s_q, int64_t s_kv,
                                   const TensorPtr& seq_len_q, const TensorPtr& seq_len_kv);
TensorPtr sliding_window_mask(const GraphPtr& graph, const TensorPtr& score, DiagonalAlignment alignment,
                              std::optional<int64_t> left_bound, std::optional<int64_t> right_bound, int64_t s_q,
                              int64_t s_kv, const TensorPtr& seq_len_q, const TensorPtr& seq_len_kv);
TensorPtr padding_mask(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& seq_len_kv,
                       const TensorPtr& seq_len_q);
/// Makes `slopes`, a FLOAT input [1, heads, 1, 1] that the caller then supplies.
TensorPtr alibi_mask(const GraphPtr& graph, const TensorPtr& score, TensorPtr& slopes, int64_t heads,
                     int64_t& slopes_byte_size);

/// cap * tanh(score / cap), and its derivative.
class Softcap {
 public:
  TensorPtr forward(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& cap);
  /// Uses what `forward` made in the same graph.
  TensorPtr backward(const GraphPtr& graph, const TensorPtr& gradient, const TensorPtr& cap);

 private:
  TensorPtr tanh_input_;
};

}  // namespace score_modifiers
}  // namespace opgraph
