#include "cases/cases.h"

namespace opgraph::testing {
namespace {

using enum PointwiseMode;

/// A list of one entry holds for every spatial axis.
struct Geometry {
  std::string name;
  Dims x;
  Dims w;
  Layout layout = CHANNELS_LAST;
  Dims pre_padding = {1};
  Dims post_padding = {1};
  Dims stride = {1};
  Dims dilation = {1};
  ConvolutionMode mode = ConvolutionMode::CROSS_CORRELATION;

  Dims per_axis(const Dims& list) const { return list.size() == 1 ? Dims(x.size() - 2, list[0]) : list; }

  Dims y() const {
    Dims dims = {x[0], w[0]};
    for (size_t axis = 0; axis + 2 < x.size(); ++axis) {
      const int64_t padded_size = x[axis + 2] + per_axis(pre_padding)[axis] + per_axis(post_padding)[axis];
      dims.push_back((padded_size - per_axis(dilation)[axis] * (w[axis + 2] - 1) - 1) / per_axis(stride)[axis] + 1);
    }
    return dims;
  }

  template <class ConvAttributes>
  operator ConvAttributes() const {
    ConvAttributes attributes;
    attributes.set_pre_padding(per_axis(pre_padding)).set_post_padding(per_axis(post_padding));
    return attributes.set_stride(per_axis(stride)).set_dilation(per_axis(dilation)).set_convolution_mode(mode);
  }
};

std::vector<Geometry> geometries() {
  return {
      {"3x3", {2, 16, 9, 11}, {24, 16, 3, 3}},
      {"1x1", {2, 32, 7, 7}, {16, 32, 1, 1}, CHANNELS_LAST, {0}, {0}},
      {"1x1 with stride 2", {2, 16, 8, 7}, {16, 16, 1, 1}, CHANNELS_LAST, {0}, {0}, {2}},
      {"patches", {2, 3, 17, 12}, {16, 3, 8, 4}, ROW_MAJOR, {0}, {0}, {8, 4}},
      {"channels first", {2, 8, 10, 9}, {16, 8, 3, 3}, ROW_MAJOR},
      {"stem", {1, 3, 23, 22}, {16, 3, 7, 7}, CHANNELS_LAST, {3}, {3}, {2}},
      {"uneven", {3, 5, 11, 8}, {7, 5, 3, 2}, CHANNELS_LAST, {2, 0}, {0, 3}, {2, 1}, {1, 3}},
      {"flipped", {1, 8, 7, 9}, {8, 8, 2, 3}, CHANNELS_LAST, {1}, {1}, {1}, {2}, ConvolutionMode::CONVOLUTION},
      {"64 channels", {2, 64, 9, 6}, {24, 64, 3, 2}, CHANNELS_LAST, {2, 0}, {0, 3}, {2, 1}, {1, 3}},
      {"64 channels first", {2, 64, 4, 6}, {16, 64, 3, 3}, ROW_MAJOR},
      {"grouped", {2, 24, 6, 6}, {12, 8, 3, 3}},
      {"depthwise", {2, 32, 13, 10}, {32, 1, 3, 3}},
      {"depthwise doubling", {1, 5, 12, 13}, {10, 1, 5, 5}, ROW_MAJOR, {2}, {2}, {2}},
      {"1D", {2, 8, 50}, {16, 8, 5}, CHANNELS_LAST, {2}, {2}, {3}},
      {"3D", {1, 8, 4, 5, 6}, {8, 8, 3, 2, 3}},
      {"strided", {2, 4, 6, 5}, {6, 4, 3, 3}, STRIDED},
      {"shifted", {1, 8, 6, 8}, {8, 8, 3, 3}, SHIFTED},
  };
}

void add_plain_convolutions(Cases& cases) {
  for (const Geometry& g : geometries()) {
    const Spec spec = {.layout = g.layout, .range = {-1, 1}};
    cases.add("conv fprop " + g.name, {FLOAT, HALF},
              [=](Problem& p) { p.output(p.conv_fprop(p.input(g.x, spec), p.input(g.w, spec), g), spec); });
    cases.add("conv dgrad " + g.name, {FLOAT, BFLOAT16}, [=](Problem& p) {
      const TensorPtr dx = p.conv_dgrad(p.input(g.y(), spec), p.input(g.w, spec), g);
      dx->set_dim(g.x);
      p.output(dx, spec);
    });
    cases.add("conv wgrad " + g.name, {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr dw = p.conv_wgrad(p.input(g.y(), spec), p.input(g.x, spec), g);
      dw->set_dim(g.w);
      p.output(dw, spec);
    });
  }
}

void add_fused_convolutions(Cases& cases) {
  const Geometry g = {"", {2, 32, 8, 9}, {32, 32, 3, 3}};
  const Dims channels = {1, 32, 1, 1};
  const Spec last = {.layout = CHANNELS_LAST, .range = {-1, 1}};
  const auto convolve = [=](Problem& p, const TensorPtr& x) { return p.conv_fprop(x, p.input(g.w, last), g); };
  const auto affine_relu = [=](Problem& p, const TensorPtr& x) {
    const TensorPtr scaled = p.apply(MUL, x, p.input(channels));
    return p.apply(RELU_FWD, p.apply(ADD, scaled, p.input(channels)));
  };

  cases.add("conv", {DOUBLE}, [=](Problem& p) { p.output(convolve(p, p.input(g.x, last)), last); });
  cases.add("conv", {INT8}, [=](Problem& p) {
    p.set_compute_data_type(INT32);
    const Spec bytes = {.layout = CHANNELS_LAST, .range = {-128, 127}};
    p.output(p.conv_fprop(p.input(g.x, bytes), p.input(g.w, bytes), g), {.type = INT32, .layout = CHANNELS_LAST});
  });
  cases.add("conv with a scale and amax", {FP8_E4M3}, [=](Problem& p) {
    p.precision = HALF;  // FP8 tensor cores keep about 14 bits of a sum
    const TensorPtr y = convolve(p, p.input(g.x, last));
    p.output(p.reduce(ReductionMode::AMAX, y, {1, 1, 1, 1}), {.type = FLOAT});
    p.output(p.apply(MUL, y, p.input({1, 1, 1, 1}, {.type = FLOAT, .values = {2}})), last);
  });
  cases.add("conv, scale, bias, ReLU", {FLOAT, BFLOAT16},
            [=](Problem& p) { p.output(affine_relu(p, convolve(p, p.input(g.x, last))), last); });
  cases.add("conv, bias, residual, ReLU", {FLOAT, HALF}, [=](Problem& p) {
    const TensorPtr x = p.input(g.x, last);
    const TensorPtr biased = p.apply(ADD, convolve(p, x), p.input(channels));
    p.output(p.apply(RELU_FWD, p.apply(ADD, biased, x)), last);
  });
  cases.add("conv depthwise, bias, swish", {FLOAT, BFLOAT16}, [=](Problem& p) {
    const TensorPtr y = p.conv_fprop(p.input(g.x, last), p.input({32, 1, 3, 3}, last), g);
    p.output(p.apply(SWISH_FWD, p.apply(ADD, y, p.input(channels))), last);
  });
  cases.add("conv after scale, bias, ReLU, with statistics", {FLOAT, HALF}, [=](Problem& p) {
    p.precision = p.get_io_data_type();
    p.slack = 2;
    const TensorPtr y = p.output(convolve(p, affine_relu(p, p.input(g.x, last))), last);
    for (const TensorPtr& sum : p.genstats(y, {})) p.output(sum, {.type = FLOAT});
  });
  cases.add("conv on both sides of a concatenation", {FLOAT, HALF}, [=](Problem& p) {
    p.precision = p.get_io_data_type();
    p.slack = 2;
    const TensorPtr skip = p.cast(convolve(p, p.input(g.x, last)), p.precision);
    const TensorPtr deep = p.cast(convolve(p, skip), p.precision);
    p.output(p.concatenate({skip, deep}, ConcatenateAttributes().set_axis(1)), last);
  });
  cases.add("conv dgrad, ReLU gradient", {FLOAT, HALF}, [=](Problem& p) {
    const TensorPtr dx = p.conv_dgrad(p.input(g.y(), last), p.input(g.w, last), g);
    dx->set_dim(g.x);
    p.output(p.apply(RELU_BWD, dx, p.input(g.x, last)), last);
  });
  cases.add("conv causal 1D, both ways", {FLOAT, BFLOAT16}, [](Problem& p) {
    const TensorPtr x = p.input({2, 12, 45});
    const TensorPtr w = p.input({12, 4});
    const TensorPtr bias = p.input({12});
    p.precision = p.get_io_data_type();
    p.output(p.causal_conv1d(x, w, bias, CausalConv1dAttributes().set_activation(SWISH_FWD)));
    const auto attributes = CausalConv1dBackwardAttributes().set_activation(SWISH_FWD);
    for (const TensorPtr& gradient : p.causal_conv1d_backward(p.input({2, 12, 45}), x, w, bias, attributes)) {
      p.output(gradient);
    }
  });
}

void add_resampling(Cases& cases) {
  using enum ResampleMode;
  for (const ResampleMode mode : {MAXPOOL, AVGPOOL_INCLUDE_PADDING, AVGPOOL_EXCLUDE_PADDING}) {
    cases.add(concat("resample ", mode), {FLOAT, HALF}, [=](Problem& p) {
      auto attributes = ResampleAttributes().set_resampling_mode(mode).set_generate_index(mode == MAXPOOL);
      attributes.set_padding_mode(mode == MAXPOOL ? PaddingMode::NEG_INF_PAD : PaddingMode::ZERO_PAD);
      attributes.set_window({3, 2}).set_stride({2, 1}).set_pre_padding({1, 1}).set_post_padding({1, 0});
      const auto [y, index] = p.resample(p.input({2, 8, 11, 9}, {.layout = CHANNELS_LAST}), attributes);
      p.output(y, {.layout = CHANNELS_LAST});
      if (index) p.output(index, {.type = INT8, .layout = CHANNELS_LAST});
    });
  }
}

}  // namespace

void add_convolution_cases(Cases& cases) {
  add_plain_convolutions(cases);
  add_fused_convolutions(cases);
  add_resampling(cases);
}

}  // namespace opgraph::testing
