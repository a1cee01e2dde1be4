// The settings of every operation but the norms and attention. docs/operations.md says what each means.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graph/attributes.h"

namespace opgraph {

class PointwiseAttributes : public AttributesOf<PointwiseAttributes> {
 public:
  OPGRAPH_INPUTS(IN_0, IN_1, IN_2)
  OPGRAPH_OUTPUTS(OUT_0)
  PointwiseAttributes& set_mode(PointwiseMode mode) { return set("mode", mode); }
  PointwiseAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  PointwiseAttributes& set_relu_lower_clip(float clip) { return set("relu_lower_clip", clip); }
  PointwiseAttributes& set_relu_upper_clip(float clip) { return set("relu_upper_clip", clip); }
  PointwiseAttributes& set_relu_lower_clip_slope(float slope) { return set("relu_lower_clip_slope", slope); }
  PointwiseAttributes& set_swish_beta(float beta) { return set("swish_beta", beta); }
  PointwiseAttributes& set_elu_alpha(float alpha) { return set("elu_alpha", alpha); }
  PointwiseAttributes& set_softplus_beta(float beta) { return set("softplus_beta", beta); }
  /// Of hard_sigmoid(x) = clamp(alpha * x + beta, 0, 1).
  PointwiseAttributes& set_hard_sigmoid_alpha(float alpha) { return set("hard_sigmoid_alpha", alpha); }
  PointwiseAttributes& set_hard_sigmoid_beta(float beta) { return set("hard_sigmoid_beta", beta); }
  PointwiseMode get_mode() const { return get_or("mode", PointwiseMode::NOT_SET); }
  std::optional<int64_t> get_axis() const { return get_integer("axis"); }
  std::optional<float> get_swish_beta() const { return get_real("swish_beta"); }
};

class ReductionAttributes : public AttributesOf<ReductionAttributes> {
 public:
  OPGRAPH_INPUTS(X, Group_offset)
  OPGRAPH_OUTPUTS(Y)
  ReductionAttributes& set_mode(ReductionMode mode) { return set("mode", mode); }
  ReductionAttributes& set_is_deterministic(bool value) { return set("is_deterministic", value); }
  ReductionAttributes& set_group_offset(const TensorPtr& offset) { return input("Group_offset", offset); }
  std::optional<ReductionMode> get_mode() const;
  bool get_is_deterministic() const { return get_or("is_deterministic", false); }
};

class SoftmaxAttributes : public AttributesOf<SoftmaxAttributes> {
 public:
  OPGRAPH_INPUTS(X, SINK)
  OPGRAPH_OUTPUTS(Y)
  /// By default the last.
  SoftmaxAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  /// One more logit, which takes its share and has no output.
  SoftmaxAttributes& set_sink(const TensorPtr& sink) { return input("SINK", sink); }
};

// Matrix products.

template <class Self>
class MatmulAttributesOf : public AttributesOf<Self> {
 public:
  Self& set_m_override(const TensorPtr& sizes) { return this->input("M_override", sizes); }
  Self& set_n_override(const TensorPtr& sizes) { return this->input("N_override", sizes); }
  Self& set_k_override(const TensorPtr& sizes) { return this->input("K_override", sizes); }
  /// The value of the result outside the overridden sizes.
  Self& set_padding(double padding) { return this->set("padding", padding); }
  double get_padding() const { return this->get_real("padding").value_or(0); }
};

class MatmulFp8Attributes : public MatmulAttributesOf<MatmulFp8Attributes> {
 public:
  OPGRAPH_INPUTS(A, B, M_override, N_override, K_override, Descale_A, Descale_B, Scale_C)
  OPGRAPH_OUTPUTS(C, Amax_C)
};

class MatmulAttributes : public MatmulAttributesOf<MatmulAttributes> {
 public:
  OPGRAPH_INPUTS(A, B, M_override, N_override, K_override)
  OPGRAPH_OUTPUTS(C)
  /// Takes the overrides and the padding.
  MatmulAttributes& clone_fp8_attributes(const MatmulFp8Attributes& other);
};

class MoeGroupedMatmulAttributes : public AttributesOf<MoeGroupedMatmulAttributes> {
 public:
  OPGRAPH_INPUTS(Token, Weight, FirstTokenOffset, TokenIndex, TokenKs)
  OPGRAPH_OUTPUTS(Output)
  MoeGroupedMatmulAttributes& set_mode(MoeGroupedMatmulMode mode) { return set("mode", mode); }
  MoeGroupedMatmulAttributes& set_top_k(int32_t top_k) { return set("top_k", top_k); }
};

class MoeGroupedMatmulBwdAttributes : public AttributesOf<MoeGroupedMatmulBwdAttributes> {
 public:
  OPGRAPH_INPUTS(DOutput, Token, FirstTokenOffset)
  OPGRAPH_OUTPUTS(DWeight)
};

// Windows.

/// Padding, stride and dilation are all required, with an entry for each spatial dim.
template <class Self>
class ConvAttributesOf : public AttributesOf<Self> {
 public:
  Self& set_padding(const std::vector<int64_t>& padding) { return set_pre_padding(padding).set_post_padding(padding); }
  Self& set_pre_padding(const std::vector<int64_t>& padding) { return this->set("pre_padding", padding); }
  Self& set_post_padding(const std::vector<int64_t>& padding) { return this->set("post_padding", padding); }
  Self& set_stride(const std::vector<int64_t>& stride) { return this->set("stride", stride); }
  Self& set_dilation(const std::vector<int64_t>& dilation) { return this->set("dilation", dilation); }
  Self& set_convolution_mode(ConvolutionMode mode) { return this->set("math_mode", mode); }
  std::vector<int64_t> get_pre_padding() const { return this->get_list("pre_padding"); }
  std::vector<int64_t> get_post_padding() const { return this->get_list("post_padding"); }
  std::vector<int64_t> get_stride() const { return this->get_list("stride"); }
  std::vector<int64_t> get_dilation() const { return this->get_list("dilation"); }
  ConvolutionMode get_convolution_mode() const { return this->get_or("math_mode", ConvolutionMode::CROSS_CORRELATION); }
};

class ConvFpropAttributes : public ConvAttributesOf<ConvFpropAttributes> {
 public:
  OPGRAPH_INPUTS(X, W)
  OPGRAPH_OUTPUTS(Y)
};

class ConvDgradAttributes : public ConvAttributesOf<ConvDgradAttributes> {
 public:
  OPGRAPH_INPUTS(DY, W)
  OPGRAPH_OUTPUTS(DX)
};

class ConvWgradAttributes : public ConvAttributesOf<ConvWgradAttributes> {
 public:
  OPGRAPH_INPUTS(DY, X)
  OPGRAPH_OUTPUTS(DW)
};

class CausalConv1dAttributes : public AttributesOf<CausalConv1dAttributes> {
 public:
  OPGRAPH_INPUTS(X, W, BIAS)
  OPGRAPH_OUTPUTS(Y)
  /// IDENTITY (the default) or SWISH_FWD.
  CausalConv1dAttributes& set_activation(PointwiseMode activation) { return set("activation", activation); }
};

class CausalConv1dBackwardAttributes : public AttributesOf<CausalConv1dBackwardAttributes> {
 public:
  OPGRAPH_INPUTS(DY, X, W, BIAS)
  OPGRAPH_OUTPUTS(DX, DW, DBIAS)
  /// That of the forward operation.
  CausalConv1dBackwardAttributes& set_activation(PointwiseMode activation) { return set("activation", activation); }
};

struct Fraction {
  int64_t numerator = 0;
  int64_t denominator = 1;
};

/// Each list takes integers, or fractions: `Fraction` or cudnnFraction_t.
class ResampleAttributes : public AttributesOf<ResampleAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y, Index)
  ResampleAttributes& set_resampling_mode(ResampleMode mode) { return set("resampling_mode", mode); }
  ResampleAttributes& set_padding_mode(PaddingMode mode) { return set("padding_mode", mode); }
  ResampleAttributes& set_generate_index(bool value) { return set("generate_index", value); }
  ResampleAttributes& set_is_inference(bool value) { return set_generate_index(!value); }
  ResampleAttributes& set_window(const std::vector<int64_t>& window) { return set_ratios("window", window); }
  ResampleAttributes& set_stride(const std::vector<int64_t>& stride) { return set_ratios("stride", stride); }
  ResampleAttributes& set_pre_padding(const std::vector<int64_t>& pad) { return set_ratios("pre_padding", pad); }
  ResampleAttributes& set_post_padding(const std::vector<int64_t>& pad) { return set_ratios("post_padding", pad); }
  ResampleMode get_resampling_mode() const { return get_or("resampling_mode", ResampleMode::NOT_SET); }
  bool get_generate_index() const { return get_or("generate_index", false); }

  template <class F = Fraction>
  ResampleAttributes& set_window(const std::vector<F>& window) {
    return set_fractions("window", window);
  }
  template <class F = Fraction>
  ResampleAttributes& set_stride(const std::vector<F>& stride) {
    return set_fractions("stride", stride);
  }
  template <class F = Fraction>
  ResampleAttributes& set_pre_padding(const std::vector<F>& padding) {
    return set_fractions("pre_padding", padding);
  }
  template <class F = Fraction>
  ResampleAttributes& set_post_padding(const std::vector<F>& padding) {
    return set_fractions("post_padding", padding);
  }

 private:
  ResampleAttributes& set_ratios(std::string_view key, const std::vector<int64_t>& numerators,
                                 const std::vector<int64_t>& denominators = {});

  template <class F>
  ResampleAttributes& set_fractions(std::string_view key, const std::vector<F>& fractions) {
    std::vector<int64_t> numerators;
    std::vector<int64_t> denominators;
    for (const F& fraction : fractions) {
      numerators.push_back(fraction.numerator);
      denominators.push_back(fraction.denominator);
    }
    return set_ratios(key, numerators, denominators);
  }
};

// Moving data.

class ReshapeAttributes : public AttributesOf<ReshapeAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  ReshapeAttributes& set_dim(const std::vector<int64_t>& dims) { return set("dim", dims); }
  ReshapeAttributes& set_stride(const std::vector<int64_t>& strides) { return set("stride", strides); }
  ReshapeAttributes& set_reshape_mode(ReshapeMode mode) { return set("reshape_mode", mode); }
  std::vector<int64_t> get_dim() const { return get_list("dim"); }
  std::vector<int64_t> get_stride() const { return get_list("stride"); }
  ReshapeMode get_reshape_mode() const { return get_or("reshape_mode", ReshapeMode::VIEW_ONLY); }
};

class TransposeAttributes : public AttributesOf<TransposeAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  TransposeAttributes& set_permutation(const std::vector<int64_t>& axes) { return set("permutation", axes); }
  std::vector<int64_t> get_permutation() const { return get_list("permutation"); }
};

class SliceAttributes : public AttributesOf<SliceAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  /// For each dim, where the slice starts and the index after its end.
  SliceAttributes& set_slices(const std::vector<std::pair<int64_t, int64_t>>& slices);
  SliceAttributes& set_strides(const std::vector<int64_t>& steps) { return set("steps", steps); }
  /// The bytes from the first element of the input X to that of the slice; 0 if there is no X.
  int64_t get_offset() const;
};

class ConcatenateAttributes : public AttributesOf<ConcatenateAttributes> {
 public:
  OPGRAPH_OUTPUTS(Y)
  ConcatenateAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  ConcatenateAttributes& set_in_place_index(int64_t index) { return set("in_place_index", index); }
};

class GatherAttributes : public AttributesOf<GatherAttributes> {
 public:
  OPGRAPH_INPUTS(X, INDEX)
  OPGRAPH_OUTPUTS(Y)
  GatherAttributes& set_axis(int64_t axis) { return set("axis", axis); }
};

class ScatterAttributes : public AttributesOf<ScatterAttributes> {
 public:
  OPGRAPH_INPUTS(X, INDEX, UPDATES)
  OPGRAPH_OUTPUTS(Y)
  ScatterAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  ScatterAttributes& set_mode(ScatterMode mode) { return set("mode", mode); }
};

/// The paddings have an entry for each dim.
class PadAttributes : public AttributesOf<PadAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  PadAttributes& set_pre_padding(const std::vector<int64_t>& padding) { return set("pre_padding", padding); }
  PadAttributes& set_post_padding(const std::vector<int64_t>& padding) { return set("post_padding", padding); }
  PadAttributes& set_value(double value) { return set("value", value); }
};

// Random numbers and block scales.

class RngAttributes : public AttributesOf<RngAttributes> {
 public:
  OPGRAPH_INPUTS(Seed, Offset)
  OPGRAPH_OUTPUTS(Y)
  RngAttributes& set_dim(const std::vector<int64_t>& dims) { return set("dim", dims); }
  RngAttributes& set_stride(const std::vector<int64_t>& strides) { return set("stride", strides); }
  RngAttributes& set_distribution(RngDistribution distribution) { return set("distribution", distribution); }
  /// Replaces the seed and offset tensors.
  RngAttributes& set_seed(std::optional<int64_t> seed) { return set("seed", seed); }
  RngAttributes& set_bernoulli_probability(std::optional<double> p) { return set("bernoulli_probability", p); }
  /// By default 0 and 1, here and in the next.
  RngAttributes& set_uniform_range(double min, double max) {
    return set("uniform_minimum", min).set("uniform_maximum", max);
  }
  RngAttributes& set_normal_moments(double mean, double standard_deviation) {
    return set("normal_mean", mean).set("normal_standard_deviation", standard_deviation);
  }
  std::vector<int64_t> get_dim() const { return get_list("dim"); }
  std::vector<int64_t> get_stride() const { return get_list("stride"); }
  RngDistribution get_distribution() const { return get_or("distribution", RngDistribution::NOT_SET); }
  std::optional<int64_t> get_seed() const { return get_integer("seed"); }
  std::optional<double> get_bernoulli_probability() const { return get_real("bernoulli_probability"); }
};

class BlockScaleQuantizeAttributes : public AttributesOf<BlockScaleQuantizeAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y, scale)
  BlockScaleQuantizeAttributes& set_block_size(int32_t size) { return set("block_size", size); }
  BlockScaleQuantizeAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  BlockScaleQuantizeAttributes& set_transpose(bool value) { return set("transpose", value); }
};

/// The block sizes are those of the trailing dims.
class BlockScaleDequantizeAttributes : public AttributesOf<BlockScaleDequantizeAttributes> {
 public:
  OPGRAPH_INPUTS(X, scale)
  OPGRAPH_OUTPUTS(Y)
  BlockScaleDequantizeAttributes& set_block_size(const std::vector<int32_t>& sizes);
  BlockScaleDequantizeAttributes& set_block_size(const int32_t* sizes, int32_t count = 1);
  /// Sets one entry, growing the list with ones.
  BlockScaleDequantizeAttributes& set_block_size(int32_t size, int32_t index = 0);
  BlockScaleDequantizeAttributes& set_is_negative_scale(bool value) { return set("is_negative_scale", value); }
  bool get_is_negative_scale() const { return get_or("is_negative_scale", false); }
};

}  // namespace opgraph
