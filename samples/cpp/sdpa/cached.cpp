// Building a graph takes far longer than describing it, so a program keeps built graphs by their keys.
#include <memory>
#include <unordered_map>

#include "utils/sample.h"

namespace samples {

namespace {

// With uids, a variant pack fits any graph of the same description.
enum CachedUid : int8_t { kQuery = 1, kKey, kValue, kOutput };

std::shared_ptr<Graph> describe_attention(int64_t b, int64_t h, int64_t s, int64_t d) {
  auto graph = std::make_shared<Graph>();
  graph->set_io_data_type(DataType::BFLOAT16)
      .set_intermediate_data_type(DataType::FLOAT)
      .set_compute_data_type(DataType::FLOAT);

  const Dims dims = {b, h, s, d};
  const Dims strides = {s * h * d, d, h * d, 1};  // in memory, the heads of a token lie together
  const auto q = graph->tensor(Tensor().set_name("Q").set_uid(kQuery).set_dim(dims).set_stride(strides));
  const auto k = graph->tensor(Tensor().set_name("K").set_uid(kKey).set_dim(dims).set_stride(strides));
  const auto v = graph->tensor(Tensor().set_name("V").set_uid(kValue).set_dim(dims).set_stride(strides));
  const auto [o, stats] = graph->sdpa(q, k, v, SdpaAttributes().set_attn_scale(0.125F).set_causal_mask(true));
  o->set_output(true).set_uid(kOutput).set_dim(dims).set_stride(strides);
  return graph;
}

}  // namespace

TEST_CASE("Cached sdpa", "[graph][sdpa][flash]") {
  const Handle handle;
  std::unordered_map<size_t, std::shared_ptr<Graph>> cache;

  for (const int64_t length : {32, 64, 32, 64}) {
    const std::shared_ptr<Graph> described = describe_attention(2, 2, length, 64);
    const auto [entry, is_new] = cache.try_emplace(described->key(), described);
    Graph& graph = *entry->second;
    if (is_new) REQUIRE_OK(graph.build(handle, {HeurMode::A}));

    const Data data(graph, handle);
    REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));

    const Array scores = reference::matmul(data[kQuery], reference::transposed(data[kKey])) * 0.125;
    const Array probabilities = reference::softmax(scores + reference::causal_mask(length)).probabilities;
    CHECK(relative_error(data[kOutput], reference::matmul(probabilities, data[kValue])) < kBfloat16Error);
  }
  CHECK(cache.size() == 2);
}

}  // namespace samples
