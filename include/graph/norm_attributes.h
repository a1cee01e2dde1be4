// The settings of the normalisations. Epsilon and momentum are tensors of one element.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/attributes.h"

namespace opgraph {

template <class Self>
class NormAttributesOf : public AttributesOf<Self> {
 public:
  /// Required. TRAINING also gives the statistics.
  Self& set_forward_phase(NormFwdPhase phase) { return this->set("forward_phase", phase); }
  Self& set_epsilon(const TensorPtr& epsilon) { return this->input("EPSILON", epsilon); }
  Self& set_epsilon(float epsilon) { return set_epsilon(std::make_shared<Tensor>(epsilon)); }
  NormFwdPhase get_forward_phase() const { return this->get_or("forward_phase", NormFwdPhase::NOT_SET); }
};

template <class Self>
class NormBackwardAttributesOf : public AttributesOf<Self> {
 public:
  OPGRAPH_INPUTS(DY, X, SCALE, MEAN, INV_VARIANCE, EPSILON)
  OPGRAPH_OUTPUTS(DX, DSCALE, DBIAS)
  /// For when there are no saved statistics, which are then computed again.
  Self& set_epsilon(const TensorPtr& epsilon) { return this->input("EPSILON", epsilon); }
  Self& set_saved_mean_and_inv_variance(const TensorPtr& mean, const TensorPtr& inv_variance) {
    this->input("MEAN", mean);
    return this->input("INV_VARIANCE", inv_variance);
  }
};

template <class Self>
class RunningStatsAttributesOf : public AttributesOf<Self> {
 public:
  Self& set_previous_running_stats(const TensorPtr& mean, const TensorPtr& variance, const TensorPtr& momentum) {
    this->input("PREV_RUNNING_MEAN", mean);
    this->input("PREV_RUNNING_VAR", variance);
    return this->input("MOMENTUM", momentum);
  }
  bool has_running_stats() const {
    return this->has_input("PREV_RUNNING_MEAN") && this->has_input("PREV_RUNNING_VAR") && this->has_input("MOMENTUM");
  }
};

class LayernormAttributes : public NormAttributesOf<LayernormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON)
  OPGRAPH_OUTPUTS(Y, MEAN, INV_VARIANCE)
};

class AdaLayernormAttributes : public NormAttributesOf<AdaLayernormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON)
  OPGRAPH_OUTPUTS(Y, MEAN, INV_VARIANCE)
};

class InstancenormAttributes : public NormAttributesOf<InstancenormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON)
  OPGRAPH_OUTPUTS(Y, MEAN, INV_VARIANCE)
};

class GroupNormAttributes : public NormAttributesOf<GroupNormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON)
  OPGRAPH_OUTPUTS(Y, MEAN, INV_VARIANCE)
  /// Required: the number of groups into which the channels fall.
  GroupNormAttributes& set_group_count(int64_t count) { return set("group_count", count); }
};

class RmsnormAttributes : public NormAttributesOf<RmsnormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON)
  OPGRAPH_OUTPUTS(Y, INV_VARIANCE)
  RmsnormAttributes& set_bias(const TensorPtr& bias) { return input("BIAS", bias); }
};

class LayernormBackwardAttributes : public NormBackwardAttributesOf<LayernormBackwardAttributes> {};
class AdaLayernormBackwardAttributes : public NormBackwardAttributesOf<AdaLayernormBackwardAttributes> {};
class InstancenormBackwardAttributes : public NormBackwardAttributesOf<InstancenormBackwardAttributes> {};

class RmsnormBackwardAttributes : public AttributesOf<RmsnormBackwardAttributes> {
 public:
  OPGRAPH_INPUTS(DY, X, SCALE, INV_VARIANCE)
  OPGRAPH_OUTPUTS(DX, Dscale, Dbias)
  /// A setter, and required.
  RmsnormBackwardAttributes& has_dbias(bool value) { return set("has_dbias", value); }
  bool get_has_dbias() const { return get_or("has_dbias", false); }
};

// Batch norm, whole and in parts.

class BatchnormAttributes : public RunningStatsAttributesOf<BatchnormAttributes> {
 public:
  OPGRAPH_INPUTS(X, SCALE, BIAS, EPSILON, PREV_RUNNING_MEAN, PREV_RUNNING_VAR, MOMENTUM)
  OPGRAPH_OUTPUTS(Y, MEAN, INV_VARIANCE, NEXT_RUNNING_MEAN, NEXT_RUNNING_VAR)
  BatchnormAttributes& set_epsilon(const TensorPtr& epsilon) { return input("EPSILON", epsilon); }
  BatchnormAttributes& set_peer_stats(const std::vector<TensorPtr>& peer_stats);
};

class BatchnormBackwardAttributes : public NormBackwardAttributesOf<BatchnormBackwardAttributes> {
 public:
  BatchnormBackwardAttributes& set_peer_stats(const std::vector<TensorPtr>& peer_stats);
};

class BatchnormInferenceAttributes : public AttributesOf<BatchnormInferenceAttributes> {
 public:
  OPGRAPH_INPUTS(X, MEAN, INV_VARIANCE, SCALE, BIAS)
  OPGRAPH_OUTPUTS(Y)
};

class GenstatsAttributes : public AttributesOf<GenstatsAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(SUM, SQ_SUM)
};

class BnFinalizeAttributes : public RunningStatsAttributesOf<BnFinalizeAttributes> {
 public:
  OPGRAPH_INPUTS(SUM, SQ_SUM, SCALE, BIAS, EPSILON, ACCUM_COUNT, PREV_RUNNING_MEAN, PREV_RUNNING_VAR, MOMENTUM)
  OPGRAPH_OUTPUTS(EQ_SCALE, EQ_BIAS, MEAN, INV_VARIANCE, NEXT_RUNNING_MEAN, NEXT_RUNNING_VAR)
};

class DbnWeightAttributes : public AttributesOf<DbnWeightAttributes> {
 public:
  OPGRAPH_INPUTS(DY, X, MEAN, INV_VARIANCE, SCALE)
  OPGRAPH_OUTPUTS(DSCALE, DBIAS, EQ_SCALE_DY, EQ_SCALE_X, EQ_BIAS)
};

}  // namespace opgraph
