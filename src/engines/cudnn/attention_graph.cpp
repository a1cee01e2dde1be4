// The forward and backward graphs of attention, in the spelling that cuDNN recognises.
#include <optional>

#include "engines/cudnn/attention.h"
#include "engines/cudnn/attention_scores.h"

namespace opgraph::cudnn {
namespace {

constexpr auto kAdd = CUDNN_POINTWISE_ADD;
constexpr auto kSub = CUDNN_POINTWISE_SUB;
constexpr auto kMul = CUDNN_POINTWISE_MUL;
constexpr auto kExp = CUDNN_POINTWISE_EXP;

void add_forward(OperationGraph& graph, AttentionScores& parts, const ir::Graph& piece) {
  const ir::Node& node = piece.nodes.front();
  const Tensor q = parts.port("Q");
  const Tensor s = parts.mask_band(parts.scores(q, parts.port("K", true)));

  Tensor max = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, s, parts.row_tensor());
  const std::optional sink = node.has_input("SINK") ? std::optional(parts.port("SINK")) : std::nullopt;
  if (sink) max = parts.apply(CUDNN_POINTWISE_MAX, {max, *sink});
  const Tensor weights = parts.apply(kExp, {parts.apply(kSub, {s, max})});
  Tensor sum = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, weights, parts.row_tensor());
  if (sink) {
    const Tensor sink_logit = graph.pointwise(kSub, DataType::FLOAT, {*sink, max}, parts.row_tensor());
    sum = parts.apply(kAdd, {sum, parts.apply(kExp, {sink_logit})});
  }
  // The pattern includes the statistics even where nobody wants them.
  graph.pointwise(kAdd, DataType::FLOAT, {max, parts.apply(CUDNN_POINTWISE_LOG, {sum})},
                  node.has_output("STATS") ? parts.port("STATS") : parts.row_tensor());

  const auto dropout = node.get<double>("dropout_probability");
  Tensor p = parts.apply(CUDNN_POINTWISE_DIV, {weights, sum}, dropout > 0 ? DataType::FLOAT : parts.io_type());
  if (dropout > 0) {
    p = parts.apply(kMul, {p, parts.dropout_mask()});
    p = parts.apply(kMul, {p, parts.number(1 / (1 - dropout))}, parts.io_type());
  }
  const Tensor v = parts.port("V");
  parts.multiply(p, v, parts.port("O"));
}

/// DK or DV: the transposed `weights` times `rows`, summed over the query heads that share a head of the result.
void add_key_gradient(OperationGraph& graph, AttentionScores& parts, const Tensor& weights, const Tensor& rows,
                      const Tensor& result) {
  const Dims swap = {0, 1, 3, 2};
  const Tensor transposed = graph.reshape(
      weights, graph.intermediate(parts.io_type(), permuted(weights.dims, swap), permuted(weights.strides, swap)));
  if (result.dims[1] == rows.dims[1]) {
    parts.multiply(transposed, rows, result);
    return;
  }
  const Tensor by_head =
      graph.intermediate(parts.io_type(), {result.dims[0], rows.dims[1], result.dims[2], result.dims[3]});
  graph.reduce(CUDNN_REDUCE_TENSOR_ADD, parts.multiply(transposed, rows, by_head), result);
}

void add_backward(OperationGraph& graph, AttentionScores& parts, const ir::Graph& piece, bool has_atomic_sums) {
  const auto dropout = piece.nodes.front().get<double>("dropout_probability");
  const std::optional keep = dropout > 0 ? std::optional(parts.dropout_mask()) : std::nullopt;
  const std::optional keep_scale = dropout > 0 ? std::optional(parts.number(1 / (1 - dropout))) : std::nullopt;
  const auto times = [&](const Tensor& x, const std::optional<Tensor>& factor) {
    return factor ? parts.apply(kMul, {x, *factor}) : x;
  };
  const Tensor q = parts.port("Q");
  const Tensor transposed_k = parts.port("K", true);
  const Tensor d_o = parts.port("DO");

  const Tensor dot =
      graph.reduce(CUDNN_REDUCE_TENSOR_ADD, parts.apply(kMul, {d_o, parts.port("O")}), parts.row_tensor());
  const Tensor delta = graph.pointwise(kMul, DataType::FLOAT, {dot, parts.number(1 - dropout)},
                                       graph.scratch(DataType::FLOAT, dot.dims));
  const Tensor s = parts.scores(q, transposed_k);
  const Tensor p = parts.apply(kExp, {parts.mask_band(parts.apply(kSub, {s, parts.port("STATS")}))});
  add_key_gradient(graph, parts, times(times(p, keep), keep_scale), d_o, parts.port("DV"));

  const Tensor dp = parts.multiply(d_o, parts.port("V", true), parts.score_tensor());
  const Tensor ds =
      parts.score_gradient(times(parts.apply(kMul, {parts.apply(kSub, {times(dp, keep), delta}), p}), keep_scale));
  add_key_gradient(graph, parts, ds, q, parts.port("DK"));

  const Dims swap = {0, 1, 3, 2};
  const Tensor k = graph.reshape(transposed_k, graph.intermediate(parts.io_type(), permuted(transposed_k.dims, swap),
                                                                  permuted(transposed_k.strides, swap)));
  const Tensor dq = parts.port("DQ");
  const Tensor sums = parts.multiply(ds, k, has_atomic_sums ? graph.scratch(DataType::FLOAT, dq.dims) : dq);
  if (has_atomic_sums) graph.pointwise(CUDNN_POINTWISE_IDENTITY, DataType::FLOAT, {sums}, dq);
}

}  // namespace

OperationGraph attention_graph(const ir::Graph& piece, bool has_atomic_sums, bool is_scale_positive) {
  OperationGraph graph;
  AttentionScores parts(graph, piece, is_scale_positive);
  if (piece.nodes.front().is(ops::kAttention)) {
    add_forward(graph, parts, piece);
  } else {
    add_backward(graph, parts, piece, has_atomic_sums);
  }
  return graph;
}

}  // namespace opgraph::cudnn
