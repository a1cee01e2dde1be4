// Attention in FP8. A descale turns stored values into real ones, and a scale does the reverse.
#include "sdpa/heads.h"

namespace samples {

namespace {

/// Makes scalars in device memory, and keeps their values.
struct Scales {
  Graph& graph;
  Inputs inputs = {};

  TensorPtr operator()(double value) {
    return inputs.emplace_back(graph.tensor(row_major("scale", {1, 1, 1, 1}, DataType::FLOAT)), value).first;
  }
};

void set_amax_output(const TensorPtr& amax) { set_output_like(amax, row_major("", {1, 1, 1, 1}, DataType::FLOAT)); }

void fp8_forward(DataType o_type) {
  Graph graph = make_graph(DataType::FP8_E4M3);
  const Heads heads(graph);
  Scales scale{graph};
  const auto one = scale(1);
  const auto descale_v = scale(0.5);
  const auto descale_s = scale(1.0 / 256);
  const auto scale_s = scale(256);
  const auto scale_o = scale(8);
  const auto [o, stats, amax_s, amax_o] =
      graph.sdpa_fp8(heads.q, heads.k, heads.v, one, one, descale_v, descale_s, scale_s, scale_o,
                     SdpaAttributes().set_attn_scale(kScale).set_causal_mask(true));
  set_output_like(o, row_major("O", kQueryDims, o_type));
  set_amax_output(amax_s);
  set_amax_output(amax_o);

  const Data data = build_and_run(graph, heads.inputs(scale.inputs));
  const Array probabilities = reference::softmax(heads.scores() + reference::causal_mask(kLength)).probabilities;
  const Array real_o = heads.output(probabilities) * 0.5;
  CHECK(relative_error(data[o], real_o * 8) < kFp8Error);
  CHECK(relative_error(data[amax_s], amax(probabilities)) < kFp8Error);
  CHECK(relative_error(data[amax_o], amax(real_o)) < kFp8Error);
}

void fp8_backward(int64_t kv_head_count) {
  Graph graph = make_graph(DataType::FP8_E4M3);
  const Backward heads(graph, kv_head_count);
  Scales scale{graph};
  const auto one = scale(1);
  const auto descale_s = scale(1.0 / 256);
  const auto scale_s = scale(256);
  const auto descale_dp = scale(1.0 / 512);
  const auto scale_dp = scale(512);
  const auto scale_gradient = scale(16);
  const auto results =
      graph.sdpa_fp8_backward(heads.q, heads.k, heads.v, heads.o, heads.d_o, heads.stats, one, one, one, one, one,
                              descale_s, descale_dp, scale_s, scale_gradient, scale_gradient, scale_gradient, scale_dp,
                              SdpaFp8BackwardAttributes().set_attn_scale(kScale).set_causal_mask(true));
  heads.set_outputs(results);
  const auto [dq, dk, dv, amax_dq, amax_dk, amax_dv, amax_dp] = results;
  for (const TensorPtr& result : {amax_dq, amax_dk, amax_dv, amax_dp}) set_amax_output(result);

  const reference::Softmax forward = reference::softmax(heads.scores() + reference::causal_mask(kLength));
  const Data data = build_and_run(graph, heads.inputs_after(forward, scale.inputs));
  const Array d_scores = heads.d_scores(forward.probabilities);
  CHECK(relative_error(data[dq], heads.d_q(d_scores) * 16) < kFp8Error);
  CHECK(relative_error(data[dk], heads.d_k(d_scores) * 16) < kFp8Error);
  CHECK(relative_error(data[dv], heads.d_v(forward.probabilities) * 16) < kFp8Error);
  CHECK(relative_error(data[amax_dv], amax(heads.d_v(forward.probabilities))) < kFp8Error);
  CHECK(relative_error(data[amax_dp], amax(d_scores * kScale)) < kFp8Error);
}

}  // namespace

TEST_CASE("sdpa_fp8_fprop", "[graph][sdpa][fp8][forward]") { fp8_forward(DataType::FP8_E4M3); }

TEST_CASE("sdpa_fp8_fprop_current_scaling", "[graph][sdpa][fp8][forward]") { fp8_forward(DataType::BFLOAT16); }

TEST_CASE("sdpa_fp8_bprop", "[graph][sdpa][fp8][backward]") { fp8_backward(4); }
TEST_CASE("sdpa_fp8_gqa_bprop", "[graph][sdpa][fp8][backward]") { fp8_backward(2); }

}  // namespace samples
