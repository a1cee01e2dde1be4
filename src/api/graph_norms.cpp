// Graph: the normalisations.
#include "api/new_node.h"
#include "ops/rows.h"

namespace opgraph {

using api::NewNode;

namespace {

template <class NormAttributes>
Tensors<3> add_norm(Graph* graph, const ir::Op& op, const TensorPtr& x, const TensorPtr& scale, const TensorPtr& bias,
                    const NormAttributes& attributes) {
  NewNode node(graph, op, attributes, {{"X", x}, {"SCALE", scale}, {"BIAS", bias}});
  const bool is_training = attributes.get_forward_phase() == NormFwdPhase::TRAINING;
  return {node.result("Y"), node.result("MEAN", is_training), node.result("INV_VARIANCE", is_training)};
}

Tensors<3> add_norm_backward(Graph* graph, const ir::Op& op, const TensorPtr& dy, const TensorPtr& x,
                             const TensorPtr& scale, const Attributes& attributes) {
  return NewNode(graph, op, attributes, {{"DY", dy}, {"X", x}, {"SCALE", scale}}).results("DX", "DSCALE", "DBIAS");
}

}  // namespace

Tensors<3> Graph::layernorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const LayernormAttributes& attributes) {
  return add_norm(this, ops::kLayerNorm, x, scale, bias, attributes);
}

Tensors<3> Graph::adalayernorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const AdaLayernormAttributes& attributes) {
  return add_norm(this, ops::kAdaLayerNorm, x, scale, bias, attributes);
}

Tensors<3> Graph::instancenorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const InstancenormAttributes& attributes) {
  return add_norm(this, ops::kInstanceNorm, x, scale, bias, attributes);
}

Tensors<3> Graph::group_norm(TensorPtr x, TensorPtr scale, TensorPtr bias, const GroupNormAttributes& attributes) {
  return add_norm(this, ops::kGroupNorm, x, scale, bias, attributes);
}

Tensors<2> Graph::rmsnorm(TensorPtr x, TensorPtr scale, const RmsnormAttributes& attributes) {
  NewNode node(this, ops::kRmsNorm, attributes, {{"X", x}, {"SCALE", scale}});
  return {node.result("Y"), node.result("INV_VARIANCE", attributes.get_forward_phase() == NormFwdPhase::TRAINING)};
}

Tensors<5> Graph::batchnorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const BatchnormAttributes& attributes) {
  NewNode node(this, ops::kBatchNorm, attributes, {{"X", x}, {"SCALE", scale}, {"BIAS", bias}});
  return {node.result("Y"), node.result("MEAN"), node.result("INV_VARIANCE"),
          node.result("NEXT_RUNNING_MEAN", attributes.has_running_stats()),
          node.result("NEXT_RUNNING_VAR", attributes.has_running_stats())};
}

TensorPtr Graph::batchnorm_inference(TensorPtr x, TensorPtr mean, TensorPtr inv_variance, TensorPtr scale,
                                     TensorPtr bias, const BatchnormInferenceAttributes& attributes) {
  NewNode node(this, ops::kBatchNormInference, attributes,
               {{"X", x}, {"MEAN", mean}, {"INV_VARIANCE", inv_variance}, {"SCALE", scale}, {"BIAS", bias}});
  return node.result("Y");
}

Tensors<3> Graph::layernorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                     const LayernormBackwardAttributes& attributes) {
  return add_norm_backward(this, ops::kLayerNormBackward, dy, x, scale, attributes);
}

Tensors<3> Graph::adalayernorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                        const AdaLayernormBackwardAttributes& attributes) {
  return add_norm_backward(this, ops::kAdaLayerNormBackward, dy, x, scale, attributes);
}

Tensors<3> Graph::instancenorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                        const InstancenormBackwardAttributes& attributes) {
  return add_norm_backward(this, ops::kInstanceNormBackward, dy, x, scale, attributes);
}

Tensors<3> Graph::batchnorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                     const BatchnormBackwardAttributes& attributes) {
  return add_norm_backward(this, ops::kBatchNormBackward, dy, x, scale, attributes);
}

Tensors<3> Graph::rmsnorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale, TensorPtr inv_variance,
                                   const RmsnormBackwardAttributes& attributes) {
  NewNode node(this, ops::kRmsNormBackward, attributes,
               {{"DY", dy}, {"X", x}, {"SCALE", scale}, {"INV_VARIANCE", inv_variance}});
  return {node.result("DX"), node.result("Dscale"), node.result("Dbias", attributes.get_has_dbias())};
}

Tensors<2> Graph::genstats(TensorPtr x, const GenstatsAttributes& attributes) {
  const Tensors<2> sums = NewNode(this, ops::kGenstats, attributes, {{"X", x}}).results("SUM", "SQ_SUM");
  sums[0]->set_name(attributes.name + "_sum_output");
  sums[1]->set_name(attributes.name + "_sq_sum_output");
  return sums;
}

Tensors<6> Graph::bn_finalize(TensorPtr sum, TensorPtr sq_sum, TensorPtr scale, TensorPtr bias, TensorPtr epsilon,
                              TensorPtr accum_count, const BnFinalizeAttributes& attributes) {
  NewNode node(this, ops::kBnFinalize, attributes,
               {{"SUM", sum},
                {"SQ_SUM", sq_sum},
                {"SCALE", scale},
                {"BIAS", bias},
                {"EPSILON", epsilon},
                {"ACCUM_COUNT", accum_count}});
  return {node.result("EQ_SCALE"),
          node.result("EQ_BIAS"),
          node.result("MEAN"),
          node.result("INV_VARIANCE"),
          node.result("NEXT_RUNNING_MEAN", attributes.has_running_stats()),
          node.result("NEXT_RUNNING_VAR", attributes.has_running_stats())};
}

Tensors<5> Graph::dbn_weight(TensorPtr dy, TensorPtr x, TensorPtr mean, TensorPtr inv_variance, TensorPtr scale,
                             const DbnWeightAttributes& attributes) {
  NewNode node(this, ops::kDbnWeight, attributes,
               {{"DY", dy}, {"X", x}, {"MEAN", mean}, {"INV_VARIANCE", inv_variance}, {"SCALE", scale}});
  return node.numbered().results("DSCALE", "DBIAS", "EQ_SCALE_DY", "EQ_SCALE_X", "EQ_BIAS");
}

}  // namespace opgraph
