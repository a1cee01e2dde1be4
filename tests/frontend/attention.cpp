// Every form of attention, with every setter, and the operations around it.
#include "support.h"

namespace frontend {
namespace {

namespace modifiers = attn::score_modifiers;

const Dims kHeads = {1, 2, 8, 32};
const Dims kScores = {1, 2, 8, 8};
const Dims kRows = {1, 2, 8, 1};
const Dims kOne = {1, 1, 1, 1};

template <class Attributes>
Attributes with_options(TestGraph& g, Attributes attributes) {
  const T length = g.scalar(DataType_t::INT32);
  return attributes.set_attn_scale(g.scalar())
      .set_bias(g.input(kScores, DataType_t::FLOAT))
      .set_padding_mask(true)
      .set_seq_len_q(length)
      .set_seq_len_kv(length)
      .set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT)
      .set_diagonal_band_left_bound(4)
      .set_diagonal_band_right_bound(1)
      .set_dropout(0.25F, g.scalar(DataType_t::INT64), g.scalar(DataType_t::INT64))
      .set_sink_token(g.input({1, 2, 1, 1}, DataType_t::FLOAT));
}

void forward_and_backward(TestGraph& g) {
  const T x = g.input(kHeads);
  auto forward = with_options(g, SDPA_attributes()).set_generate_stats(true).set_alibi_mask(true);
  forward.set_rng_dump(g.input(kScores)).set_logit_max(g.input(kRows)).set_score_sum_exp(g.input(kRows));
  forward.set_block_mask(g.input({1, 2, 1, 1}, DataType_t::UINT8))
      .set_unfuse_fma(true)
      ._set_mma_core_mode(DataType_t::HALF);
  const auto [o, stats] = g.sdpa(x, x, x, forward.set_implementation(fe::AttentionImplementation_t::COMPOSITE));
  output({o}, kHeads);

  auto backward = with_options(g, SDPA_backward_attributes()).set_alibi_mask(true).set_deterministic_algorithm(true);
  backward.set_dbias(g.input(kScores)).set_dsink_token(g.input({1, 2, 1, 1})).set_rng_dump(g.input(kScores));
  const auto [dq, dk, dv] = g.sdpa_backward(x, x, x, o, x, stats, backward);
  output({dq, dk, dv}, kHeads);
}

void old_names(TestGraph& g) {
  const T x = g.input(kHeads);
  const T mask = g.input(kScores);
  const T scale = g.scalar();
  const auto [o, stats] = g.scaled_dot_product_flash_attention(x, x, x,
                                                               Scaled_dot_product_flash_attention_attributes()
                                                                   .set_is_inference(false)
                                                                   .set_attn_scale(0.5F)
                                                                   .set_causal_mask(true)
                                                                   .set_sliding_window_length(3)
                                                                   .set_dropout(mask, scale));
  const auto [dq, dk, dv] =
      g.scaled_dot_product_flash_attention_backward(x, x, x, o, x, stats,
                                                    Scaled_dot_product_flash_attention_backward_attributes()
                                                        .set_attn_scale(0.5F)
                                                        .set_causal_mask(true)
                                                        .set_sliding_window_length(3)
                                                        .set_dropout(mask, scale, scale));
  output({o, dq, dk, dv}, kHeads);
}

void paged_and_ragged(TestGraph& g) {
  const T length = g.scalar(DataType_t::INT32);
  const T table = g.input({1, 1, 2, 1}, DataType_t::INT32);
  const T pool = g.input({2, 2, 4, 32});
  auto paged = SDPA_attributes().set_padding_mask(true).set_seq_len_q(length).set_seq_len_kv(length);
  paged.set_paged_attention_k_table(table).set_paged_attention_v_table(table).set_paged_attention_max_seq_len_kv(8);
  output({g.sdpa(g.input(kHeads), pool, pool, paged)[0]}, kHeads);

  const T sums = g.input({2}, DataType_t::INT32, "zeros");
  const T x = g.input(kHeads);
  x->set_ragged_offset(sums).set_ragged_offset_multiplier(64);
  const auto by_sums = SDPA_attributes().set_padding_mask(true).set_cu_seq_len_q(sums).set_cu_seq_len_kv(sums);
  output({g.sdpa(x, x, x, by_sums)[0]}, kHeads);
  auto backward = SDPA_backward_attributes().set_padding_mask(true).set_seq_len_q(length).set_seq_len_kv(length);
  const auto [dq, dk, dv] =
      g.sdpa_backward(x, x, x, x, x, g.input(kRows), backward.set_max_total_seq_len_q(8).set_max_total_seq_len_kv(8));
  output({dq, dk, dv}, kHeads);
}

void modified_scores(TestGraph& g) {
  const T x = g.input(kHeads);
  const T bias = g.input(kScores);
  const T length = g.tensor(6);
  const auto every_modifier = [=](const std::shared_ptr<Graph>& inner, T score) {
    T slopes;
    int64_t slopes_byte_size = 0;
    score = modifiers::alibi_mask(inner, modifiers::bias(inner, score, bias), slopes, 2, slopes_byte_size);
    EXPECT(slopes->get_volume() == 2 && slopes_byte_size == 8 && std::isinf(modifiers::get_negative_inf_value()));
    score = modifiers::causal_mask_bottom_right(inner, modifiers::causal_mask(inner, score), 8, 8, nullptr, length);
    score = modifiers::sliding_window_mask(inner, score, fe::DiagonalAlignment_t::TOP_LEFT, 4, std::nullopt, 8, 8,
                                           nullptr, nullptr);
    return modifiers::padding_mask(inner, score, length, length);
  };
  output({g.sdpa(x, x, x, SDPA_attributes().set_score_mod(every_modifier))[0]}, kHeads);

  using std::placeholders::_1;
  using std::placeholders::_2;
  const auto softcap = std::make_shared<modifiers::Softcap>();
  const T cap = g.tensor(2.0F);
  SDPA_backward_attributes capped;
  capped.set_score_mod(std::bind(&modifiers::Softcap::forward, softcap, _1, _2, cap));  // NOLINT(modernize-avoid-bind)
  capped.set_score_mod_bprop(
      std::bind(&modifiers::Softcap::backward, softcap, _1, _2, cap));  // NOLINT(modernize-avoid-bind)
  const auto [dq, dk, dv] = g.sdpa_backward(x, x, x, x, x, g.input(kRows), capped);
  output({dq, dk, dv}, kHeads);
}

void fp8(TestGraph& g) {
  const T x = g.input(kHeads, DataType_t::FP8_E4M3);
  const T s = g.scalar();
  const auto [o, stats, amax_s, amax_o] = g.sdpa_fp8(
      x, x, x, s, s, s, s, s, s, SDPA_fp8_attributes().set_generate_stats(true).set_causal_mask_bottom_right(true));
  auto options = with_options(g, SDPA_fp8_backward_attributes())
                     .set_dsink_token(g.input({1, 2, 1, 1}))
                     .set_deterministic_algorithm(true);
  const auto r = g.sdpa_fp8_backward(x, x, x, o, x, stats, s, s, s, s, s, s, s, s, s, s, s, s, options);
  output({o, r[0], r[1], r[2]}, kHeads, DataType_t::FP8_E4M3);
  output({amax_s, amax_o, r[3], r[4], r[5], r[6]}, kOne);
}

void mxfp8(TestGraph& g) {
  const T x = g.input(kHeads, DataType_t::FP8_E4M3);
  const T by_feature = g.input({1, 2, 128, 4}, DataType_t::FP8_E8M0);
  const T by_token = g.input({1, 2, 4, 128}, DataType_t::FP8_E8M0);
  for (const T& scales : {by_feature, by_token}) scales->set_reordering_type(fe::TensorReordering_t::F8_128x4);
  const auto [o, stats, amax_o] =
      g.sdpa_fp8(x, x, x, by_feature, by_feature, by_token, SDPA_fp8_attributes().set_generate_stats(true));
  const auto r = g.sdpa_fp8_backward(x, x, x, x, x, o, o, x, x, stats, by_feature, by_token, by_feature, by_token,
                                     by_feature, by_feature, by_token, SDPA_fp8_backward_attributes());
  output({o, r[0], r[1], r[2]}, kHeads, DataType_t::HALF);
  output({amax_o, r[3], r[4], r[5]}, kOne);
}

void neighbours(TestGraph& g) {
  const auto inclusive = DiagonalBandMask_attributes().set_comparison_mode(PointwiseMode_t::CMP_GE);
  output({g.diagonal_band_mask(g.input(kScores), g.tensor(-1.0F), nullptr, nullptr, nullptr, g.tensor(1), inclusive)});

  const T angles = g.input({8, 1, 1, 16});
  const T turned = g.rope(g.input(kHeads), angles, RoPE_attributes().set_rope_dim(16).set_output_scale(2));
  output({turned, g.rope_backward(turned, angles, RoPE_backward_attributes().set_rope_dim(16).set_output_scale(0.5F))});
}

}  // namespace

void check_attention() {
  for (const auto describe :
       {forward_and_backward, old_names, paged_and_ragged, modified_scores, fp8, mxfp8, neighbours}) {
    TestGraph graph;
    describe(graph);
    check_round_trips(graph);
  }
}

}  // namespace frontend
