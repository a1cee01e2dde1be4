// The settings of attention and of the operations around it. An output that a setter takes is made by the caller.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "graph/attributes.h"

namespace opgraph {

class Graph;

/// Adds pointwise nodes to the graph that it is given, and returns the new scores (or their gradient). It may use the
/// tensors of the outer graph. It runs once: when the operation graph is built, or for an earlier `key` or `print`.
using ScoreModifier = std::function<TensorPtr(std::shared_ptr<Graph>, TensorPtr)>;

template <class Self>
class AttentionAttributesOf : public AttributesOf<Self> {
 public:
  using AttentionScoreModifier_t = ScoreModifier;

  ScoreModifier score_mod;

  /// By default 1.
  Self& set_attn_scale(float scale) { return this->set("attn_scale", scale); }
  Self& set_attn_scale(const TensorPtr& scale) { return this->input("Attn_scale", scale); }
  Self& set_score_mod(ScoreModifier modifier) {
    score_mod = std::move(modifier);
    return this->self();
  }
  Self& set_bias(const TensorPtr& bias) { return this->input("Bias", bias); }
  Self& set_alibi_mask(bool value) { return this->set("alibi_mask", value); }
  Self& set_sink_token(const TensorPtr& sink) { return this->input("SINK_TOKEN", sink); }

  Self& set_padding_mask(bool value) { return this->set("padding_mask", value); }
  Self& set_seq_len_q(const TensorPtr& lengths) { return this->input("SEQ_LEN_Q", lengths); }
  Self& set_seq_len_kv(const TensorPtr& lengths) { return this->input("SEQ_LEN_KV", lengths); }
  /// The lengths as a prefix sum of B + 1 entries.
  Self& set_cu_seq_len_q(const TensorPtr& sums) { return this->input("CU_SEQ_LEN_Q", sums); }
  Self& set_cu_seq_len_kv(const TensorPtr& sums) { return this->input("CU_SEQ_LEN_KV", sums); }
  Self& set_block_mask(const TensorPtr& mask) { return this->input("Block_mask", mask); }

  Self& set_diagonal_alignment(DiagonalAlignment alignment) { return this->set("diagonal_alignment", alignment); }
  /// The keys that a query sees up to the diagonal, which counts as one.
  Self& set_diagonal_band_left_bound(int bound) { return this->set("diagonal_band_left_bound", bound); }
  /// The keys that a query sees past the diagonal.
  Self& set_diagonal_band_right_bound(int bound) { return this->set("diagonal_band_right_bound", bound); }
  Self& set_sliding_window_length(int length) { return set_diagonal_band_left_bound(length); }
  /// False changes nothing, here and in the next.
  Self& set_causal_mask(bool value) { return set_causal(value, DiagonalAlignment::TOP_LEFT); }
  Self& set_causal_mask_bottom_right(bool value) { return set_causal(value, DiagonalAlignment::BOTTOM_RIGHT); }

  Self& set_dropout(float probability, const TensorPtr& seed, const TensorPtr& offset) {
    this->input("Seed", seed);
    this->input("Offset", offset);
    return this->set("dropout_probability", probability);
  }
  Self& set_dropout(const TensorPtr& mask, const TensorPtr& scale) {
    this->input("Dropout_mask", mask);
    return this->input("Dropout_scale", scale);
  }
  Self& set_rng_dump(const TensorPtr& dump) { return this->output("RNG_DUMP", dump); }

  bool has_causal_like_masking() const { return this->get_integer("diagonal_band_right_bound").has_value(); }
  bool has_causal_mask_bottom_right() const {
    return has_causal_like_masking() &&
           this->get_or("diagonal_alignment", DiagonalAlignment::TOP_LEFT) == DiagonalAlignment::BOTTOM_RIGHT;
  }
  bool has_sliding_window() const { return this->get_integer("diagonal_band_left_bound").has_value(); }
  bool has_sink_token() const { return this->has_input("SINK_TOKEN"); }

 private:
  Self& set_causal(bool value, DiagonalAlignment alignment) {
    return value ? set_diagonal_alignment(alignment).set_diagonal_band_right_bound(0) : this->self();
  }
};

/// Of every forward form: 16-bit, FP8 and MXFP8.
class SdpaAttributes : public AttentionAttributesOf<SdpaAttributes> {
 public:
  OPGRAPH_INPUTS(Q, K, V, Attn_scale, Bias, SEQ_LEN_Q, SEQ_LEN_KV, CU_SEQ_LEN_Q, CU_SEQ_LEN_KV, Seed, Offset,
                 Dropout_mask, Dropout_scale, Page_table_K, Page_table_V, Block_mask, SINK_TOKEN, Descale_Q, Descale_K,
                 Descale_V, Descale_S, Scale_S, Scale_O)
  OPGRAPH_OUTPUTS(O, Stats, Max, Sum_exp, RNG_DUMP, Amax_S, Amax_O)
  SdpaAttributes& set_generate_stats(bool value) { return set("generate_stats", value); }
  SdpaAttributes& set_is_inference(bool value) { return set_generate_stats(!value); }
  SdpaAttributes& set_logit_max(const TensorPtr& max) { return output("Max", max); }
  SdpaAttributes& set_score_sum_exp(const TensorPtr& sum_exp) { return output("Sum_exp", sum_exp); }
  SdpaAttributes& set_paged_attention_k_table(const TensorPtr& table) { return input("Page_table_K", table); }
  SdpaAttributes& set_paged_attention_v_table(const TensorPtr& table) { return input("Page_table_V", table); }
  SdpaAttributes& set_paged_attention_max_seq_len_kv(int size) { return set("paged_attention_max_seq_len_kv", size); }
  bool get_generate_stats() const { return get_or("generate_stats", false); }

  // These choose among NVIDIA's kernels, and change nothing here.
  SdpaAttributes& set_implementation(AttentionImplementation value) { return set("implementation", value); }
  SdpaAttributes& set_unfuse_fma(bool value) { return set("unfuse_fma", value); }
  SdpaAttributes& _set_mma_core_mode(DataType /*type*/) { return *this; }  // NOLINT(readability-identifier-naming)
};

template <class Self>
class AttentionBackwardAttributesOf : public AttentionAttributesOf<Self> {
 public:
  ScoreModifier score_mod_bprop;

  /// The derivative of the score modifier: nothing is differentiated automatically.
  Self& set_score_mod_bprop(ScoreModifier modifier) {
    score_mod_bprop = std::move(modifier);
    return this->self();
  }
  using AttentionAttributesOf<Self>::set_dropout;
  Self& set_dropout(const TensorPtr& mask, const TensorPtr& scale, const TensorPtr& scale_inv) {
    this->input("Dropout_scale_inv", scale_inv);
    return set_dropout(mask, scale);
  }
  Self& set_dbias(const TensorPtr& dbias) { return this->output("dBias", dbias); }
  Self& set_dsink_token(const TensorPtr& dsink) { return this->output("DSINK_TOKEN", dsink); }
  Self& set_deterministic_algorithm(bool value) { return this->set("deterministic_algorithm", value); }
  /// Bounds on the token counts of ragged tensors.
  Self& set_max_total_seq_len_q(int64_t count) { return this->set("max_total_seq_len_q", count); }
  Self& set_max_total_seq_len_kv(int64_t count) { return this->set("max_total_seq_len_kv", count); }
};

class SdpaBackwardAttributes : public AttentionBackwardAttributesOf<SdpaBackwardAttributes> {
 public:
  OPGRAPH_INPUTS(Q, K, V, O, dO, Stats, Attn_scale, Bias, SEQ_LEN_Q, SEQ_LEN_KV, CU_SEQ_LEN_Q, CU_SEQ_LEN_KV,
                 Block_mask, Seed, Offset, Dropout_mask, Dropout_scale, Dropout_scale_inv, SINK_TOKEN)
  OPGRAPH_OUTPUTS(dQ, dK, dV, dBias, RNG_DUMP, DSINK_TOKEN)
};

/// Of FP8 and MXFP8.
class SdpaFp8BackwardAttributes : public AttentionBackwardAttributesOf<SdpaFp8BackwardAttributes> {
 public:
  OPGRAPH_INPUTS(Q, K, V, O, dO, Stats, Attn_scale, Bias, SEQ_LEN_Q, SEQ_LEN_KV, CU_SEQ_LEN_Q, CU_SEQ_LEN_KV,
                 Block_mask, Seed, Offset, Dropout_mask, Dropout_scale, Dropout_scale_inv, SINK_TOKEN, Descale_Q,
                 Descale_K, Descale_V, Descale_O, Descale_dO, Descale_S, Descale_dP, Scale_S, Scale_dQ, Scale_dK,
                 Scale_dV, Scale_dP, Q_T, K_T, dO_T, dO_f16, Descale_Q_T, Descale_K_T, Descale_dO_T)
  OPGRAPH_OUTPUTS(dQ, dK, dV, dBias, RNG_DUMP, DSINK_TOKEN, Amax_dQ, Amax_dK, Amax_dV, Amax_dP)
};

class DiagonalBandMaskAttributes : public AttributesOf<DiagonalBandMaskAttributes> {
 public:
  OPGRAPH_INPUTS(X, B, SEQ_LEN_Q, SEQ_LEN_KV, LeftBound, ShiftRightBound)
  OPGRAPH_OUTPUTS(Y)
  DiagonalBandMaskAttributes& set_comparison_mode(PointwiseMode mode) { return set("comparison_mode", mode); }
  PointwiseMode get_comparison_mode() const { return get_or("comparison_mode", PointwiseMode::CMP_GT); }
};

/// No operation takes these: attention reads paged K and V itself.
class PagedCacheLoadAttributes : public AttributesOf<PagedCacheLoadAttributes> {
 public:
  OPGRAPH_INPUTS(container, seqLen, pageTable)
  OPGRAPH_OUTPUTS(yOut)
};

template <class Self>
class RopeAttributesOf : public AttributesOf<Self> {
 public:
  /// How many of the last features are rotated; by default all.
  Self& set_rope_dim(int64_t size) { return this->set("rope_dim", size); }
  Self& set_output_scale(float scale) { return this->set("output_scale", scale); }
};

class RopeAttributes : public RopeAttributesOf<RopeAttributes> {
 public:
  OPGRAPH_INPUTS(INPUT, FREQS)
  OPGRAPH_OUTPUTS(OUTPUT)
};

class RopeBackwardAttributes : public RopeAttributesOf<RopeBackwardAttributes> {
 public:
  OPGRAPH_INPUTS(DY, FREQS)
  OPGRAPH_OUTPUTS(DX)
};

}  // namespace opgraph
