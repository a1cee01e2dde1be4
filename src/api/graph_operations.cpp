// Graph: every operation but the norms, attention and the collectives.
#include "api/new_node.h"
#include "ops/rows.h"

namespace opgraph {

using api::NewNode;

TensorPtr Graph::pointwise(TensorPtr a, const PointwiseAttributes& attributes) {
  return pointwise(a, nullptr, nullptr, attributes);
}

TensorPtr Graph::pointwise(TensorPtr a, TensorPtr b, const PointwiseAttributes& attributes) {
  return pointwise(a, b, nullptr, attributes);
}

TensorPtr Graph::pointwise(TensorPtr a, TensorPtr b, TensorPtr c, const PointwiseAttributes& attributes) {
  NewNode node(this, ops::kPointwise, attributes, {{"IN_0", a}, {"IN_1", b}, {"IN_2", c}});
  return node.numbered().naming_operands().result("OUT_0");
}

TensorPtr Graph::hard_sigmoid(TensorPtr x, const PointwiseAttributes& attributes) {
  return pointwise(x, PointwiseAttributes(attributes).set_mode(PointwiseMode::HARD_SIGMOID_FWD));
}

TensorPtr Graph::hard_swish(TensorPtr x, const PointwiseAttributes& attributes) {
  return pointwise(x, PointwiseAttributes(attributes).set_mode(PointwiseMode::HARD_SWISH_FWD));
}

TensorPtr Graph::reduction(TensorPtr x, const ReductionAttributes& attributes) {
  return NewNode(this, ops::kReduction, attributes, {{"X", x}}).result("Y");
}

TensorPtr Graph::softmax(TensorPtr x, const SoftmaxAttributes& attributes) {
  return NewNode(this, ops::kSoftmax, attributes, {{"X", x}}).result("Y");
}

TensorPtr Graph::rng(TensorPtr seed, TensorPtr offset, const RngAttributes& attributes) {
  return NewNode(this, ops::kRng, attributes, {{"Seed", seed}, {"Offset", offset}}).result("Y");
}

// Matrix products.

TensorPtr Graph::matmul(TensorPtr a, TensorPtr b, const MatmulAttributes& attributes) {
  return NewNode(this, ops::kMatmul, attributes, {{"A", a}, {"B", b}}).numbered().naming_operands().result("C");
}

TensorPtr Graph::moe_grouped_matmul(TensorPtr token, TensorPtr weight, TensorPtr first_token_offset,
                                    TensorPtr token_index, TensorPtr token_ks,
                                    const MoeGroupedMatmulAttributes& attributes) {
  NewNode node(this, ops::kMoeGroupedMatmul, attributes,
               {{"Token", token},
                {"Weight", weight},
                {"FirstTokenOffset", first_token_offset},
                {"TokenIndex", token_index},
                {"TokenKs", token_ks}});
  return node.numbered().result("Output");
}

TensorPtr Graph::moe_grouped_matmul_bwd(TensorPtr doutput, TensorPtr token, TensorPtr first_token_offset,
                                        const MoeGroupedMatmulBwdAttributes& attributes) {
  NewNode node(this, ops::kMoeGroupedMatmulBackward, attributes,
               {{"DOutput", doutput}, {"Token", token}, {"FirstTokenOffset", first_token_offset}});
  return node.numbered().result("DWeight");
}

Tensors<2> Graph::block_scale_quantize(TensorPtr x, const BlockScaleQuantizeAttributes& attributes) {
  return NewNode(this, ops::kBlockScaleQuantize, attributes, {{"X", x}}).results("Y", "scale");
}

TensorPtr Graph::block_scale_dequantize(TensorPtr x, TensorPtr scale,
                                        const BlockScaleDequantizeAttributes& attributes) {
  return NewNode(this, ops::kBlockScaleDequantize, attributes, {{"X", x}, {"scale", scale}}).result("Y");
}

// Windows.

TensorPtr Graph::conv_fprop(TensorPtr x, TensorPtr w, const ConvFpropAttributes& attributes) {
  return NewNode(this, ops::kConvFprop, attributes, {{"X", x}, {"W", w}}).numbered().result("Y");
}

TensorPtr Graph::conv_dgrad(TensorPtr dy, TensorPtr w, const ConvDgradAttributes& attributes) {
  return NewNode(this, ops::kConvDgrad, attributes, {{"DY", dy}, {"W", w}}).result("DX");
}

TensorPtr Graph::conv_wgrad(TensorPtr dy, TensorPtr x, const ConvWgradAttributes& attributes) {
  return NewNode(this, ops::kConvWgrad, attributes, {{"DY", dy}, {"X", x}}).result("DW");
}

TensorPtr Graph::causal_conv1d(TensorPtr x, TensorPtr w, TensorPtr bias, const CausalConv1dAttributes& attributes) {
  return NewNode(this, ops::kCausalConv1d, attributes, {{"X", x}, {"W", w}, {"BIAS", bias}}).result("Y");
}

Tensors<3> Graph::causal_conv1d_backward(TensorPtr dy, TensorPtr x, TensorPtr w, TensorPtr bias,
                                         const CausalConv1dBackwardAttributes& attributes) {
  NewNode node(this, ops::kCausalConv1dBackward, attributes, {{"DY", dy}, {"X", x}, {"W", w}, {"BIAS", bias}});
  return {node.result("DX"), node.result("DW"), node.result("DBIAS", bias != nullptr)};
}

Tensors<2> Graph::resample(TensorPtr x, const ResampleAttributes& attributes) {
  NewNode node(this, ops::kResample, attributes, {{"X", x}});
  const bool has_index = attributes.get_generate_index() && attributes.get_resampling_mode() == ResampleMode::MAXPOOL;
  return {node.numbered().result("Y"), node.result("Index", has_index)};
}

// Moving data.

TensorPtr Graph::reshape(TensorPtr x, const ReshapeAttributes& attributes) {
  return NewNode(this, ops::kReshape, attributes, {{"X", x}}).result("Y");
}

TensorPtr Graph::transpose(TensorPtr x, const TransposeAttributes& attributes) {
  return NewNode(this, ops::kTranspose, attributes, {{"X", x}}).result("Y");
}

TensorPtr Graph::slice(TensorPtr x, const SliceAttributes& attributes) {
  return NewNode(this, ops::kSlice, attributes, {{"X", x}}).result("Y");
}

TensorPtr Graph::concatenate(std::vector<TensorPtr> parts, const ConcatenateAttributes& attributes) {
  ConcatenateAttributes with_parts = attributes;
  with_parts.extra_inputs = std::move(parts);
  return NewNode(this, ops::kConcatenate, with_parts, {}).numbered().result("Y");
}

TensorPtr Graph::gather(TensorPtr x, TensorPtr index, const GatherAttributes& attributes) {
  return NewNode(this, ops::kGather, attributes, {{"X", x}, {"INDEX", index}}).result("Y");
}

TensorPtr Graph::scatter(TensorPtr x, TensorPtr index, TensorPtr updates, const ScatterAttributes& attributes) {
  return NewNode(this, ops::kScatter, attributes, {{"X", x}, {"INDEX", index}, {"UPDATES", updates}}).result("Y");
}

TensorPtr Graph::pad(TensorPtr x, const PadAttributes& attributes) {
  return NewNode(this, ops::kPad, attributes, {{"X", x}}).result("Y");
}

}  // namespace opgraph
