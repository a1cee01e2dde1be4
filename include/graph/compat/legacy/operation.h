// v0.x: operations, and the graph that they form.
#pragma once

#include <vector>

#include "settings.h"
#include "tensor.h"

namespace cudnn_frontend {

/// Equal for two operations, or two graphs, exactly when a plan for one suits the other.
using feature_vector_t = std::vector<int64_t>;

/// The frontend's limit, which does not apply.
inline constexpr int64_t MAX_OPGRAPH_OPS = 50;

class Operation : public opgraph::compat::Product<opgraph::legacy::OperationDescriptor> {
 public:
  using Product::Product;

  ManagedOpaqueDescriptor getOutputTensor() const { return data().output; }
  const std::string& getTag() const { return data().tag; }
  const feature_vector_t& getFeatureVector() const { return data().features; }
};

class OperationBuilder : public opgraph::compat::Builder<OperationBuilder, Operation> {
 public:
  /// A tensor, or another operation's `getOutputTensor()`.
  struct Operand {
    ManagedOpaqueDescriptor descriptor;

    Operand(const Tensor& tensor) : descriptor(tensor.get_desc()) {}
    Operand(ManagedOpaqueDescriptor tensor) : descriptor(std::move(tensor)) {}
  };

  explicit OperationBuilder(opgraph::compat::AnyDescriptorType kind) { draft_.kind = kind; }

  OperationBuilder& setxDesc(const Operand& x) { return connect("x", x); }
  OperationBuilder& setyDesc(const Operand& y) { return connect("y", y); }
  OperationBuilder& setdxDesc(const Operand& dx) { return connect("dx", dx); }
  OperationBuilder& setdyDesc(const Operand& dy) { return connect("dy", dy); }
  OperationBuilder& setComputeType(opgraph::compat::AnyDataType type) { return set(draft_.compute_type, type); }
  OperationBuilder& setMathPrecision(opgraph::compat::AnyDataType type) { return setComputeType(type); }

  /// A convolution or a resampling writes alpha * its result + beta * what its output held. A pointwise operation
  /// first multiplies x by alpha, and b (or dy) by alpha2.
  OperationBuilder& setAlpha(double alpha) { return set(draft_.alpha, alpha); }
  OperationBuilder& setAlpha2(double alpha2) { return set(draft_.alpha2, alpha2); }
  OperationBuilder& setBeta(double beta) { return set(draft_.beta, beta); }

  // Convolutions. The backward ones also take their gradients by the forward names.
  OperationBuilder& setcDesc(const ConvDesc& settings) { return set(draft_.settings, settings.get_desc()); }
  OperationBuilder& setwDesc(const Operand& w) { return connect("w", w); }
  OperationBuilder& setdwDesc(const Operand& dw) { return connect("dw", dw); }

  // Pointwise: y = f(x), f(x, b) or t ? x : b; in a backward mode, dx = dy * f'(x).
  OperationBuilder& setpwDesc(const PointWiseDesc& settings) { return set(draft_.settings, settings.get_desc()); }
  OperationBuilder& setbDesc(const Operand& b) { return connect("b", b); }
  OperationBuilder& settDesc(const Operand& t) { return connect("t", t); }

  OperationBuilder& setmatmulDesc(const MatMulDesc& settings) { return set(draft_.settings, settings.get_desc()); }
  OperationBuilder& setaMatDesc(const Operand& a) { return connect("aMat", a); }
  OperationBuilder& setbMatDesc(const Operand& b) { return connect("bMat", b); }
  OperationBuilder& setcMatDesc(const Operand& c) { return connect("cMat", c); }
  OperationBuilder& setmOverrideDesc(const Operand& sizes) { return connect("mOverride", sizes); }
  OperationBuilder& setnOverrideDesc(const Operand& sizes) { return connect("nOverride", sizes); }
  OperationBuilder& setkOverrideDesc(const Operand& sizes) { return connect("kOverride", sizes); }

  OperationBuilder& setreductionDesc(const ReductionDesc& settings) {
    return set(draft_.settings, settings.get_desc());
  }

  OperationBuilder& setResampleDesc(const ResampleDesc& settings) { return set(draft_.settings, settings.get_desc()); }
  OperationBuilder& setidxDesc(const Operand& index) { return connect("idx", index); }

  OperationBuilder& setReshapeMode(ReshapeMode_t mode) { return set(draft_.reshape_mode, mode); }

  OperationBuilder& setRngDesc(const RngDesc& settings) { return set(draft_.settings, settings.get_desc()); }
  OperationBuilder& setSeed(int64_t seed) { return set(draft_.seed, seed); }
  OperationBuilder& setSeedDesc(const Operand& seed) { return connect("seed", seed); }
  OperationBuilder& setOffsetDesc(const Operand& offset) { return connect("offset", offset); }

  OperationBuilder& setcontainerDesc(const Operand& container) { return connect("container", container); }
  OperationBuilder& setpageTableDesc(const Operand& table) { return connect("pageTable", table); }
  OperationBuilder& setsequenceDesc(const Operand& lengths) { return connect("sequence", lengths); }

  // Norms.
  OperationBuilder& setNormalizationMode(opgraph::compat::AnyNormMode mode) { return set(draft_.norm_mode, mode); }
  OperationBuilder& setNormFwdPhase(opgraph::compat::AnyNormPhase phase) { return set(draft_.phase, phase); }
  OperationBuilder& setScale(const Operand& scale) { return connect("scale", scale); }
  OperationBuilder& setBias(const Operand& bias) { return connect("bias", bias); }
  OperationBuilder& setScaleAndBias(const Operand& scale, const Operand& bias) { return setScale(scale).setBias(bias); }
  OperationBuilder& setDScale(const Operand& dscale) { return connect("dScale", dscale); }
  OperationBuilder& setDBias(const Operand& dbias) { return connect("dBias", dbias); }
  OperationBuilder& setDScaleAndDBias(const Operand& dscale, const Operand& dbias) {
    return setDScale(dscale).setDBias(dbias);
  }
  OperationBuilder& setSavedInvVar(const Operand& inv_variance) { return connect("savedInvVar", inv_variance); }
  OperationBuilder& setSavedMeanAndInvVar(const Operand& mean, const Operand& inv_variance) {
    return connect("savedMean", mean).setSavedInvVar(inv_variance);
  }
  OperationBuilder& setPrevRunningMeanAndVar(const Operand& mean, const Operand& variance) {
    return connect("prevRunningMean", mean).connect("prevRunningVar", variance);
  }
  OperationBuilder& setNextRunningMeanAndVar(const Operand& mean, const Operand& variance) {
    return connect("nextRunningMean", mean).connect("nextRunningVar", variance);
  }
  OperationBuilder& setEpsilonTensor(const Operand& epsilon) { return connect("epsilon", epsilon); }
  OperationBuilder& setExpDecayFactorTensor(const Operand& momentum) { return connect("expDecayFactor", momentum); }
  OperationBuilder& addPeerStatTensor(const Operand& peer) {
    draft_.peers.push_back(peer.descriptor);
    return *this;
  }
  OperationBuilder& setPeerStatTensor(const std::vector<Tensor>& peers) {
    for (const Tensor& peer : peers) addPeerStatTensor(peer);
    return *this;
  }

  // Batch norm in parts.
  OperationBuilder& setGenStatsMode(cudnnGenStatsMode_t /*the_only_one*/) { return *this; }
  OperationBuilder& setBNFinalizeMode(cudnnBnFinalizeStatsMode_t mode) {
    const bool is_training = mode == CUDNN_BN_FINALIZE_STATISTICS_TRAINING;
    return setNormFwdPhase(is_training ? NormFwdPhase_t::TRAINING : NormFwdPhase_t::INFERENCE);
  }
  OperationBuilder& setSumDesc(const Operand& sum) { return connect("sum", sum); }
  OperationBuilder& setSqSumDesc(const Operand& square_sum) { return connect("sqSum", square_sum); }
  OperationBuilder& setAccumCountTensor(const Operand& count) { return connect("accumCount", count); }
  OperationBuilder& setEqScaleAndBias(const Operand& scale, const Operand& bias) {
    return connect("eqScale", scale).connect("eqBias", bias);
  }
  OperationBuilder& setEqScalesAndBias(const Operand& dy_scale, const Operand& x_scale, const Operand& bias) {
    return connect("eqDyScale", dy_scale).connect("eqXScale", x_scale).connect("eqBias", bias);
  }

 private:
  OperationBuilder& connect(const char* role, const Operand& tensor) {
    draft_.connect(role, tensor.descriptor);
    return *this;
  }
};

class OperationGraph : public opgraph::compat::Product<opgraph::legacy::GraphDescriptor> {
 public:
  using Product::Product;

  int64_t getEngineCount() const { return Data::engine_count(); }
  uint64_t getOpCount() const { return getOps().size(); }
  const std::vector<ManagedOpaqueDescriptor>& getOps() const { return data().operations; }
  /// Each operation's tag, followed by "_".
  const std::string& getTag() const { return data().tag; }
  const feature_vector_t& getFeatureVector() const { return features_; }
  bool setFeatureVector(feature_vector_t features) {
    features_ = std::move(features);
    return true;
  }

 private:
  feature_vector_t features_ = data().features;
};

class OperationGraphBuilder : public opgraph::compat::Builder<OperationGraphBuilder, OperationGraph> {
 public:
  /// A cudnnHandle_t, or a handle of opgraph's such as `Handle::cpu()`.
  OperationGraphBuilder& setHandle(const opgraph::Handle& handle) { return set(draft_.handle, handle); }
  /// The operations may come in any order.
  OperationGraphBuilder& setOperationGraph(int64_t count, const Operation* const* operations) {
    draft_.operations.clear();
    if (!draft_.can_read(count, operations)) return *this;
    for (int64_t i = 0; i < count; ++i) {
      draft_.operations.push_back(operations[i] != nullptr ? operations[i]->get_desc() : nullptr);
    }
    return *this;
  }
  OperationGraphBuilder& setOperationGraph(const std::vector<Operation>& operations) {
    draft_.operations.clear();
    for (const Operation& operation : operations) draft_.operations.push_back(operation.get_desc());
    return *this;
  }
  OperationGraphBuilder& setIsDynamicShapeEnabled(bool value) { return set(draft_.is_dynamic_shape_enabled, value); }
  OperationGraphBuilder& setIsOverrideShapeEnabled(bool value) { return set(draft_.is_override_shape_enabled, value); }
};

using Operation_v8 = Operation;
using OperationBuilder_v8 = OperationBuilder;
using OperationGraph_v8 = OperationGraph;
using OperationGraphBuilder_v8 = OperationGraphBuilder;

}  // namespace cudnn_frontend
