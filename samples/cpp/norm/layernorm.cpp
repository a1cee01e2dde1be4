// Layer norm, and adaptive layer norm, which has a scale and a bias for each entry of the batch.
#include "norm/rows.h"

namespace samples {

TEST_CASE("LayerNorm Training", "[layernorm][graph]") {
  const int64_t rows = 24;
  const int64_t features = 128;

  Graph graph;
  graph.set_io_data_type(DataType::FLOAT).set_compute_data_type(DataType::FLOAT);
  const auto x = graph.tensor(Tensor().set_name("x").set_dim({rows, features}).set_stride({features, 1}));
  const auto scale = graph.tensor(Tensor().set_name("scale").set_dim({1, features}).set_stride({features, 1}));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto attributes =
      LayernormAttributes().set_forward_phase(NormFwdPhase::TRAINING).set_epsilon(graph.tensor(1e-5F));
  const auto [y, mean, inv_variance] = graph.layernorm(x, scale, bias, attributes);
  for (const TensorPtr& result : {y, mean, inv_variance}) result->set_output(true);

  const Handle handle;
  REQUIRE_OK(graph.build(handle, {HeurMode::A}));
  const Data data(graph, handle);
  REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));

  const reference::Norm norm = reference::norm(data[x], {rows, 1}, 1e-5);
  CHECK(relative_error(data[y], norm.x_hat * data[scale] + data[bias]) < kFloatError);
  CHECK(relative_error(data[mean], norm.mean) < kFloatError);
  CHECK(relative_error(data[inv_variance], norm.inv_variance) < kFloatError);
}

TEST_CASE("LayerNorm Inference", "[layernorm][graph]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto x = graph.tensor(row_major("x", kRowDims));
  const auto scale = graph.tensor(row_major("scale", kFeatureDims, DataType::FLOAT));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto [y, mean, inv_variance] =
      graph.layernorm(x, scale, bias, in_phase<LayernormAttributes>(NormFwdPhase::INFERENCE));
  y->set_output(true);
  CHECK((mean == nullptr && inv_variance == nullptr));

  const Data data = build_and_run(graph);
  const Array x_hat = reference::norm(data[x], kRowStatsDims, kEpsilon).x_hat;
  CHECK(relative_error(data[y], x_hat * data[scale] + data[bias]) < kBfloat16Error);
}

TEST_CASE("LayerNorm Backward", "[layernorm][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const Saved saved(graph, row_major("x", kRowDims), kRowStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto scale = graph.tensor(row_major("scale", kFeatureDims, DataType::FLOAT));
  const auto attributes = LayernormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance);
  const auto [dx, dscale, dbias] = graph.layernorm_backward(dy, saved.x, scale, attributes);
  set_output_like(dx, *saved.x);
  set_output_like(dscale, *scale);
  set_output_like(dbias, *scale);

  const Data data = build_and_run(graph, saved.inputs());
  CHECK(relative_error(data[dx], saved.norm.backward(data[dy] * data[scale])) < kHalfError);
  CHECK(relative_error(data[dscale], sum_to(data[dy] * saved.norm.x_hat, kFeatureDims)) < kFloatError);
  CHECK(relative_error(data[dbias], sum_to(data[dy], kFeatureDims)) < kFloatError);
}

namespace {

void adaptive_norm_of_many_shapes(NormFwdPhase phase) {
  const auto kernel_cache = std::make_shared<KernelCache>();
  for (const int64_t length : {8, 20}) {
    Graph graph = make_graph(DataType::HALF);
    graph.set_dynamic_shape_enabled(true).set_kernel_cache(kernel_cache);
    const auto x = graph.tensor(row_major("x", {2, length, 128}));
    const auto scale = graph.tensor(row_major("scale", {2, 1, 128}));
    const auto bias = graph.tensor_like(scale, "bias");
    const auto [y, mean, inv_variance] = graph.adalayernorm(x, scale, bias, in_phase<AdaLayernormAttributes>(phase));
    y->set_output(true);
    if (phase == NormFwdPhase::TRAINING) inv_variance->set_output(true).set_data_type(DataType::FLOAT);

    const Data data = build_and_run(graph);
    const reference::Norm norm = reference::norm(data[x], {2, length, 1}, kEpsilon);
    CHECK(relative_error(data[y], norm.x_hat * data[scale] + data[bias]) < kHalfError);
    if (phase == NormFwdPhase::TRAINING) CHECK(relative_error(data[inv_variance], norm.inv_variance) < kFloatError);
  }
}

}  // namespace

TEST_CASE("AdaLayerNorm training dynamic shape", "[adalayernorm][graph][dynamic_shape]") {
  adaptive_norm_of_many_shapes(NormFwdPhase::TRAINING);
}

TEST_CASE("AdaLayerNorm inference dynamic shape", "[adalayernorm][graph][dynamic_shape]") {
  adaptive_norm_of_many_shapes(NormFwdPhase::INFERENCE);
}

TEST_CASE("AdaLayerNorm Backward", "[adalayernorm][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const Saved saved(graph, row_major("x", kRowDims), kRowStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto scale = graph.tensor(row_major("scale", {2, 1, 128}));
  const auto attributes =
      AdaLayernormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance);
  const auto [dx, dscale, dbias] = graph.adalayernorm_backward(dy, saved.x, scale, attributes);
  for (const TensorPtr& result : {dx, dscale, dbias}) result->set_output(true);

  const Data data = build_and_run(graph, saved.inputs());
  CHECK(relative_error(data[dx], saved.norm.backward(data[dy] * data[scale])) < kFloatError);
  CHECK(relative_error(data[dscale], sum_to(data[dy] * saved.norm.x_hat, {2, 1, 128})) < kFloatError);
  CHECK(relative_error(data[dbias], sum_to(data[dy], {2, 1, 128})) < kFloatError);
}

}  // namespace samples
