#include "shapes/series.h"

#include <algorithm>

namespace opgraph::testing {
namespace {

using enum PointwiseMode;

constexpr int64_t kWidth = 128;
constexpr int64_t kHeadCount = 2;
constexpr int64_t kHeadSize = kWidth / kHeadCount;

TensorPtr narrowed(Problem& p, const TensorPtr& x) {
  x->set_data_type(p.get_io_data_type());
  return x;
}

TensorPtr weights(Problem& p, const Dims& dims) {
  return p.input(dims, {.layout = TRANSPOSED, .range = {-0.15, 0.15}});
}

TensorPtr dense(Problem& p, const TensorPtr& x, int64_t col_size = kWidth) {
  return p.apply(ADD, p.matmul(x, weights(p, {1, kWidth, col_size}), {}), p.input({1, 1, col_size}));
}

TensorPtr normalised(Problem& p, const TensorPtr& x) {
  const auto attributes =
      LayernormAttributes().set_forward_phase(NormFwdPhase::INFERENCE).set_epsilon(p.host_scalar(1e-3));
  const TensorPtr scale = p.input({1, 1, kWidth});
  return p.layernorm(x, scale, p.input({1, 1, kWidth}), attributes)[0];
}

void allow_rounding(Problem& p, double slack) {
  p.precision = p.get_io_data_type();
  p.slack = slack;
  p.least_magnitude = 0.5;
}

/// The rows are merged for the projections, and taken apart again for attention.
void declare_encoder(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 8);
  const TensorPtr x = p.reshaped(p.input({batch, length, kWidth}), {1, batch * length, kWidth});
  const auto heads = [&] {
    return p.transposed(p.reshaped(narrowed(p, dense(p, x)), {batch, length, kHeadCount, kHeadSize}), {0, 2, 1, 3});
  };
  const TensorPtr q = heads();
  const TensorPtr k = heads();
  const TensorPtr o = p.sdpa(q, k, heads(), SdpaAttributes().set_attn_scale(0.05F).set_generate_stats(false))[0];
  const TensorPtr merged = p.reshaped(p.transposed(narrowed(p, o), {0, 2, 1, 3}), {1, batch * length, kWidth});
  p.output(p.reshaped(narrowed(p, normalised(p, p.apply(ADD, dense(p, merged), x))), {batch, length, kWidth}));
}

/// One token is appended to the caches, and attends to them.
void declare_decoder(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 2);
  const auto grown = [&] {
    const std::vector<TensorPtr> parts = {p.input({batch, kHeadCount, length, kHeadSize}),
                                          p.input({batch, kHeadCount, 1, kHeadSize})};
    return p.output(p.concatenate(parts, ConcatenateAttributes().set_axis(2)));
  };
  const TensorPtr k = grown();
  const TensorPtr v = grown();
  const auto attributes = SdpaAttributes().set_attn_scale(0.125F).set_generate_stats(false);
  p.output(p.sdpa(p.input({batch, 4 * kHeadCount, 1, kHeadSize}), k, v, attributes)[0]);
}

void declare_attention_and_gradients(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 4);
  p.may_be_sparse = true;  // one key has no gradient
  const auto rows = [&] { return p.input({batch, kHeadCount, length, kHeadSize}, {.layout = HEADS_INSIDE}); };
  const std::vector<TensorPtr> qkv = {rows(), rows(), rows()};
  const auto [o, stats] = p.sdpa(
      qkv[0], qkv[1], qkv[2], SdpaAttributes().set_attn_scale(0.125F).set_causal_mask(true).set_generate_stats(true));
  p.output(o);
  p.output(stats, {.type = FLOAT});
  const auto attributes = SdpaBackwardAttributes().set_attn_scale(0.125F).set_causal_mask(true);
  for (const TensorPtr& gradient : p.sdpa_backward(qkv[0], qkv[1], qkv[2], o, rows(), stats, attributes))
    p.output(gradient);
}

void declare_biased_attention(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 2);
  const auto rows = [&] { return p.input({batch, kHeadCount, length, kHeadSize}); };
  const std::vector<TensorPtr> qkv = {rows(), rows(), rows()};
  const auto attributes =
      SdpaAttributes().set_attn_scale(0.125F).set_generate_stats(false).set_bias(p.input({batch, 1, length, length}));
  p.output(p.sdpa(qkv[0], qkv[1], qkv[2], attributes)[0]);
}

void declare_gated_unit(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 4);
  const TensorPtr x = p.input({batch, length, kWidth});
  const TensorPtr gate = p.apply(SWISH_FWD, dense(p, x, 2 * kWidth));
  p.output(p.apply(MUL, gate, dense(p, x, 2 * kWidth)));
}

/// The length is the depth of one product, and the rows and columns of the other.
void declare_products_over_length(Problem& p, int64_t batch, int64_t length) {
  allow_rounding(p, 2);
  const TensorPtr x = p.input({batch, length, kHeadSize}, {.range = {-0.5, 0.5}});
  const TensorPtr turned = p.transposed(x, {0, 2, 1});
  p.output(p.apply(TANH_FWD, p.matmul(turned, x, {})));
  p.output(p.apply(TANH_FWD, p.matmul(x, turned, {})));
}

void declare_reductions(Problem& p, int64_t batch, int64_t length) {
  const TensorPtr x = p.input({batch, length, 24}, {.range = {-1, 3}});
  p.output(p.reduce(ReductionMode::AVG, x, {batch, 1, 24}));
  p.output(p.reduce(ReductionMode::ADD, p.input({batch, length, 24}, {.range = {-1, 3}}), {1, 1, 24}));
  const TensorPtr term = p.apply(EXP, p.input({batch, 3, length}));
  p.output(p.apply(DIV, term, p.reduce(ReductionMode::ADD, term, {batch, 3, 1})));
}

void declare_slices(Problem& p, int64_t batch, int64_t length) {
  const TensorPtr x = p.input({batch, length, kWidth});
  const auto half = [&](int64_t first) {
    return narrowed(p, p.slice(x, SliceAttributes().set_slices({{0, batch}, {0, length}, {first, first + kHeadSize}})));
  };
  const std::vector<TensorPtr> parts = {narrowed(p, p.apply(NEG, half(kHeadSize))), half(0)};
  p.output(p.apply(MUL, p.concatenate(parts, ConcatenateAttributes().set_axis(2)), p.input({1, length, kWidth})));
}

void declare_indexing(Problem& p, int64_t batch, int64_t length) {
  const Spec positions = {.type = INT32, .range = {0, static_cast<double>(length - 1)}};
  const TensorPtr x = p.input({batch, length, 8});
  const TensorPtr index = p.input({batch, length, 1}, positions);
  p.output(p.gather(x, index, GatherAttributes().set_axis(1)));
  p.output(
      p.scatter(x, index, p.input({batch, length, 8}), ScatterAttributes().set_axis(1).set_mode(ScatterMode::ADD)));
}

void declare_convolution(Problem& p, const Dims& x, const Dims& w) {
  allow_rounding(p, 2);
  const auto attributes = ConvFpropAttributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1});
  const TensorPtr image = p.input(x, {.layout = CHANNELS_LAST});
  const TensorPtr y = p.conv_fprop(image, p.input(w, {.layout = CHANNELS_LAST, .range = {-0.3, 0.3}}), attributes);
  p.output(p.apply(RELU_FWD, y), {.layout = CHANNELS_LAST});
}

}  // namespace

Case Series::at(Extents extents) const {
  return {concat(name, " at ", extents.batch, " x ", extents.length), type, [=, *this](Problem& p) {
            p.set_dynamic_shape_enabled(true);
            declare(p, extents.batch, extents.length);
          }};
}

std::vector<Series> all_series() {
  return {
      {"encoder", HALF, declare_encoder},
      {"decoder", BFLOAT16, declare_decoder},
      {"attention and its gradients", HALF, declare_attention_and_gradients},
      {"attention with a bias", FLOAT, declare_biased_attention},
      {"gated unit", BFLOAT16, declare_gated_unit},
      {"16-bit products over the length", HALF, declare_products_over_length},
      {"float products over the length", FLOAT, declare_products_over_length},
      {"reductions", FLOAT, declare_reductions},
      {"slices", HALF, declare_slices},
      {"indexing", FLOAT, declare_indexing},
      {"convolution", HALF,
       [](Problem& p, int64_t n, int64_t w) { declare_convolution(p, {n, 24, 3, w}, {16, 24, 3, 3}); }},
      {"depthwise", HALF,
       [](Problem& p, int64_t n, int64_t w) { declare_convolution(p, {n, 16, 5, w}, {16, 1, 3, 3}); }},
      {"few channels", HALF,
       [](Problem& p, int64_t n, int64_t w) { declare_convolution(p, {n, 3, 5, w}, {16, 3, 3, 3}); }},
  };
}

Series series_named(const std::string& name) {
  const std::vector<Series> all = all_series();
  return all.at(std::ranges::find(all, name, &Series::name) - all.begin());
}

}  // namespace opgraph::testing
