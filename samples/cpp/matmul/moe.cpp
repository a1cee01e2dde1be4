// Mixture of experts: the tokens are sorted by expert, and each group of them meets its own weights.
#include "utils/sample.h"

namespace samples {

namespace {

/// Three experts, the second of which gets no token.
const Array kFirstTokens({3, 1, 1}, {0, 20, 20});

/// [experts, tokens, 1]: 1 where the token goes to the expert.
Array routing() {
  return Array::tabulate(
      {3, 48, 1}, [](int64_t, int64_t expert, int64_t token, int64_t) { return expert == (token < 20 ? 0 : 2); });
}

}  // namespace

TEST_CASE("WoQ MoeGroupedMatmul", "[MoeGroupedMatmul][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto tokens = graph.tensor(row_major("tokens", {1, 48, 64}));
  const auto weights = graph.tensor(column_major("weights", {3, 64, 32}, DataType::INT4));
  const auto scales = graph.tensor(column_major("scales", {3, 2, 32}));
  const auto first_tokens = graph.tensor(row_major("first_tokens", {3, 1, 1}, DataType::INT32));
  const auto experts = graph.block_scale_dequantize(
      weights, scales, BlockScaleDequantizeAttributes().set_block_size({32, 1}).set_is_negative_scale(true));
  experts->set_data_type(DataType::HALF);
  const auto y = graph.moe_grouped_matmul(tokens, experts, first_tokens, nullptr, nullptr, {});
  y->set_output(true);

  const Data data = build_and_run(graph, {{first_tokens, kFirstTokens}});
  const Array by_expert = reference::matmul(data[tokens] * routing(), data[weights] * data[scales]);
  CHECK(relative_error(data[y], sum_to(by_expert, {1, 48, 32})) < kHalfError);
}

TEST_CASE("BF16 MoeGroupedMatmulBwd", "[MoeGroupedMatmulBwd][graph]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto dy = graph.tensor(row_major("dy", {1, 48, 32}));
  const auto tokens = graph.tensor(row_major("tokens", {1, 48, 64}));
  const auto first_tokens = graph.tensor(row_major("first_tokens", {3, 1, 1}, DataType::INT32));
  const auto dweights = graph.moe_grouped_matmul_bwd(dy, tokens, first_tokens, {});
  dweights->set_output(true);

  const Data data = build_and_run(graph, {{first_tokens, kFirstTokens}});
  const Array expected = reference::matmul(reference::transposed(data[tokens] * routing()), data[dy]);
  CHECK(relative_error(data[dweights], expected) < kBfloat16Error);
}

}  // namespace samples
