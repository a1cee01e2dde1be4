// Every operation but attention, with every setter.
#include "support.h"

namespace frontend {
namespace {

const Dims kImage = {2, 4, 4, 4};
const Dims kChannels = {1, 4, 1, 1};

void pointwise_and_reduction(TestGraph& g) {
  const auto op = [](PointwiseMode_t mode) { return Pointwise_attributes().set_mode(mode); };
  const T x = g.input(kImage);
  T y = g.pointwise(x, g.pointwise(x, op(PointwiseMode_t::GEN_INDEX).set_axis(1)), op(PointwiseMode_t::SUB));
  y = g.pointwise(
      y,
      op(PointwiseMode_t::RELU_FWD).set_relu_lower_clip(-1).set_relu_upper_clip(0.5F).set_relu_lower_clip_slope(0.1F));
  y = g.pointwise(g.pointwise(y, op(PointwiseMode_t::SWISH_FWD).set_swish_beta(2)),
                  op(PointwiseMode_t::ELU_FWD).set_elu_alpha(3));
  y = g.pointwise(y, op(PointwiseMode_t::SOFTPLUS_FWD).set_softplus_beta(4));
  y = g.pointwise(y, x, g.pointwise(x, g.tensor(0.5F), op(PointwiseMode_t::CMP_GT)),
                  op(PointwiseMode_t::BINARY_SELECT));
  output({g.reduction(y, Reduction_attributes().set_mode(fe::ReductionMode_t::NORM2))}, kChannels);
}

void products(TestGraph& g) {
  const T sizes = g.input({2, 1, 1}, DataType_t::INT32);
  const auto overrides =
      Matmul_attributes().set_m_override(sizes).set_n_override(sizes).set_k_override(sizes).set_padding(5);
  output({g.matmul(g.input({2, 3, 4}), g.input({2, 4, 5}), overrides)});

  const T tokens = g.input({1, 6, 4});
  const T first = g.input({2, 1, 1}, DataType_t::INT32, "zeros");
  const T index = g.input({1, 6, 1}, DataType_t::INT32);
  const auto gather = Moe_grouped_matmul_attributes().set_mode(fe::MoeGroupedMatmulMode_t::GATHER).set_top_k(1);
  output({g.moe_grouped_matmul(tokens, g.input({2, 4, 5}), first, index, nullptr, gather)});
  output({g.moe_grouped_matmul_bwd(g.input({1, 6, 5}), tokens, first, Moe_grouped_matmul_bwd_attributes())});
}

void block_scales(TestGraph& g) {
  const auto blocks = Block_scale_quantize_attributes().set_block_size(32).set_axis(2).set_transpose(false);
  const auto [y, scale] = g.block_scale_quantize(g.input({1, 2, 64}), blocks);
  output({y}, {}, DataType_t::FP8_E4M3);
  output({scale}, {}, DataType_t::FP8_E8M0);
  const T restored = g.block_scale_dequantize(y, scale, Block_scale_dequantize_attributes().set_block_size({1, 32}));
  output({g.pointwise(restored, Pointwise_attributes().set_mode(PointwiseMode_t::IDENTITY))});
}

template <class Attributes>
Attributes flipped_window() {
  return Attributes()
      .set_pre_padding({2, 1})
      .set_post_padding({0, 1})
      .set_stride({1, 1})
      .set_dilation({1, 1})
      .set_convolution_mode(fe::ConvolutionMode_t::CONVOLUTION);
}

void windows(TestGraph& g) {
  const T x = g.input(kImage);
  const T w = g.input({4, 4, 3, 3});
  output({g.conv_fprop(x, w, flipped_window<Conv_fprop_attributes>())});
  output({g.conv_dgrad(x, w, flipped_window<Conv_dgrad_attributes>())}, kImage);
  output({g.conv_wgrad(x, x, flipped_window<Conv_wgrad_attributes>())}, w->get_dim());

  const std::vector<cudnnFraction_t> ones = {{1, 1}, {1, 1}};
  auto pooling = Resample_attributes()
                     .set_resampling_mode(fe::ResampleMode_t::MAXPOOL)
                     .set_padding_mode(fe::PaddingMode_t::NEG_INF_PAD);
  pooling.set_window({2, 3}).set_stride({1, 2}).set_pre_padding({0, 0}).set_post_padding({1, 1}).set_generate_index(
      true);
  const auto [y, index] = g.resample(x, pooling);
  output({y});
  output({index}, {}, DataType_t::INT8);
  pooling.set_window(ones).set_stride(ones).set_pre_padding(ones).set_post_padding(ones).set_is_inference(true);
  EXPECT(g.resample(x, pooling)[1] == nullptr);
}

void movement(TestGraph& g) {
  const T x = g.input({4, 6});
  const T wide = g.reshape(
      x, Reshape_attributes().set_dim({2, 12}).set_stride({12, 1}).set_reshape_mode(fe::ReshapeMode_t::LOGICAL));
  const T part = g.slice(wide, Slice_attributes().set_slices({{0, 2}, {1, 12}}).set_strides({1, 3}));
  const T tall = g.transpose(part, Transpose_attributes().set_permutation({1, 0}));
  output({g.concatenate({x, tall}, Concatenate_attributes().set_axis(1).set_in_place_index(0))});

  const auto coin = Rng_attributes()
                        .set_dim({8, 8})
                        .set_distribution(fe::RngDistribution_t::BERNOULLI)
                        .set_bernoulli_probability(0.5);
  output({g.rng(g.scalar(DataType_t::INT64), g.scalar(DataType_t::INT64), coin)});
  auto seeded = Rng_attributes().set_dim({8}).set_seed(1).set_uniform_range(2, 3).set_normal_moments(4, 5);
  output({g.rng(nullptr, nullptr, seeded.set_distribution(fe::RngDistribution_t::UNIFORM)),
          g.rng(nullptr, nullptr, seeded.set_distribution(fe::RngDistribution_t::NORMAL))});
}

void norms(TestGraph& g) {
  const auto training = fe::NormFwdPhase_t::TRAINING;
  const T x = g.input({2, 3, 8});
  const T epsilon = g.tensor(1e-3F);
  const T scale = g.input({1, 1, 8});
  const auto finish = [&](const T& y, const std::array<T, 3>& gradients, const T& like) {
    output({y, gradients[0]}, x->get_dim());
    output({gradients[1], gradients[2]}, like->get_dim());
  };

  auto saved = g.layernorm(x, scale, scale, Layernorm_attributes().set_forward_phase(training).set_epsilon(1e-3F));
  finish(saved[0],
         g.layernorm_backward(x, x, scale,
                              Layernorm_backward_attributes().set_saved_mean_and_inv_variance(saved[1], saved[2])),
         scale);

  const T by_batch = g.input({2, 1, 8});
  saved =
      g.adalayernorm(x, by_batch, by_batch, AdaLayernorm_attributes().set_forward_phase(training).set_epsilon(epsilon));
  finish(saved[0],
         g.adalayernorm_backward(
             x, x, by_batch, AdaLayernorm_backward_attributes().set_saved_mean_and_inv_variance(saved[1], saved[2])),
         by_batch);

  const T by_channel = g.input({1, 3, 1});
  saved = g.instancenorm(x, by_channel, by_channel,
                         Instancenorm_attributes().set_forward_phase(training).set_epsilon(epsilon));
  finish(saved[0],
         g.instancenorm_backward(
             x, x, by_channel, Instancenorm_backward_attributes().set_saved_mean_and_inv_variance(saved[1], saved[2])),
         by_channel);

  const auto rms =
      g.rmsnorm(x, scale, Rmsnorm_attributes().set_forward_phase(training).set_epsilon(epsilon).set_bias(scale));
  finish(rms[0], g.rmsnorm_backward(x, x, scale, rms[1], Rmsnorm_backward_attributes().has_dbias(true)), scale);
}

void batch_norms(TestGraph& g) {
  const T x = g.input(kImage);
  T scale = g.input(kChannels);
  T momentum = g.tensor(0.1F);
  const T epsilon = g.tensor(1e-3F);
  const std::vector<T> peers = {g.input({2, 16, 1, 1}), g.input({2, 16, 1, 1})};

  const auto [y, mean, inv_variance, next_mean, next_variance] =
      g.batchnorm(x, scale, scale,
                  Batchnorm_attributes()
                      .set_epsilon(epsilon)
                      .set_previous_running_stats(scale, scale, momentum)
                      .set_peer_stats(peers));
  const auto [dx, dscale, dbias] = g.batchnorm_backward(
      y, x, scale,
      Batchnorm_backward_attributes().set_saved_mean_and_inv_variance(mean, inv_variance).set_peer_stats(peers));
  output({next_mean, next_variance, dx, dscale, dbias});
  output({g.batchnorm_inference(x, mean, inv_variance, scale, scale, Batchnorm_inference_attributes())});

  const auto [sum, square_sum] = g.genstats(x, Genstats_attributes());
  const auto running = BN_finalize_attributes().set_previous_running_stats(scale, scale, momentum);
  for (const T& result : g.bn_finalize(sum, square_sum, scale, scale, epsilon, g.tensor(int64_t{32}), running))
    output({result});
  for (const T& result : g.dbn_weight(y, x, mean, inv_variance, scale, DBN_weight_attributes())) output({result});
}

}  // namespace

void check_operations() {
  for (const auto describe : {pointwise_and_reduction, products, block_scales, windows, movement, norms, batch_norms}) {
    TestGraph graph;
    describe(graph);
    check_round_trips(graph);
  }
}

}  // namespace frontend
