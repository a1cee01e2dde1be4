#include "ops/norm.h"

#include <array>
#include <utility>

#include "ops/rows.h"

namespace opgraph::ops {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kRunningStatistics = {
    {{"PREV_RUNNING_MEAN", "NEXT_RUNNING_MEAN"}, {"PREV_RUNNING_VAR", "NEXT_RUNNING_VAR"}}};

void infer_norm_result(Inference& in) {
  check_norm_parameter(in, "SCALE");
  check_norm_parameter(in, "BIAS");
  in.check_scalar("EPSILON");
  in.give_same("Y", in["X"]);
}

void infer_norm(Inference& in) {
  infer_norm_result(in);
  const Dims dims = statistics_dims(in.graph(), in.node());
  const Dims order = is_per_channel_norm(in.node()) ? channels_last_order(dims.size()) : order_like(in["X"]);
  in.give("MEAN", dims, order);
  in.give("INV_VARIANCE", dims, order);
  infer_running_statistics(in, dims);
}

/// Defines the statistics of `x` over the axes on which `dims` has ones, and gives `x` normalised.
Expression normalize(const Expansion& op, const Expression& x, const Dims& dims) {
  const bool is_centred = !op.node().is(kRmsNorm);
  const Expression mean = is_centred ? x.mean(dims) : 0;
  const Expression centred = is_centred ? x - mean : x;
  const Expression variance = (centred * centred).mean(dims);
  const Expression inverse_deviation = rsqrt(variance + op["EPSILON"].reshape({1}));
  op.define("MEAN", mean);
  op.define("INV_VARIANCE", inverse_deviation);
  if (op.node().is(kBatchNorm)) {
    const auto count = static_cast<double>(volume(with_size(x.dims(), 1, 1)));
    define_running_statistics(op, mean, variance, op.filled(op.builder().compute_type(), {1}, count));
  }
  return centred * inverse_deviation;
}

void decompose_norm(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  Expression y = normalize(op, op["X"], statistics_dims(builder.graph(), node));
  if (op.has("SCALE")) y = y * norm_parameter(op, "SCALE");
  if (op.has("BIAS")) y = y + norm_parameter(op, "BIAS");
  op.define("Y", y);
}

void infer_group_norm(Inference& in) {
  infer_norm_result(in);
  const Dims& x = in["X"].dims;
  const auto group_count = in.node().get<int64_t>("group_count");
  in.check_value(group_count > 0 && x[1] % group_count == 0, "group_count is ", group_count, ", which must divide the ",
                 x[1], " channels of ", in.mention("X"));
  const Dims dims = with_size(statistics_dims(in.graph(), in.node()), 1, group_count);
  in.give_row_major("MEAN", dims);
  in.give_row_major("INV_VARIANCE", dims);
}

void decompose_group_norm(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const auto group_count = node.get<int64_t>("group_count");
  const auto in_groups = [&](const Expression& tensor) {
    Dims dims = with_size(tensor.dims(), 1, tensor.size(1) / group_count);
    dims.insert(dims.begin() + 1, group_count);
    return tensor.reshape(dims);
  };
  const Expression x = in_groups(op["X"]);
  Expression y = normalize(op, x, with_size(channel_dims(x.dims()), 0, x.size(0)));
  if (op.has("SCALE")) y = y * in_groups(norm_parameter(op, "SCALE"));
  if (op.has("BIAS")) y = y + in_groups(norm_parameter(op, "BIAS"));
  op.define("Y", y.cast(op.output_type("Y")));
}

}  // namespace

const ir::Op kLayerNorm = {
    .tag = "LAYER_NORM",
    .name = "layernorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
    .infer = infer_norm,
    .decompose = decompose_norm,
};

const ir::Op kRmsNorm = {
    .tag = "RMS_NORM",
    .name = "rmsnorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
    .infer = infer_norm,
    .decompose = decompose_norm,
};

const ir::Op kAdaLayerNorm = {
    .tag = "ADA_LAYER_NORM",
    .name = "adalayernorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
    .infer = infer_norm,
    .decompose = decompose_norm,
};

const ir::Op kInstanceNorm = {
    .tag = "INSTANCE_NORM",
    .name = "instancenorm",
    .inputs = {{"X"}, maybe("SCALE"), maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
    .infer = infer_norm,
    .decompose = decompose_norm,
};

const ir::Op kGroupNorm = {
    .tag = "GROUP_NORM",
    .name = "group_norm",
    .inputs = {{"X"}, maybe("SCALE"), maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {choice("forward_phase", NormFwdPhase::INFERENCE), required(integer("group_count"))},
    .infer = infer_group_norm,
    .decompose = decompose_group_norm,
};

const ir::Op kBatchNorm = {
    .tag = "BATCHNORM",
    .name = "batchnorm",
    .inputs = {{"X"},
               maybe("SCALE"),
               maybe("BIAS"),
               {"EPSILON"},
               maybe("PREV_RUNNING_MEAN"),
               maybe("PREV_RUNNING_VAR"),
               maybe("MOMENTUM")},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("NEXT_RUNNING_MEAN"), maybe("NEXT_RUNNING_VAR")},
    .has_extra_inputs = true,  // the peer statistics, which one device has no use for
    .infer = infer_norm,
    .decompose = decompose_norm,
};

bool is_per_channel_norm(const ir::Node& node) {
  return node.is(kBatchNorm) || node.is(kBatchNormBackward) || node.is(kInstanceNorm) ||
         node.is(kInstanceNormBackward) || node.is(kGroupNorm);
}

Dims statistics_dims(const ir::Graph& graph, const ir::Node& node) {
  Dims dims = graph[node.input("X")].dims;
  if (node.is(kBatchNorm) || node.is(kBatchNormBackward)) return channel_dims(dims);
  if (is_per_channel_norm(node)) return with_size(channel_dims(dims), 0, dims[0]);
  const Dims scale = with_rank(graph[node.input("SCALE")].dims, dims.size());
  const bool is_adaptive = node.is(kAdaLayerNorm) || node.is(kAdaLayerNormBackward);
  for (size_t axis = is_adaptive ? 1 : 0; axis < dims.size(); ++axis) {
    if (scale[axis] != 1) dims[axis] = 1;
  }
  return dims;
}

void check_norm_parameter(const Inference& in, std::string_view port) {
  if (is_per_channel_norm(in.node())) {
    in.check_rank("X", 2);
    in.check_elements(port, channel_dims(in["X"].dims));
  } else {
    in.check_rank(port, 1, in["X"].rank());
    in.check_broadcasts(port, in["X"].dims);
  }
}

Expression norm_parameter(const Expansion& op, std::string_view port) {
  const Dims x = op["X"].dims();
  return is_per_channel_norm(op.node()) ? op[port].reshape(channel_dims(x)) : op[port].with_rank(x.size());
}

void infer_running_statistics(Inference& in, const Dims& dims) {
  for (const auto& [previous, next] : kRunningStatistics) {
    in.check_set(!in.has(next) || (in.has(previous) && in.has("MOMENTUM")), next, " needs ", previous, " and MOMENTUM");
    in.check_elements(previous, dims);
    in.give_channels_last(next, dims);
  }
  in.check_scalar("MOMENTUM");
}

void define_running_statistics(const Expansion& op, const Expression& mean, const Expression& variance,
                               const Expression& count) {
  for (const auto& [previous, next] : kRunningStatistics) {
    if (!op.has(next)) continue;
    const Expression current = next == "NEXT_RUNNING_MEAN" ? mean : variance * (count / maximum(count - 1, 1));
    const Expression momentum = op["MOMENTUM"].reshape({1});
    op.define(next, (1 - momentum) * op[previous].reshape(mean.dims()) + momentum * current);
  }
}

}  // namespace opgraph::ops
