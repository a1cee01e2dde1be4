// The gradients of attention. They need its output and its statistics, but not its scores.
#include "sdpa/heads.h"

namespace samples {

TEST_CASE("Toy sdpa backward", "[graph][sdpa][flash][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Backward heads(graph, 2);
  const auto attributes = SdpaBackwardAttributes().set_attn_scale(kScale).set_causal_mask(true);
  const auto [dq, dk, dv] = graph.sdpa_backward(heads.q, heads.k, heads.v, heads.o, heads.d_o, heads.stats, attributes);
  set_output_like(dq, *heads.q);
  set_output_like(dk, *heads.k);
  set_output_like(dv, *heads.v);

  const reference::Softmax forward = reference::softmax(heads.scores() + reference::causal_mask(kLength));
  const Data data = build_and_run(graph, heads.inputs_after(forward));
  const Array d_scores = heads.d_scores(forward.probabilities);
  CHECK(relative_error(data[dq], heads.d_q(d_scores)) < kHalfError);
  CHECK(relative_error(data[dk], heads.d_k(d_scores)) < kHalfError);
  CHECK(relative_error(data[dv], heads.d_v(forward.probabilities)) < kHalfError);
}

TEST_CASE("Toy sdpa backward with sink", "[graph][sdpa][flash][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Backward heads(graph);
  const auto sink = graph.tensor(row_major("sink", {1, 4, 1, 1}, DataType::FLOAT));
  const auto d_sink = graph.tensor_like(sink, "d_sink");
  const auto attributes = SdpaBackwardAttributes().set_attn_scale(kScale).set_sink_token(sink).set_dsink_token(d_sink);
  const auto gradients = graph.sdpa_backward(heads.q, heads.k, heads.v, heads.o, heads.d_o, heads.stats, attributes);
  heads.set_outputs(gradients);

  const Array logits({1, 4, 1, 1}, {1, 2, 3, 4});
  const reference::Softmax forward = reference::softmax(heads.scores(), logits);
  const Data data = build_and_run(graph, heads.inputs_after(forward, {{sink, logits}}));
  const Array d_scores = heads.d_scores(forward.probabilities);
  CHECK(relative_error(data[gradients[0]], heads.d_q(d_scores)) < kHalfError);
  // The gradients of all the logits of a softmax add up to 0.
  CHECK(relative_error(data[d_sink], 0 - sum_to(d_scores, logits.dims())) < kHalfError);
}

// Nothing is differentiated automatically: a score modifier comes with its own backward function.
TEST_CASE("Toy sdpa backward with flexible graph", "[graph][sdpa][flash][flex_attention][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Backward heads(graph);
  const auto cap = graph.tensor(2.0F);
  score_modifiers::Softcap softcap;
  const auto attributes =
      SdpaBackwardAttributes()
          .set_attn_scale(kScale)
          .set_score_mod([&](const auto& inner, const auto& score) { return softcap.forward(inner, score, cap); })
          .set_score_mod_bprop(
              [&](const auto& inner, const auto& d_score) { return softcap.backward(inner, d_score, cap); });
  const auto gradients = graph.sdpa_backward(heads.q, heads.k, heads.v, heads.o, heads.d_o, heads.stats, attributes);
  heads.set_outputs(gradients);

  const Array tanh = reference::tanh(heads.scores() / 2);
  const reference::Softmax forward = reference::softmax(2 * tanh);
  const Data data = build_and_run(graph, heads.inputs_after(forward));
  const Array d_scores = heads.d_scores(forward.probabilities) * (1 - tanh * tanh);
  CHECK(relative_error(data[gradients[0]], heads.d_q(d_scores)) < kHalfError);
  CHECK(relative_error(data[gradients[1]], heads.d_k(d_scores)) < kHalfError);
}

}  // namespace samples
