// A layer norm whose stored scale is the true one less 1, so that weight decay pulls towards the identity.
#include "norm/rows.h"

namespace samples {

namespace {

TensorPtr plus_one(Graph& graph, const TensorPtr& gamma) {
  return graph.pointwise(gamma, graph.tensor(1.0F), mode(PointwiseMode::ADD));
}

void zero_centered_norm(NormFwdPhase phase) {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto gamma = graph.tensor(row_major("gamma", kFeatureDims));
  const auto bias = graph.tensor_like(gamma, "bias");
  const auto [y, mean, inv_variance] =
      graph.layernorm(x, plus_one(graph, gamma), bias, in_phase<LayernormAttributes>(phase));
  y->set_output(true);
  if (phase == NormFwdPhase::TRAINING) mean->set_output(true).set_data_type(DataType::FLOAT);

  const Data data = build_and_run(graph);
  const reference::Norm norm = reference::norm(data[x], kRowStatsDims, kEpsilon);
  CHECK(relative_error(data[y], norm.x_hat * (data[gamma] + 1) + data[bias]) < kHalfError);
  if (phase == NormFwdPhase::TRAINING) CHECK(relative_error(data[mean], norm.mean) < kFloatError);
}

}  // namespace

TEST_CASE("LayerNorm Zero Centered Gamma Training", "[layernorm][graph][zero_centered_gamma]") {
  zero_centered_norm(NormFwdPhase::TRAINING);
}

TEST_CASE("LayerNorm Zero Centered Gamma Inference", "[layernorm][graph][zero_centered_gamma]") {
  zero_centered_norm(NormFwdPhase::INFERENCE);
}

TEST_CASE("LayerNorm Zero Centered Gamma Backward", "[layernorm][graph][zero_centered_gamma]") {
  Graph graph = make_graph(DataType::HALF);
  const Saved saved(graph, row_major("x", kRowDims), kRowStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto gamma = graph.tensor(row_major("gamma", kFeatureDims));
  const auto [dx, dgamma, dbias] = graph.layernorm_backward(
      dy, saved.x, plus_one(graph, gamma),
      LayernormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance));
  set_output_like(dx, *saved.x);
  set_output_like(dgamma, *gamma);

  const Data data = build_and_run(graph, saved.inputs());
  CHECK(relative_error(data[dx], saved.norm.backward(data[dy] * (data[gamma] + 1))) < kHalfError);
  CHECK(relative_error(data[dgamma], sum_to(data[dy] * saved.norm.x_hat, kFeatureDims)) < kHalfError);
}

}  // namespace samples
