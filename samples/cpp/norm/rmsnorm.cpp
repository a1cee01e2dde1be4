// RMS norm: a layer norm that subtracts no mean.
#include "norm/rows.h"

namespace samples {

TEST_CASE("RmsNorm Training", "[rmsnorm][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto [y, inv_variance] = graph.rmsnorm(x, scale, in_phase<RmsnormAttributes>(NormFwdPhase::TRAINING));
  y->set_output(true);
  inv_variance->set_output(true);

  const Data data = build_and_run(graph);
  const reference::Norm norm = reference::rms_norm(data[x], kRowStatsDims, kEpsilon);
  CHECK(relative_error(data[y], norm.x_hat * data[scale]) < kFloatError);
  CHECK(relative_error(data[inv_variance], norm.inv_variance) < kFloatError);
}

TEST_CASE("RmsNorm Inference", "[rmsnorm][graph]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto y = graph.rmsnorm(x, scale, in_phase<RmsnormAttributes>(NormFwdPhase::INFERENCE).set_bias(bias))[0];
  y->set_output(true);

  const Data data = build_and_run(graph);
  const Array x_hat = reference::rms_norm(data[x], kRowStatsDims, kEpsilon).x_hat;
  CHECK(relative_error(data[y], x_hat * data[scale] + data[bias]) < kBfloat16Error);
}

TEST_CASE("RmsNorm Backward", "[rmsnorm][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const Saved saved(graph, row_major("x", kRowDims), kRowStatsDims, reference::rms_norm);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto scale = graph.tensor(row_major("scale", kFeatureDims));
  const auto [dx, dscale, dbias] =
      graph.rmsnorm_backward(dy, saved.x, scale, saved.inv_variance, RmsnormBackwardAttributes().has_dbias(false));
  set_output_like(dx, *saved.x);
  set_output_like(dscale, *scale);
  CHECK(dbias == nullptr);

  const Data data = build_and_run(graph, saved.inputs());
  CHECK(relative_error(data[dx], saved.norm.backward(data[dy] * data[scale])) < kFloatError);
  CHECK(relative_error(data[dscale], sum_to(data[dy] * saved.norm.x_hat, kFeatureDims)) < kFloatError);
}

}  // namespace samples
