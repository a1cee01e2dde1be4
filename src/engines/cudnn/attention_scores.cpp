#include "engines/cudnn/attention_scores.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "engines/cudnn/pointwise.h"
#include "ops/ops.h"

namespace opgraph::cudnn {
namespace {

/// A value's strides, with those that mean nothing replaced by what a packed tensor would have.
Dims plausible_strides(const ir::Value& value) {
  const Dims& dims = value.dims;
  Dims strides = value.strides;
  if (dims[3] == 1) strides[3] = 1;
  if (dims[2] == 1) strides[2] = dims[3];
  if (dims[1] == 1) strides[1] = dims[2] * strides[2];
  if (dims[0] == 1) strides[0] = std::max(dims[1] * strides[1], dims[2] * strides[2]);
  return strides;
}

Dims transposed(Dims values) {
  std::swap(values[2], values[3]);
  return values;
}

ir::ValueId find_port(const ir::Node& node, std::string_view name) {
  const bool is_input = std::ranges::count(node.op->inputs, name, &ir::Port::name) != 0;
  return is_input ? node.input(name) : node.output(name);
}

}  // namespace

AttentionScores::AttentionScores(OperationGraph& graph, const ir::Graph& piece, bool is_scale_positive)
    : graph_(graph),
      piece_(piece),
      node_(piece.nodes.front()),
      sizes_(ops::attention_sizes(piece, node_)),
      scale_(graph.scalar(piece[node_.input("SCALE")], 4)) {
  if (!is_scale_positive) signed_scale_ = std::exchange(scale_, number(1));
  if (node_.subgraph) modifier_ = ops::placed_modifier(piece, node_);
}

Tensor AttentionScores::port(std::string_view name, bool is_transposed) {
  const ir::Value& value = piece_[find_port(node_, name)];
  const Dims strides = plausible_strides(value);
  return is_transposed ? graph_.bound(value, transposed(value.dims), transposed(strides))
                       : graph_.bound(value, value.dims, strides);
}

Tensor AttentionScores::bias() {
  const ir::Value& value = piece_[node_.input("BIAS")];
  if (node_.is(ops::kAttention) || value.dims[2] == sizes_.q_row_size) return port("BIAS");
  // The backward pass (9.19) steps through the rows of a bias even if there is only one.
  Dims dims = value.dims;
  Dims strides = plausible_strides(value);
  dims[2] = sizes_.q_row_size;
  strides[2] = 0;
  return graph_.bound(value, dims, strides);
}

Tensor AttentionScores::score_tensor(DataType type) {
  return graph_.intermediate(type, {sizes_.batch_size, sizes_.q_head_size, sizes_.q_row_size, sizes_.kv_row_size});
}

Tensor AttentionScores::row_tensor() {
  return graph_.intermediate(DataType::FLOAT, {sizes_.batch_size, sizes_.q_head_size, sizes_.q_row_size, 1});
}

Tensor AttentionScores::number(double value) { return graph_.constant(Scalar::of(DataType::FLOAT, value), 4); }
Tensor AttentionScores::integer(int64_t value) {
  return graph_.constant(Scalar::of_integer(DataType::INT32, value), 4);
}

Tensor AttentionScores::apply(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands, DataType result_type) {
  return graph_.pointwise(mode, DataType::FLOAT, operands, graph_.intermediate(result_type, operands[0].dims));
}

Tensor AttentionScores::multiply(const Tensor& a, const Tensor& b, const Tensor& result) {
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  Descriptor operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize("describe a matrix product");
  graph_.add(operation.set(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings)
                 .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                 .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                 .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor));
  return result;
}

Tensor AttentionScores::scores(const Tensor& q, const Tensor& transposed_k) {
  Tensor s = apply(CUDNN_POINTWISE_MUL, {multiply(q, transposed_k, score_tensor()), scale_});
  if (signed_scale_) s = apply(CUDNN_POINTWISE_MUL, {s, *signed_scale_});
  s = modify(ops::kScoreIn, ops::kScoreOut, s);
  if (node_.has_input("BIAS")) s = apply(CUDNN_POINTWISE_ADD, {s, bias()});
  if (node_.has_input("SLOPES")) {
    const Tensor row = index(s, 2, DataType::INT32);
    const Tensor distance = integer_step(CUDNN_POINTWISE_SUB, index(s, 3, DataType::INT32), row);
    s = apply(CUDNN_POINTWISE_ADD, {s, apply(CUDNN_POINTWISE_MUL, {distance, port("SLOPES")})});
  }
  return s;
}

Tensor AttentionScores::score_gradient(const Tensor& gradient) {
  Tensor result = modify(ops::kGradientIn, ops::kGradientOut, gradient);
  if (signed_scale_) result = apply(CUDNN_POINTWISE_MUL, {result, *signed_scale_});
  return apply(CUDNN_POINTWISE_MUL, {result, scale_});
}

Tensor AttentionScores::modify(ops::ModifierUid in, ops::ModifierUid out, const Tensor& x) {
  if (modifier_.find_uid(in) != ir::kNone) modifier_tensors_.emplace(modifier_.find_uid(in), x);
  return modifier_.find_uid(out) == ir::kNone ? x : modifier_value(modifier_.find_uid(out));
}

Tensor AttentionScores::modifier_value(ir::ValueId id) {
  if (modifier_tensors_.contains(id)) return modifier_tensors_.at(id);
  const auto producer = std::ranges::find(modifier_.nodes, id, [](const ir::Node& node) { return node.outputs[0]; });
  if (producer == modifier_.nodes.end()) {
    const ir::Value& value = modifier_[id];
    return graph_.scalar(
        value.is_constant() ? value : piece_[node_.extra_inputs()[value.uid.value() - ops::kFirstCapture]], 4);
  }
  std::vector<Tensor> operands;
  for (const ir::ValueId operand : ir::connected(producer->inputs)) operands.push_back(modifier_value(operand));
  // A result is copied out of the modifier for the sake of its uid, which means nothing to cuDNN.
  const Tensor result = ops::is_pointwise(*producer, PointwiseMode::IDENTITY)
                            ? operands[0]
                            : add_pointwise(graph_, *producer, operands, score_tensor());
  return modifier_tensors_.emplace(id, result).first->second;
}

Tensor AttentionScores::index(const Tensor& scores, int64_t axis, DataType compute_type) {
  Descriptor settings = pointwise_settings(CUDNN_POINTWISE_GEN_INDEX, compute_type);
  settings.set(CUDNN_ATTR_POINTWISE_AXIS, axis).finalize("describe an index");
  return graph_.pointwise(settings, {scores}, score_tensor(DataType::INT32));
}

Tensor AttentionScores::integer_step(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b) {
  return graph_.pointwise(mode, DataType::INT32, {a, b}, score_tensor(DataType::INT32));
}

Tensor AttentionScores::compare(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b) {
  return graph_.pointwise(mode, DataType::BOOLEAN, {a, b}, score_tensor(DataType::BOOLEAN));
}

Tensor AttentionScores::keep_where(const Tensor& is_visible, const Tensor& scores) {
  return apply(CUDNN_POINTWISE_BINARY_SELECT, {scores, number(-std::numeric_limits<double>::infinity()), is_visible});
}

Tensor AttentionScores::mask_band(Tensor scores) {
  // A bound that is too far away to hide a key is left out.
  const int64_t reach = sizes_.q_row_size + sizes_.kv_row_size;
  const int64_t right_reach = node_.get<bool>("is_bottom_right") ? sizes_.q_row_size : sizes_.kv_row_size;
  if (node_.get_or("right_bound", reach) < right_reach - 1) scores = mask_right(scores);
  return node_.get_or("left_bound", reach) < reach ? mask_left(scores) : scores;
}

Tensor AttentionScores::mask_right(const Tensor& scores) {
  Tensor limit = index(scores, 2, DataType::FLOAT);
  const Tensor col = index(scores, 3, DataType::FLOAT);
  if (node_.get<bool>("is_bottom_right")) {
    limit = integer_step(CUDNN_POINTWISE_ADD, limit, integer(sizes_.kv_row_size));
    limit = integer_step(CUDNN_POINTWISE_SUB, limit, integer(sizes_.q_row_size));
  }
  const auto bound = node_.get<int64_t>("right_bound");
  if (bound != 0) limit = integer_step(CUDNN_POINTWISE_ADD, limit, integer(bound));
  return keep_where(compare(CUDNN_POINTWISE_CMP_GE, limit, col), scores);
}

Tensor AttentionScores::mask_left(const Tensor& scores) {
  const Tensor row = index(scores, 2, DataType::FLOAT);
  const int64_t shift = node_.get<bool>("is_bottom_right") ? sizes_.kv_row_size - sizes_.q_row_size : 0;
  const Tensor bound = number(static_cast<double>(node_.get<int64_t>("left_bound") - shift));
  const Tensor limit = apply(CUDNN_POINTWISE_ADD, {index(scores, 3, DataType::FLOAT), bound});
  return keep_where(compare(CUDNN_POINTWISE_CMP_GT, limit, row), scores);
}

Tensor AttentionScores::dropout_mask() {
  Descriptor settings(CUDNN_BACKEND_RNG_DESCRIPTOR);
  settings.set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
      .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, 1 - node_.get<double>("dropout_probability"))
      .finalize("describe dropout");
  Tensor mask = node_.has_output("RNG_DUMP") ? port("RNG_DUMP") : score_tensor();
  const auto number = [&](std::string_view name) {
    return graph_.scalar(piece_[node_.input(name)], 4, DataType::INT64).descriptor;
  };
  graph_.add(Descriptor(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
                 .set(CUDNN_ATTR_OPERATION_RNG_DESC, settings)
                 .set(CUDNN_ATTR_OPERATION_RNG_SEED, number("SEED"))
                 .set(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, number("OFFSET"))
                 .set(CUDNN_ATTR_OPERATION_RNG_YDESC, mask.descriptor));
  return mask;
}

}  // namespace opgraph::cudnn
