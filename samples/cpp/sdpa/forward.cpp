// Scaled dot-product attention, and its options.
#include "sdpa/heads.h"

namespace samples {

TEST_CASE("Toy sdpa forward", "[graph][sdpa][flash][forward]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const Heads heads(graph, 2);  // two query heads share each head of K and V
  const auto q_lengths = graph.tensor(row_major("q_lengths", {2, 1, 1, 1}, DataType::INT32));
  const auto kv_lengths = graph.tensor_like(q_lengths, "kv_lengths");
  const auto attributes = SdpaAttributes()
                              .set_attn_scale(kScale)
                              .set_causal_mask(true)
                              .set_generate_stats(true)
                              .set_padding_mask(true)
                              .set_seq_len_q(q_lengths)
                              .set_seq_len_kv(kv_lengths);
  const auto [o, stats] = graph.sdpa(heads.q, heads.k, heads.v, attributes);
  set_output_like(o, *heads.q);
  stats->set_output(true).set_data_type(DataType::FLOAT);

  const Array lengths({2, 1, 1, 1}, {kLength, 20});
  const Data data = build_and_run(graph, heads.inputs({{q_lengths, kLength}, {kv_lengths, lengths}}));
  const auto is_visible = [&](int64_t batch, int64_t query, int64_t key) {
    return key <= query && static_cast<double>(key) < lengths(batch, 0, 0, 0);
  };
  const reference::Softmax expected = reference::softmax(heads.scores() + reference::mask(kScoreDims, is_visible));
  CHECK(relative_error(data[o], heads.output(expected.probabilities)) < kBfloat16Error);
  CHECK(relative_error(data[stats], expected.log_sum_exp) < kHalfError);
}

TEST_CASE("Toy sdpa forward with dropout", "[graph][sdpa][flash][forward]") {
  Graph graph = make_graph(DataType::HALF);
  const Heads heads(graph);
  const auto seed = graph.tensor(row_major("seed", {1, 1, 1, 1}, DataType::INT64));
  const auto offset = graph.tensor_like(seed, "offset");
  const auto kept = graph.tensor(row_major("kept", kScoreDims, DataType::FLOAT));  // an output: the mask that was drawn
  const auto attributes = SdpaAttributes().set_attn_scale(kScale).set_dropout(0.25F, seed, offset).set_rng_dump(kept);
  const auto o = graph.sdpa(heads.q, heads.k, heads.v, attributes)[0];
  set_output_like(o, *heads.q);

  const Data data = build_and_run(graph, heads.inputs({{seed, 1234}, {offset, 0}}));
  const Array probabilities = reference::softmax(heads.scores()).probabilities;
  CHECK(relative_error(data[o], heads.output(probabilities * data[kept] / 0.75)) < kHalfError);
  CHECK(relative_error(mean_to(data[kept], {1}), 0.75) < 0.02);
}

// A sink is one more logit in each row, with no value: it lets a head attend to nothing.
TEST_CASE("Toy sdpa forward with sink", "[graph][sdpa][flash][forward]") {
  Graph graph = make_graph(DataType::HALF);
  const Heads heads(graph);
  const auto sink = graph.tensor(row_major("sink", {1, 4, 1, 1}, DataType::FLOAT));
  const auto attributes =
      SdpaAttributes().set_attn_scale(kScale).set_causal_mask(true).set_sliding_window_length(8).set_sink_token(sink);
  const auto o = graph.sdpa(heads.q, heads.k, heads.v, attributes)[0];
  set_output_like(o, *heads.q);

  const Data data = build_and_run(graph, heads.inputs());
  const auto is_visible = [](int64_t, int64_t query, int64_t key) { return query - 8 < key && key <= query; };
  const Array scores = heads.scores() + reference::mask(kScoreDims, is_visible);
  CHECK(relative_error(data[o], heads.output(reference::softmax(scores, data[sink]).probabilities)) < kHalfError);
}

TEST_CASE("Toy sdpa forward with max and sum exp", "[graph][sdpa][flash][forward]") {
  Graph graph = make_graph(DataType::HALF);
  const Heads heads(graph);
  const auto max = graph.tensor(row_major("max", kQueryStatsDims, DataType::FLOAT));
  const auto sum_exp = graph.tensor_like(max, "sum_exp");
  const auto attributes = SdpaAttributes().set_attn_scale(kScale).set_logit_max(max).set_score_sum_exp(sum_exp);
  set_output_like(graph.sdpa(heads.q, heads.k, heads.v, attributes)[0], *heads.q);

  const Data data = build_and_run(graph, heads.inputs());
  const Array scores = heads.scores();
  const Array largest = max_to(scores, kQueryStatsDims);
  CHECK(relative_error(data[max], largest) < kHalfError);
  CHECK(relative_error(data[sum_exp], sum_to(reference::exp(scores - largest), kQueryStatsDims)) < kHalfError);
}

// A score modifier describes, in pointwise operations, what happens to the scores before the softmax.
TEST_CASE("Toy sdpa forward with flexible graph", "[graph][sdpa][flash][flex_attention][forward]") {
  Graph graph = make_graph(DataType::HALF);
  const Heads heads(graph);
  const auto bias = graph.tensor(row_major("bias", {1, 4, kLength, kLength}));
  const auto cap_and_bias = [&](const std::shared_ptr<Graph>& inner, const TensorPtr& score) {
    const auto capped = score_modifiers::Softcap().forward(inner, score, inner->tensor(2.0F));
    return inner->pointwise(capped, bias, mode(PointwiseMode::ADD));
  };
  const auto attributes = SdpaAttributes().set_attn_scale(kScale).set_score_mod(cap_and_bias);
  const auto o = graph.sdpa(heads.q, heads.k, heads.v, attributes)[0];
  set_output_like(o, *heads.q);

  const Data data = build_and_run(graph, heads.inputs());
  const Array scores = 2 * reference::tanh(heads.scores() / 2) + data[bias];
  CHECK(relative_error(data[o], heads.output(reference::softmax(scores).probabilities)) < kHalfError);
}

}  // namespace samples
