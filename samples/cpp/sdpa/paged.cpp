// Attention over a paged cache: K and V are pools of pages, and a table lists the pages of each sequence.
#include "utils/sample.h"

namespace samples {

namespace {

void attend_to_pages(int64_t query_count) {
  constexpr int64_t kPageSize = 16;
  const Array pages({2, 1, 3, 1}, {5, 0, 3, 1, 4, 2});
  const Array lengths({2, 1, 1, 1}, {48, 21});

  Graph graph = make_graph(DataType::HALF);
  const auto q = graph.tensor(row_major("Q", {2, 4, query_count, 64}));
  const auto k_pool = graph.tensor(row_major("K_pool", {6, 2, kPageSize, 64}));
  const auto v_pool = graph.tensor_like(k_pool, "V_pool");
  const auto table = graph.tensor(row_major("page_table", pages.dims(), DataType::INT32));
  const auto q_lengths = graph.tensor(row_major("q_lengths", lengths.dims(), DataType::INT32));
  const auto kv_lengths = graph.tensor_like(q_lengths, "kv_lengths");
  const auto attributes = SdpaAttributes()
                              .set_attn_scale(0.5F)
                              .set_paged_attention_k_table(table)
                              .set_paged_attention_v_table(table)
                              .set_padding_mask(true)
                              .set_seq_len_q(q_lengths)
                              .set_seq_len_kv(kv_lengths);
  const auto o = graph.sdpa(q, k_pool, v_pool, attributes)[0];
  set_output_like(o, *q);

  const Data data =
      build_and_run(graph, {{table, pages}, {q_lengths, static_cast<double>(query_count)}, {kv_lengths, lengths}});
  const auto in_order = [&](const Array& pool) {
    return Array::tabulate({2, 2, 48, 64}, [&](int64_t batch, int64_t head, int64_t key, int64_t col) {
      return pool(static_cast<int64_t>(pages(batch, 0, key / kPageSize, 0)), head, key % kPageSize, col);
    });
  };
  const Array padding = reference::mask({2, 1, 1, 48}, [&](int64_t batch, int64_t /*query*/, int64_t key) {
    return static_cast<double>(key) < lengths(batch, 0, 0, 0);
  });
  const Array scores = reference::matmul(data[q], reference::transposed(in_order(data[k_pool]))) * 0.5 + padding;
  CHECK(relative_error(data[o], reference::matmul(reference::softmax(scores).probabilities, in_order(data[v_pool]))) <
        kHalfError);
}

}  // namespace

TEST_CASE("Toy sdpa forward with paged caches", "[graph][sdpa][flash][paged][forward]") { attend_to_pages(16); }

TEST_CASE("Toy sdpa forward paged caches decode and prefill", "[graph][sdpa][flash][paged][forward]") {
  attend_to_pages(1);
  attend_to_pages(20);
}

}  // namespace samples
