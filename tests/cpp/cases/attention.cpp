#include <cmath>
#include <memory>

#include "cases/cases.h"

namespace opgraph::testing {
namespace {

/// In a row of few keys, dS is a difference of terms near 10, which magnifies the rounding of P and O to 16 bits.
constexpr double kLeastGradient = 0.5;

struct Attention {
  std::string name;
  int64_t q_head_size = 4;
  int64_t kv_head_size = 2;
  int64_t q_row_size = 70;
  int64_t kv_row_size = 150;
  int64_t qk_col_size = 64;
  int64_t v_col_size = 64;
  Layout layout = ROW_MAJOR;
  int left_bound = -1;
  int right_bound = -1;
  bool is_bottom_right = false;
  Dims bias_dims = {};
  bool has_alibi = false;
  bool has_sink = false;
  bool has_softcap = false;
  bool has_lengths = false;
  bool is_ragged = false;
  bool has_dropout_mask = false;
  bool has_block_mask = false;
  int64_t page_size = 0;

  static constexpr int64_t kBatchSize = 2;
  Dims q() const { return {kBatchSize, q_head_size, q_row_size, qk_col_size}; }
  Dims k() const { return {kBatchSize, kv_head_size, kv_row_size, qk_col_size}; }
  Dims v() const { return {kBatchSize, kv_head_size, kv_row_size, v_col_size}; }
  Dims o() const { return {kBatchSize, q_head_size, q_row_size, v_col_size}; }
  Dims scores() const { return {kBatchSize, q_head_size, q_row_size, kv_row_size}; }
};

std::vector<Attention> attentions() {
  return {
      {.name = "plain", .kv_head_size = 4, .q_row_size = 128, .kv_row_size = 128},
      {.name = "causal", .q_head_size = 2, .q_row_size = 150, .layout = HEADS_INSIDE, .right_bound = 0},
      {.name = "bottom right", .qk_col_size = 128, .v_col_size = 128, .right_bound = 0, .is_bottom_right = true},
      {.name = "more queries than keys", .kv_row_size = 33, .right_bound = 0, .is_bottom_right = true},
      {.name = "window", .q_head_size = 2, .q_row_size = 150, .left_bound = 40, .right_bound = 3},
      {.name = "decode", .q_head_size = 8, .q_row_size = 1, .kv_row_size = 1100, .has_lengths = true},
      {.name = "odd heads", .q_row_size = 19, .kv_row_size = 23, .qk_col_size = 5, .v_col_size = 3},
      {.name = "wide heads", .q_row_size = 20, .kv_row_size = 70, .qk_col_size = 192, .v_col_size = 128},
      {.name = "strided", .q_row_size = 19, .kv_row_size = 40, .qk_col_size = 16, .v_col_size = 24, .layout = STRIDED},
      {.name = "shifted", .q_row_size = 19, .kv_row_size = 40, .layout = SHIFTED},
      {.name = "bias", .kv_row_size = 96, .bias_dims = {1, 4, 70, 96}},
      {.name = "alibi and sink", .q_head_size = 6, .right_bound = 0, .has_alibi = true, .has_sink = true},
      {.name = "softcap", .has_softcap = true},
      {.name = "padded", .layout = PADDED, .right_bound = 0, .is_bottom_right = true, .has_lengths = true},
      {.name = "ragged", .layout = HEADS_INSIDE, .has_lengths = true, .is_ragged = true},
      {.name = "dropout mask", .kv_row_size = 64, .has_dropout_mask = true},
      {.name = "block mask", .q_head_size = 2, .q_row_size = 130, .kv_row_size = 300, .has_block_mask = true},
      {.name = "paged", .kv_row_size = 160, .has_lengths = true, .page_size = 32},
      {.name = "paged decode", .q_row_size = 1, .kv_row_size = 700, .has_lengths = true, .page_size = 7},
  };
}

/// The first sequence is cut short, and the second is whole.
std::vector<double> lengths(int64_t row_size) { return {std::ceil(0.6 * row_size), 1.0 * row_size}; }

TensorPtr made_ragged(Problem& p, const Attention& a, const TensorPtr& x) {
  if (!a.is_ragged) return x;
  const Dims dims = x->get_dim();
  const std::vector<double> rows = lengths(dims[2]);
  const double token_size = dims[1] * dims[3];
  const Spec offsets = {.type = INT32, .values = {0, rows[0] * token_size, (rows[0] + rows[1]) * token_size}};
  x->set_ragged_offset(p.input({3, 1, 1, 1}, offsets));
  return x;
}

TensorPtr operand(Problem& p, const Attention& a, const Dims& dims) {
  return made_ragged(p, a, p.input(dims, {.layout = a.layout}));
}

TensorPtr result(Problem& p, const Attention& a, const TensorPtr& x, const Dims& dims) {
  x->set_dim(dims);
  return made_ragged(p, a, p.output(x, {.layout = a.layout}));
}

/// The inputs that the forward and the backward node share.
struct Extras {
  TensorPtr bias, sink, cap, q_lengths, kv_lengths, dropout_mask;

  Extras(Problem& p, const Attention& a) {
    if (!a.bias_dims.empty()) bias = p.input(a.bias_dims);
    if (a.has_sink) sink = p.input({1, a.q_head_size, 1, 1}, {.type = FLOAT});
    if (a.has_softcap) cap = p.input({1, 1, 1, 1}, {.type = FLOAT, .values = {2}});
    if (a.has_dropout_mask) dropout_mask = p.input(a.scores(), {.range = {0.2, 1.4, 1}});
    if (!a.has_lengths) return;
    q_lengths = p.input({2, 1, 1, 1}, {.type = INT32, .values = lengths(a.q_row_size)});
    kv_lengths = p.input({2, 1, 1, 1}, {.type = INT32, .values = lengths(a.kv_row_size)});
  }
};

template <class AttentionAttributes>
AttentionAttributes shared_attributes(Problem& p, const Attention& a, const Extras& extras,
                                      const std::shared_ptr<score_modifiers::Softcap>& softcap) {
  AttentionAttributes attributes;
  attributes.set_attn_scale(static_cast<float>(1 / std::sqrt(a.qk_col_size))).set_alibi_mask(a.has_alibi);
  attributes.set_bias(extras.bias).set_sink_token(extras.sink);
  attributes.set_padding_mask(a.has_lengths).set_seq_len_q(extras.q_lengths).set_seq_len_kv(extras.kv_lengths);
  if (a.left_bound >= 0) attributes.set_diagonal_band_left_bound(a.left_bound);
  if (a.right_bound >= 0) attributes.set_diagonal_band_right_bound(a.right_bound);
  if (a.is_bottom_right) attributes.set_diagonal_alignment(DiagonalAlignment::BOTTOM_RIGHT);
  if (a.has_dropout_mask) attributes.set_dropout(extras.dropout_mask, p.host_scalar(1.25));
  if (a.has_softcap) {
    attributes.set_score_mod([=](const auto& graph, const auto& s) { return softcap->forward(graph, s, extras.cap); });
  }
  return attributes;
}

void declare_attention(Problem& p, const Attention& a, bool has_backward) {
  p.precision = p.get_io_data_type();
  p.slack = has_backward ? 4 : 2;
  p.least_magnitude = has_backward ? kLeastGradient : 0.25;
  const Extras extras(p, a);
  const auto softcap = std::make_shared<score_modifiers::Softcap>();
  auto forward = shared_attributes<SdpaAttributes>(p, a, extras, softcap).set_generate_stats(true);
  if (a.has_block_mask) forward.set_block_mask(p.input({2, 2, 2, 1}, {.type = UINT8, .values = {5, 3, 7, 0, 6}}));

  Dims k_dims = a.k();
  Dims v_dims = a.v();
  if (a.page_size > 0) {
    const int64_t page_count = a.kv_row_size / a.page_size;
    k_dims[0] = v_dims[0] = 2 * page_count;
    k_dims[2] = v_dims[2] = a.page_size;
    const Spec pages = {.type = INT32, .range = {0, 2.0 * page_count - 1}};
    forward.set_paged_attention_k_table(p.input({2, 1, page_count, 1}, pages));
    forward.set_paged_attention_v_table(p.input({2, 1, page_count, 1}, pages));
  }
  const TensorPtr q = operand(p, a, a.q());
  const TensorPtr k = operand(p, a, k_dims);
  const TensorPtr v = operand(p, a, v_dims);
  const auto [o, stats] = p.sdpa(q, k, v, forward);
  result(p, a, o, a.o());
  p.output(stats, {.type = FLOAT});
  if (!has_backward) return;

  auto backward = shared_attributes<SdpaBackwardAttributes>(p, a, extras, softcap);
  if (extras.bias) backward.set_dbias(p.new_output(a.bias_dims));
  if (extras.sink) backward.set_dsink_token(p.new_output({1, a.q_head_size, 1, 1}, {.type = FLOAT}));
  if (a.has_softcap) {
    backward.set_score_mod_bprop(
        [=](const auto& graph, const auto& g) { return softcap->backward(graph, g, extras.cap); });
  }
  const auto [dq, dk, dv] = p.sdpa_backward(q, k, v, o, operand(p, a, a.o()), stats, backward);
  result(p, a, dq, a.q());
  result(p, a, dk, a.k());
  result(p, a, dv, a.v());
}

/// Forward and backward. The mask's minus infinity must not meet the scale.
void declare_scaled_attention(Problem& p, double value, bool is_on_host) {
  p.precision = p.get_io_data_type();
  p.slack = 4;
  p.least_magnitude = kLeastGradient;
  p.may_be_sparse = value == 0;
  const Dims dims = {1, 2, 48, 64};
  const TensorPtr scale = is_on_host ? p.host_scalar(value) : p.input({1, 1, 1, 1}, {.type = FLOAT, .values = {value}});
  const TensorPtr q = p.input(dims);
  const TensorPtr k = p.input(dims);
  const TensorPtr v = p.input(dims);
  const auto [o, stats] =
      p.sdpa(q, k, v, SdpaAttributes().set_attn_scale(scale).set_causal_mask(true).set_generate_stats(true));
  p.output(stats, {.type = FLOAT});
  const auto backward = SdpaBackwardAttributes().set_attn_scale(scale).set_causal_mask(true);
  const auto [dq, dk, dv] = p.sdpa_backward(q, k, v, o, p.input(dims), stats, backward);
  for (const TensorPtr& result : {o, dq, dk, dv}) p.output(result)->set_dim(dims);
}

void declare_fp8_attention(Problem& p) {
  p.precision = FP8_E4M3;
  p.least_magnitude = 0.25;
  const auto scale = [&](double value) { return p.input({1, 1, 1, 1}, {.type = FLOAT, .values = {value}}); };
  const Dims dims = {1, 2, 128, 64};
  const auto attributes = SdpaAttributes().set_attn_scale(0.125F).set_causal_mask(true).set_generate_stats(true);
  const auto [o, stats, amax_s, amax_o] = p.sdpa_fp8(p.input(dims), p.input(dims), p.input(dims), scale(0.5), scale(2),
                                                     scale(0.75), scale(1.0 / 64), scale(64), scale(2), attributes);
  o->set_dim(dims);
  p.output(o);
  p.output(stats, {.type = FLOAT});
  for (const TensorPtr& amax : {amax_s, amax_o}) {
    amax->set_dim({1, 1, 1, 1});
    p.output(amax, {.type = FLOAT});
  }
}

/// Written out in primitives, which the passes may recognise.
void declare_spelled_attention(Problem& p) {
  p.precision = p.get_io_data_type();
  p.slack = 4;
  p.least_magnitude = 0.25;
  const Dims dims = {2, 3, 40, 32};
  const TensorPtr products = p.matmul(p.input(dims), p.transposed(p.input(dims), {0, 1, 3, 2}));
  const TensorPtr scaled = p.apply(PointwiseMode::MUL, products, p.tensor(0.125F, ScalarType::RUNTIME_PARAM));
  const TensorPtr probabilities = p.softmax(p.apply(PointwiseMode::ADD, scaled, p.input({2, 1, 1, 40})));
  p.output(p.matmul(probabilities, p.input(dims)));
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const Attention& a : attentions()) {
    cases.add("attention " + a.name, {FLOAT, HALF}, [=](Problem& p) { declare_attention(p, a, false); });
    if (a.page_size > 0 || a.has_block_mask) continue;
    cases.add("attention backward " + a.name, {FLOAT, BFLOAT16}, [=](Problem& p) { declare_attention(p, a, true); });
  }
  for (const double scale : {0.125, 0.0, -0.125}) {
    for (const bool is_on_host : {false, true}) {
      cases.add(concat("attention scaled by ", scale, is_on_host ? " by value" : " on the device"), {HALF},
                [=](Problem& p) { declare_scaled_attention(p, scale, is_on_host); });
    }
  }
  cases.add("attention with scales", {FP8_E4M3}, declare_fp8_attention);
  cases.add("attention from primitives", {FLOAT, HALF}, declare_spelled_attention);
}

}  // namespace opgraph::testing
