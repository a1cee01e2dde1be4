#include "graph/score_modifiers.h"

#include <limits>

#include "graph/graph.h"

namespace opgraph::score_modifiers {
namespace {

using enum PointwiseMode;

constexpr int64_t kQueryAxis = 2;
constexpr int64_t kKeyAxis = 3;

TensorPtr typed(const TensorPtr& tensor, DataType type) {
  tensor->set_data_type(type);
  return tensor;
}

TensorPtr apply(Graph& graph, DataType type, PointwiseMode mode, const TensorPtr& a, const TensorPtr& b = nullptr,
                const TensorPtr& c = nullptr) {
  return typed(graph.pointwise(a, b, c, PointwiseAttributes().set_mode(mode).set_compute_data_type(type)), type);
}

TensorPtr real(Graph& graph, PointwiseMode mode, const TensorPtr& a, const TensorPtr& b) {
  return apply(graph, DataType::FLOAT, mode, a, b);
}

TensorPtr integer(Graph& graph, PointwiseMode mode, const TensorPtr& a, const TensorPtr& b) {
  return apply(graph, DataType::INT32, mode, a, b);
}

TensorPtr index(Graph& graph, const TensorPtr& score, int64_t axis) {
  const auto attributes =
      PointwiseAttributes().set_mode(GEN_INDEX).set_compute_data_type(DataType::INT32).set_axis(axis);
  return typed(graph.pointwise(score, attributes), DataType::INT32);
}

TensorPtr constant(Graph& graph, int64_t value) {
  return graph.tensor(Number::of(DataType::INT32, static_cast<double>(value)));
}

/// How far each key lies past the top-left diagonal.
TensorPtr key_distance(Graph& graph, const TensorPtr& score) {
  const TensorPtr key = index(graph, score, kKeyAxis);
  return integer(graph, SUB, key, index(graph, score, kQueryAxis));
}

/// Masks the scores unless `a` compares with `b` as `mode` says.
TensorPtr keep_if(Graph& graph, const TensorPtr& score, const TensorPtr& a, PointwiseMode mode, const TensorPtr& b) {
  const TensorPtr is_kept = typed(integer(graph, mode, a, b), DataType::BOOLEAN);
  return apply(graph, DataType::FLOAT, BINARY_SELECT, score, graph.tensor(get_negative_inf_value()), is_kept);
}

}  // namespace

float get_negative_inf_value() { return -std::numeric_limits<float>::infinity(); }

TensorPtr bias(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& bias) {
  return real(*graph, ADD, score, bias);
}

TensorPtr causal_mask(const GraphPtr& graph, const TensorPtr& score) {
  return sliding_window_mask(graph, score, DiagonalAlignment::TOP_LEFT, std::nullopt, 0, 0, 0, nullptr, nullptr);
}

TensorPtr causal_mask_bottom_right(const GraphPtr& graph, const TensorPtr& score, int64_t s_q, int64_t s_kv,
                                   const TensorPtr& seq_len_q, const TensorPtr& seq_len_kv) {
  return sliding_window_mask(graph, score, DiagonalAlignment::BOTTOM_RIGHT, std::nullopt, 0, s_q, s_kv, seq_len_q,
                             seq_len_kv);
}

TensorPtr sliding_window_mask(const GraphPtr& graph, const TensorPtr& score, DiagonalAlignment alignment,
                              std::optional<int64_t> left_bound, std::optional<int64_t> right_bound, int64_t s_q,
                              int64_t s_kv, const TensorPtr& seq_len_q, const TensorPtr& seq_len_kv) {
  if (!left_bound && !right_bound) return score;
  TensorPtr distance = key_distance(*graph, score);
  if (alignment == DiagonalAlignment::BOTTOM_RIGHT) {
    distance = integer(*graph, SUB, distance, seq_len_kv ? seq_len_kv : constant(*graph, s_kv));
    distance = integer(*graph, ADD, distance, seq_len_q ? seq_len_q : constant(*graph, s_q));
  }
  TensorPtr masked = score;
  if (left_bound) masked = keep_if(*graph, masked, distance, CMP_GT, constant(*graph, -*left_bound));
  if (right_bound) masked = keep_if(*graph, masked, distance, CMP_LE, constant(*graph, *right_bound));
  return masked;
}

TensorPtr padding_mask(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& seq_len_kv,
                       const TensorPtr& seq_len_q) {
  const TensorPtr masked = keep_if(*graph, score, index(*graph, score, kQueryAxis), CMP_LT, seq_len_q);
  return keep_if(*graph, masked, index(*graph, score, kKeyAxis), CMP_LT, seq_len_kv);
}

TensorPtr alibi_mask(const GraphPtr& graph, const TensorPtr& score, TensorPtr& slopes, int64_t heads,
                     int64_t& slopes_byte_size) {
  slopes = graph->tensor(Tensor()
                             .set_name("alibi_slopes")
                             .set_data_type(DataType::FLOAT)
                             .set_dim({1, heads, 1, 1})
                             .set_stride({heads, 1, 1, 1}));
  slopes_byte_size = heads * static_cast<int64_t>(sizeof(float));
  return real(*graph, ADD, score, real(*graph, MUL, key_distance(*graph, score), slopes));
}

TensorPtr Softcap::forward(const GraphPtr& graph, const TensorPtr& score, const TensorPtr& cap) {
  tanh_input_ = real(*graph, DIV, score, cap);
  return real(*graph, MUL, apply(*graph, DataType::FLOAT, TANH_FWD, tanh_input_), cap);
}

// The factors cap and 1 / cap cancel.
TensorPtr Softcap::backward(const GraphPtr& graph, const TensorPtr& gradient, const TensorPtr& /*cap*/) {
  return real(*graph, TANH_BWD, gradient, tanh_input_);
}

}  // namespace opgraph::score_modifiers
