// A norm with a clamped ReLU saves one bit for each element: BOOLEAN masks of a norm are packed.
#include "norm/rows.h"

namespace samples {

TEST_CASE("Forward Training LayerNorm and Bitmask Clamped ReLU", "[layernorm][graph][clamped_relu_bitmask]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto normalized = graph.layernorm(x, scale, bias, in_phase<LayernormAttributes>(NormFwdPhase::TRAINING))[0];
  const auto y = graph.pointwise(normalized, mode(PointwiseMode::RELU_FWD).set_relu_upper_clip(1));
  y->set_output(true);
  const auto is_above = graph.pointwise(y, graph.tensor(0.0F), mode(PointwiseMode::CMP_GT));
  const auto is_below = graph.pointwise(y, graph.tensor(1.0F), mode(PointwiseMode::CMP_LT));
  const auto mask = graph.pointwise(is_above, is_below, mode(PointwiseMode::LOGICAL_AND));
  mask->set_output(true).set_data_type(DataType::BOOLEAN).set_uid(100);

  const Data data = build_and_run(graph);
  const Array unclamped = reference::norm(data[x], kRowStatsDims, kEpsilon).x_hat * data[scale] + data[bias];
  CHECK(relative_error(data[y], reference::relu(unclamped) - reference::relu(unclamped - 1)) < kFloatError);
  CHECK(relative_error(data[mask], (data[y] > 0) * (1 > data[y])) == 0);
  CHECK(graph.arguments().back().byte_size == mask->get_volume() / 8);
}

TEST_CASE("Clamped DReLU using Bitmask and Backward LayerNorm", "[layernorm][graph][DRelu_bitmask_DLN]") {
  Graph graph = make_graph(DataType::FLOAT);
  const Saved saved(graph, row_major("x", kRowDims), kRowStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto mask = graph.tensor(row_major("mask", kRowDims, DataType::BOOLEAN));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto dx = graph.layernorm_backward(
      graph.pointwise(dy, mask, mode(PointwiseMode::MUL)), saved.x, scale,
      LayernormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance))[0];
  set_output_like(dx, *saved.x);

  const Data data = build_and_run(graph, saved.inputs());
  CHECK(relative_error(data[dx], saved.norm.backward(data[dy] * data[mask] * data[scale])) < kFloatError);
}

}  // namespace samples
