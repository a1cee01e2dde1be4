// Graph: attention, and the operations around it.
#include "api/new_node.h"
#include "ops/rows.h"

namespace opgraph {

using api::NewNode;

Tensors<2> Graph::sdpa(TensorPtr q, TensorPtr k, TensorPtr v, const SdpaAttributes& attributes) {
  NewNode node(this, ops::kSdpa, attributes, {{"Q", q}, {"K", k}, {"V", v}});
  node.with_callbacks(attributes.score_mod);
  return {node.result("O"), node.result("Stats", attributes.get_generate_stats())};
}

Tensors<3> Graph::sdpa_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o, TensorPtr d_o, TensorPtr stats,
                                const SdpaBackwardAttributes& attributes) {
  NewNode node(this, ops::kSdpaBackward, attributes,
               {{"Q", q}, {"K", k}, {"V", v}, {"O", o}, {"dO", d_o}, {"Stats", stats}});
  return node.with_callbacks(attributes.score_mod, attributes.score_mod_bprop).results("dQ", "dK", "dV");
}

Tensors<4> Graph::sdpa_fp8(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr descale_q, TensorPtr descale_k,
                           TensorPtr descale_v, TensorPtr descale_s, TensorPtr scale_s, TensorPtr scale_o,
                           const SdpaAttributes& attributes) {
  NewNode node(this, ops::kSdpaFp8, attributes, {{"Q", q}, {"K", k}, {"V", v}});
  node.with_inputs({{"Descale_Q", descale_q}, {"Descale_K", descale_k}, {"Descale_V", descale_v}})
      .with_inputs({{"Descale_S", descale_s}, {"Scale_S", scale_s}, {"Scale_O", scale_o}})
      .with_callbacks(attributes.score_mod);
  return {node.result("O"), node.result("Stats", attributes.get_generate_stats()), node.result("Amax_S"),
          node.result("Amax_O")};
}

Tensors<3> Graph::sdpa_fp8(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr descale_q, TensorPtr descale_k,
                           TensorPtr descale_v, const SdpaAttributes& attributes) {
  NewNode node(this, ops::kSdpaMxfp8, attributes, {{"Q", q}, {"K", k}, {"V", v}});
  node.with_inputs({{"Descale_Q", descale_q}, {"Descale_K", descale_k}, {"Descale_V", descale_v}})
      .with_callbacks(attributes.score_mod);
  return {node.result("O"), node.result("Stats", attributes.get_generate_stats()), node.result("Amax_O")};
}

Tensors<7> Graph::sdpa_fp8_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o, TensorPtr d_o, TensorPtr stats,
                                    TensorPtr descale_q, TensorPtr descale_k, TensorPtr descale_v, TensorPtr descale_o,
                                    TensorPtr descale_do, TensorPtr descale_s, TensorPtr descale_dp, TensorPtr scale_s,
                                    TensorPtr scale_dq, TensorPtr scale_dk, TensorPtr scale_dv, TensorPtr scale_dp,
                                    const SdpaFp8BackwardAttributes& attributes) {
  return NewNode(this, ops::kSdpaFp8Backward, attributes, {{"Q", q}, {"K", k}, {"V", v}})
      .with_inputs({{"O", o}, {"dO", d_o}, {"Stats", stats}})
      .with_inputs({{"Descale_Q", descale_q}, {"Descale_K", descale_k}, {"Descale_V", descale_v}})
      .with_inputs({{"Descale_O", descale_o}, {"Descale_dO", descale_do}})
      .with_inputs({{"Descale_S", descale_s}, {"Scale_S", scale_s}, {"Descale_dP", descale_dp}, {"Scale_dP", scale_dp}})
      .with_inputs({{"Scale_dQ", scale_dq}, {"Scale_dK", scale_dk}, {"Scale_dV", scale_dv}})
      .with_callbacks(attributes.score_mod, attributes.score_mod_bprop)
      .results("dQ", "dK", "dV", "Amax_dQ", "Amax_dK", "Amax_dV", "Amax_dP");
}

Tensors<6> Graph::sdpa_fp8_backward(TensorPtr q, TensorPtr q_t, TensorPtr k, TensorPtr k_t, TensorPtr v,
                                    TensorPtr o_f16, TensorPtr d_o_f16, TensorPtr d_o, TensorPtr d_o_t, TensorPtr stats,
                                    TensorPtr descale_q, TensorPtr descale_q_t, TensorPtr descale_k,
                                    TensorPtr descale_k_t, TensorPtr descale_v, TensorPtr descale_do,
                                    TensorPtr descale_do_t, const SdpaFp8BackwardAttributes& attributes) {
  return NewNode(this, ops::kSdpaMxfp8Backward, attributes, {{"O", o_f16}, {"dO_f16", d_o_f16}, {"Stats", stats}})
      .with_inputs({{"Q", q}, {"Descale_Q", descale_q}, {"Q_T", q_t}, {"Descale_Q_T", descale_q_t}})
      .with_inputs({{"K", k}, {"Descale_K", descale_k}, {"K_T", k_t}, {"Descale_K_T", descale_k_t}})
      .with_inputs({{"V", v}, {"Descale_V", descale_v}})
      .with_inputs({{"dO", d_o}, {"Descale_dO", descale_do}, {"dO_T", d_o_t}, {"Descale_dO_T", descale_do_t}})
      .with_callbacks(attributes.score_mod, attributes.score_mod_bprop)
      .results("dQ", "dK", "dV", "Amax_dQ", "Amax_dK", "Amax_dV");
}

Tensors<2> Graph::scaled_dot_product_flash_attention(TensorPtr q, TensorPtr k, TensorPtr v,
                                                     const SdpaAttributes& attributes) {
  return sdpa(q, k, v, attributes);
}

Tensors<3> Graph::scaled_dot_product_flash_attention_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o,
                                                              TensorPtr d_o, TensorPtr stats,
                                                              const SdpaBackwardAttributes& attributes) {
  return sdpa_backward(q, k, v, o, d_o, stats, attributes);
}

TensorPtr Graph::diagonal_band_mask(TensorPtr x, TensorPtr b, TensorPtr seq_len_q, TensorPtr seq_len_kv,
                                    TensorPtr left_bound, TensorPtr shift_right_bound,
                                    const DiagonalBandMaskAttributes& attributes) {
  return NewNode(this, ops::kDiagonalBandMask, attributes, {{"X", x}, {"B", b}})
      .with_inputs({{"SEQ_LEN_Q", seq_len_q}, {"SEQ_LEN_KV", seq_len_kv}})
      .with_inputs({{"LeftBound", left_bound}, {"ShiftRightBound", shift_right_bound}})
      .result("Y");
}

TensorPtr Graph::rope(TensorPtr x, TensorPtr freqs, const RopeAttributes& attributes) {
  return NewNode(this, ops::kRope, attributes, {{"INPUT", x}, {"FREQS", freqs}}).result("OUTPUT");
}

TensorPtr Graph::rope_backward(TensorPtr dy, TensorPtr freqs, const RopeBackwardAttributes& attributes) {
  return NewNode(this, ops::kRopeBackward, attributes, {{"DY", dy}, {"FREQS", freqs}}).result("DX");
}

}  // namespace opgraph
