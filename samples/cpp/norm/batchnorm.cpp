// Batch norm: whole, fused with its neighbours, and split into parts that fuse with convolutions.
#include "norm/rows.h"

namespace samples {

namespace {

const Dims kBatchDims = {4, 16, 6, 6};
const Dims kStatsDims = {1, 16, 1, 1};
constexpr double kCount = 4 * 6 * 6;

}  // namespace

// From the sums of `genstats` to one scale and one bias that stand for the whole norm.
TEST_CASE("BN Finalize Graph", "[batchnorm][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(channels_last("x", kBatchDims));
  const auto scale = graph.tensor(channels_last("scale", kStatsDims));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto [sum, square_sum] = graph.genstats(x, {});
  const auto count = graph.tensor(static_cast<int64_t>(kCount));
  const auto results = graph.bn_finalize(sum, square_sum, scale, bias, graph.tensor(kEpsilon), count, {});
  const TensorPtr& total_scale = results[0];
  const TensorPtr& total_bias = results[1];
  total_scale->set_output(true);
  total_bias->set_output(true);

  const Data data = build_and_run(graph);
  const Array expected = reference::norm(data[x], kStatsDims, kEpsilon).x_hat * data[scale] + data[bias];
  CHECK(relative_error(data[x] * data[total_scale] + data[total_bias], expected) < kFloatError);
}

TEST_CASE("SGBN Add Relu Graph", "[batchnorm][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(channels_last("x", kBatchDims, DataType::HALF));
  const auto residual = graph.tensor_like(x, "residual");
  const auto scale = graph.tensor(channels_last("scale", kStatsDims));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto old_mean = graph.tensor_like(scale, "running_mean");
  const auto old_variance = graph.tensor_like(scale, "running_variance");
  const auto attributes = BatchnormAttributes()
                              .set_epsilon(graph.tensor(kEpsilon))
                              .set_previous_running_stats(old_mean, old_variance, graph.tensor(0.1F));
  const auto [normalized, mean, inv_variance, new_mean, new_variance] = graph.batchnorm(x, scale, bias, attributes);
  const auto y =
      graph.pointwise(graph.pointwise(normalized, residual, mode(PointwiseMode::ADD)), mode(PointwiseMode::RELU_FWD));
  y->set_data_type(DataType::HALF);
  for (const TensorPtr& result : {y, mean, inv_variance, new_mean, new_variance}) result->set_output(true);

  const Data data = build_and_run(graph);
  const reference::Norm norm = reference::norm(data[x], kStatsDims, kEpsilon);
  const Array unbiased_variance = sum_to((data[x] - norm.mean) * (data[x] - norm.mean), kStatsDims) / (kCount - 1);
  CHECK(relative_error(data[y], reference::relu(norm.x_hat * data[scale] + data[bias] + data[residual])) < kHalfError);
  CHECK(relative_error(data[inv_variance], norm.inv_variance) < kFloatError);
  CHECK(relative_error(data[new_mean], 0.9 * data[old_mean] + 0.1 * norm.mean) < kFloatError);
  CHECK(relative_error(data[new_variance], 0.9 * data[old_variance] + 0.1 * unbiased_variance) < kFloatError);
}

TEST_CASE("DBN Add Relu Graph", "[BN][graph][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Saved saved(graph, channels_last("x", kBatchDims), kStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto relu_mask = graph.tensor(channels_last("relu_mask", kBatchDims, DataType::BOOLEAN));  // packed bits
  const auto scale = graph.tensor_like(saved.mean, "scale");
  const auto dresidual = graph.pointwise(dy, relu_mask, mode(PointwiseMode::MUL));
  const auto [dx, dscale, dbias] = graph.batchnorm_backward(
      dresidual, saved.x, scale,
      BatchnormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance));
  dresidual->set_output(true);
  dx->set_output(true);
  set_output_like(dscale, *scale);
  set_output_like(dbias, *scale);

  const Data data = build_and_run(graph, saved.inputs());
  const Array gradient = data[dy] * data[relu_mask];
  CHECK(relative_error(data[dresidual], gradient) == 0);
  CHECK(relative_error(data[dx], saved.norm.backward(gradient * data[scale])) < kHalfError);
  CHECK(relative_error(data[dscale], sum_to(gradient * saved.norm.x_hat, kStatsDims)) < kFloatError);
  CHECK(relative_error(data[dbias], sum_to(gradient, kStatsDims)) < kFloatError);
}

// With no saved mask, the input of the ReLU is computed again.
TEST_CASE("BN_inference DRelu DBN Graph", "[Batchnorm][graph][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Saved saved(graph, channels_last("x", kBatchDims), kStatsDims);
  const auto dy = graph.tensor_like(saved.x, "dy");
  const auto scale = graph.tensor_like(saved.mean, "scale");
  const auto bias = graph.tensor_like(saved.mean, "bias");
  const auto normalized = graph.batchnorm_inference(saved.x, saved.mean, saved.inv_variance, scale, bias, {});
  const auto dx = graph.batchnorm_backward(
      graph.pointwise(dy, normalized, mode(PointwiseMode::RELU_BWD)), saved.x, scale,
      BatchnormBackwardAttributes().set_saved_mean_and_inv_variance(saved.mean, saved.inv_variance))[0];
  dx->set_output(true);

  const Data data = build_and_run(graph, saved.inputs());
  const Array gradient = data[dy] * (saved.norm.x_hat * data[scale] + data[bias] > 0);
  CHECK(relative_error(data[dx], saved.norm.backward(gradient * data[scale])) < kHalfError);
}

}  // namespace samples
