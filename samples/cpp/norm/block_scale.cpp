// A norm whose result is quantized in blocks, ready for a block-scaled matrix product.
#include "norm/rows.h"

namespace samples {

namespace {

Tensors<2> quantized_output(Graph& graph, const TensorPtr& x, const BlockScaleQuantizeAttributes& blocks,
                            DataType type = DataType::FP8_E4M3, DataType scale_type = DataType::FP8_E8M0) {
  const auto [y, scale] = graph.block_scale_quantize(x, blocks);
  y->set_output(true).set_data_type(type);
  scale->set_output(true).set_data_type(scale_type);
  return {y, scale};
}

}  // namespace

TEST_CASE("LayerNorm Inference MXFP8", "[layernorm][graph][block_scale]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto normalized = graph.layernorm(x, scale, bias, in_phase<LayernormAttributes>(NormFwdPhase::INFERENCE))[0];
  const auto [y, y_scale] = quantized_output(graph, normalized, BlockScaleQuantizeAttributes().set_block_size(32));

  const Data data = build_and_run(graph);
  const Array expected = reference::norm(data[x], kRowStatsDims, kEpsilon).x_hat * data[scale] + data[bias];
  CHECK(relative_error(data[y] * data[y_scale], expected) < kFp8Error);
}

// Training needs blocks along the rows for the forward product, and along the columns for the backward one.
TEST_CASE("RmsNorm Training MXFP8", "[rmsnorm][graph][block_scale]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto x = graph.tensor(row_major("x", {1, 64, 128}));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto normalized = graph.rmsnorm(x, scale, in_phase<RmsnormAttributes>(NormFwdPhase::TRAINING))[0];
  auto blocks = BlockScaleQuantizeAttributes().set_block_size(32);
  const auto [by_row, row_scale] = quantized_output(graph, normalized, blocks.set_axis(2));
  const auto [by_col, col_scale] = quantized_output(graph, normalized, blocks.set_axis(1).set_transpose(true));

  const Data data = build_and_run(graph);
  const Array expected = reference::rms_norm(data[x], {1, 64, 1}, kEpsilon).x_hat * data[scale];
  CHECK(relative_error(data[by_row] * data[row_scale], expected) < kFp8Error);
  CHECK(relative_error(data[by_col] * data[col_scale], expected) < kFp8Error);
}

TEST_CASE("RmsNorm Inference NVFP4", "[rmsnorm][graph][block_scale]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto normalized = graph.rmsnorm(x, scale, in_phase<RmsnormAttributes>(NormFwdPhase::INFERENCE))[0];
  const auto [y, y_scale] = quantized_output(graph, normalized, BlockScaleQuantizeAttributes().set_block_size(16),
                                             DataType::FP4_E2M1, DataType::FP8_E4M3);

  const Data data = build_and_run(graph);
  const Array expected = reference::rms_norm(data[x], kRowStatsDims, kEpsilon).x_hat * data[scale];
  CHECK(relative_error(data[y] * data[y_scale], expected) < 0.2);  // FP4 has nothing between 4 and 6
}

}  // namespace samples
