// v0.x: the settings that some operations take.
#pragma once

#include <array>

#include "builder.h"

namespace opgraph::compat {

class Settings : public Product<legacy::SettingsDescriptor> {
 public:
  using Product::Product;

  AnyDataType getComputeType() const { return data().compute_type; }
  AnyDataType getComputePrecision() const { return getComputeType(); }

 protected:
  template <class Enum>
  Enum enumerator(const char* key) const {
    return static_cast<Enum>(data().integer(key));
  }
};

template <class Self, class Built, DescriptorType kKind>
class SettingsBuilder : public Builder<Self, Built> {
 public:
  SettingsBuilder() { this->draft_.kind = kKind; }

  Self& setComputeType(AnyDataType type) { return this->set(this->draft_.compute_type, type); }
  Self& setComputePrecision(AnyDataType type) { return setComputeType(type); }
  Self& setMathPrecision(AnyDataType type) { return setComputeType(type); }

 protected:
  template <class Value>
  Self& store(const char* key, const Value& value) {
    this->draft_.set(key, value);
    return this->self();
  }
  Self& store(const char* key, int64_t rank, const int64_t* entries) {
    return store(key, this->draft_.read_axes(rank, entries));
  }
  template <class Ours, class Theirs>
  Self& store(const char* key, const Either<Ours, Theirs>& value) {
    return store(key, static_cast<int64_t>(static_cast<Ours>(value)));
  }
};

}  // namespace opgraph::compat

namespace cudnn_frontend {

class ConvDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;

  opgraph::compat::AnyConvolutionMode getMathMode() const { return enumerator<ConvolutionMode_t>("math_mode"); }
  int64_t getSpatialDimCount() const { return data().spatial_rank; }
  const int64_t* getSpatialStride() const { return data().list("stride").data(); }
  const int64_t* getPadding() const { return data().list("pre_padding").data(); }
  const int64_t* getDilation() const { return data().list("dilation").data(); }

  int64_t getDimensionCount() const { return getSpatialDimCount(); }
  const int64_t* getStride() const { return getSpatialStride(); }
};

class ConvDescBuilder
    : public opgraph::compat::SettingsBuilder<ConvDescBuilder, ConvDesc, DescriptorType_t::CONVOLUTION_DESCRIPTOR> {
 public:
  /// Unlike in the graph interface, the filter is reversed unless the mode says otherwise.
  ConvDescBuilder() { setMathMode(ConvolutionMode_t::CONVOLUTION); }

  ConvDescBuilder& setMathMode(opgraph::compat::AnyConvolutionMode mode) { return store("math_mode", mode); }
  ConvDescBuilder& setSpatialDimCount(int64_t rank) { return set(draft_.spatial_rank, rank); }
  ConvDescBuilder& setSpatialStride(int64_t rank, const int64_t* stride) { return store("stride", rank, stride); }
  ConvDescBuilder& setPrePadding(int64_t rank, const int64_t* padding) { return store("pre_padding", rank, padding); }
  ConvDescBuilder& setPostPadding(int64_t rank, const int64_t* padding) { return store("post_padding", rank, padding); }
  ConvDescBuilder& setDilation(int64_t rank, const int64_t* dilation) { return store("dilation", rank, dilation); }

  ConvDescBuilder& setDataType(opgraph::compat::AnyDataType type) { return setComputeType(type); }
  ConvDescBuilder& setNDims(int64_t rank) { return setSpatialDimCount(rank); }
  ConvDescBuilder& setStrides(int64_t rank, const int64_t* stride) { return setSpatialStride(rank, stride); }
};

class PointWiseDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;

  opgraph::compat::AnyPointwiseMode getPointWiseMode() const { return enumerator<PointwiseMode_t>("mode"); }
  int64_t getPortCount() const { return data().port_count(); }
};

class PointWiseDescBuilder : public opgraph::compat::SettingsBuilder<PointWiseDescBuilder, PointWiseDesc,
                                                                     DescriptorType_t::POINTWISE_DESCRIPTOR> {
 public:
  PointWiseDescBuilder& setMode(opgraph::compat::AnyPointwiseMode mode) { return store("mode", mode); }
  PointWiseDescBuilder& setMode(cudnnNanPropagation_t mode) { return set(draft_.should_propagate_nan, mode != 0); }
  PointWiseDescBuilder& setClipping(double low, double high) { return setReluLowerClip(low).setReluUpperClip(high); }
  PointWiseDescBuilder& setReluLowerClip(double clip) { return store("relu_lower_clip", clip); }
  PointWiseDescBuilder& setReluUpperClip(double clip) { return store("relu_upper_clip", clip); }
  PointWiseDescBuilder& setReluLowerClipSlope(double slope) { return store("relu_lower_clip_slope", slope); }
  PointWiseDescBuilder& setEluAlpha(double alpha) { return store("elu_alpha", alpha); }
  PointWiseDescBuilder& setSoftplusBeta(double beta) { return store("softplus_beta", beta); }
  PointWiseDescBuilder& setSwishBeta(double beta) { return store("swish_beta", beta); }
  PointWiseDescBuilder& setAxis(int64_t axis) { return store("axis", axis); }
};

class MatMulDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;
};

class MatMulDescBuilder
    : public opgraph::compat::SettingsBuilder<MatMulDescBuilder, MatMulDesc, DescriptorType_t::MATMUL_DESCRIPTOR> {
 public:
  /// The value of the result outside the overridden sizes.
  MatMulDescBuilder& setPaddingValue(double padding) { return store("padding", padding); }
};

class ReductionDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;
};

class ReductionDescBuilder : public opgraph::compat::SettingsBuilder<ReductionDescBuilder, ReductionDesc,
                                                                     DescriptorType_t::REDUCTION_DESCRIPTOR> {
 public:
  ReductionDescBuilder& setReductionOp(opgraph::compat::AnyReductionMode mode) { return store("mode", mode); }
  ReductionDescBuilder& setIsDeterministic(bool value) { return store("is_deterministic", value); }
};

class ResampleDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;

  opgraph::compat::AnyResampleMode getMode() const { return enumerator<ResampleMode_t>("resampling_mode"); }
  opgraph::compat::AnyPaddingMode getPaddingMode() const { return enumerator<PaddingMode_t>("padding_mode"); }
  cudnnNanPropagation_t getNanOpt() const { return static_cast<cudnnNanPropagation_t>(data().should_propagate_nan); }
  int64_t getSpatialDimCount() const { return data().spatial_rank; }
  const cudnnFraction_t* getWindowDim() const { return window_.data(); }
  const cudnnFraction_t* getSpatialStride() const { return stride_.data(); }
  const cudnnFraction_t* getPrePadding() const { return pre_padding_.data(); }
  const cudnnFraction_t* getPostPadding() const { return post_padding_.data(); }

 private:
  using Fractions = std::array<cudnnFraction_t, CUDNN_DIM_MAX>;

  Fractions fractions(const std::string& key) const {
    const std::vector<int64_t>& numerators = data().list(key.c_str());
    const std::vector<int64_t>& denominators = data().list((key + "_denominators").c_str());
    Fractions all{};
    for (size_t axis = 0; axis < all.size(); ++axis) {
      all[axis] = {axis < numerators.size() ? numerators[axis] : 0,
                   axis < denominators.size() ? denominators[axis] : 1};
    }
    return all;
  }

  Fractions window_ = fractions("window");
  Fractions stride_ = fractions("stride");
  Fractions pre_padding_ = fractions("pre_padding");
  Fractions post_padding_ = fractions("post_padding");
};

/// Each list is of int64_t or of cudnnFraction_t.
class ResampleDescBuilder : public opgraph::compat::SettingsBuilder<ResampleDescBuilder, ResampleDesc,
                                                                    DescriptorType_t::RESAMPLE_DESCRIPTOR> {
 public:
  ResampleDescBuilder() { setPaddingMode(PaddingMode_t::NOT_SET); }

  ResampleDescBuilder& setResampleMode(opgraph::compat::AnyResampleMode mode) { return store("resampling_mode", mode); }
  ResampleDescBuilder& setPaddingMode(opgraph::compat::AnyPaddingMode mode) { return store("padding_mode", mode); }
  ResampleDescBuilder& setNanPropagation(cudnnNanPropagation_t mode) {
    return set(draft_.should_propagate_nan, mode != 0);
  }
  /// The window.
  template <class Entry>
  ResampleDescBuilder& setSpatialDim(int64_t rank, const Entry* window) {
    return set(draft_.spatial_rank, rank).store_list("window", rank, window);
  }
  template <class Entry>
  ResampleDescBuilder& setSpatialStride(int64_t rank, const Entry* stride) {
    return store_list("stride", rank, stride);
  }
  template <class Entry>
  ResampleDescBuilder& setPrePadding(int64_t rank, const Entry* padding) {
    return store_list("pre_padding", rank, padding);
  }
  template <class Entry>
  ResampleDescBuilder& setPostPadding(int64_t rank, const Entry* padding) {
    return store_list("post_padding", rank, padding);
  }

 private:
  ResampleDescBuilder& store_list(const std::string& key, int64_t rank, const int64_t* entries) {
    return store(key.c_str(), rank, entries).store((key + "_denominators").c_str(), std::vector<int64_t>());
  }
  ResampleDescBuilder& store_list(const std::string& key, int64_t rank, const cudnnFraction_t* entries) {
    if (!draft_.can_read(rank, entries, CUDNN_DIM_MAX)) return *this;
    std::vector<int64_t> numerators;
    std::vector<int64_t> denominators;
    for (int64_t axis = 0; axis < rank; ++axis) {
      numerators.push_back(entries[axis].numerator);
      denominators.push_back(entries[axis].denominator);
    }
    return store(key.c_str(), numerators).store((key + "_denominators").c_str(), denominators);
  }
};

class RngDesc : public opgraph::compat::Settings {
 public:
  using Settings::Settings;

  opgraph::compat::AnyDistribution getDistribution() const { return enumerator<RngDistribution_t>("distribution"); }
  double getBernoulliDistProbability() const { return data().real("bernoulli_probability"); }
  double getNormalDistMean() const { return data().real("normal_mean"); }
  double getNormalDistStdDev() const { return data().real("normal_standard_deviation"); }
  double getUniformDistMax() const { return data().real("uniform_maximum"); }
  double getUniformDistMin() const { return data().real("uniform_minimum"); }
};

class RngDescBuilder
    : public opgraph::compat::SettingsBuilder<RngDescBuilder, RngDesc, DescriptorType_t::RNG_DESCRIPTOR> {
 public:
  RngDescBuilder& setRngDistribution(opgraph::compat::AnyDistribution kind) { return store("distribution", kind); }
  /// The chance of a 1.
  RngDescBuilder& setBernoulliDistProbability(double chance) { return store("bernoulli_probability", chance); }
  RngDescBuilder& setNormalDistMean(double mean) { return store("normal_mean", mean); }
  RngDescBuilder& setNormalDistStdDev(double deviation) { return store("normal_standard_deviation", deviation); }
  RngDescBuilder& setNormalDistParams(double mean, double deviation) {
    return setNormalDistMean(mean).setNormalDistStdDev(deviation);
  }
  RngDescBuilder& setUniformDistMax(double max) { return store("uniform_maximum", max); }
  RngDescBuilder& setUniformDistMin(double min) { return store("uniform_minimum", min); }
  RngDescBuilder& setUniformDistParams(double max, double min) { return setUniformDistMax(max).setUniformDistMin(min); }
};

using PointwiseDesc = PointWiseDesc;
using PointwiseDescBuilder = PointWiseDescBuilder;

using ConvDesc_v8 = ConvDesc;
using ConvDescBuilder_v8 = ConvDescBuilder;
using PointWiseDesc_v8 = PointWiseDesc;
using PointWiseDescBuilder_v8 = PointWiseDescBuilder;
using MatMulDesc_v8 = MatMulDesc;
using MatMulDescBuilder_v8 = MatMulDescBuilder;
using ReductionDesc_v8 = ReductionDesc;
using ReductionDescBuilder_v8 = ReductionDescBuilder;
using ResampleDesc_v8 = ResampleDesc;
using ResampleDescBuilder_v8 = ResampleDescBuilder;
using RngDesc_v8 = RngDesc;
using RngDescBuilder_v8 = RngDescBuilder;

}  // namespace cudnn_frontend
