#include <algorithm>

#include "ops/norm.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

// The frontend spells the ports of RMS norm differently.
std::string_view dscale_port(const ir::Node& node) { return node.is(kRmsNormBackward) ? "Dscale" : "DSCALE"; }
std::string_view dbias_port(const ir::Node& node) { return node.is(kRmsNormBackward) ? "Dbias" : "DBIAS"; }

void infer_norm_backward(Inference& in) {
  const ir::Node& node = in.node();
  const Dims& x = in["X"].dims;
  check_norm_parameter(in, "SCALE");
  in.check_dims("DY", x);
  const bool has_statistics = in.has("INV_VARIANCE") && (in.has("MEAN") || node.is(kRmsNormBackward));
  in.check_set(has_statistics || in.has("EPSILON"), "it needs the saved MEAN and INV_VARIANCE, or EPSILON");
  in.check_elements("MEAN", statistics_dims(in.graph(), node));
  in.check_elements("INV_VARIANCE", statistics_dims(in.graph(), node));
  in.check_scalar("EPSILON");

  const Dims order = node.is(kAdaLayerNormBackward) ? row_major_order(x.size()) : channels_last_order(x.size());
  const Dims parameter = is_per_channel_norm(node) ? channel_dims(x) : with_rank(in["SCALE"].dims, x.size());
  in.give("DX", x, order);
  in.give(dscale_port(node), parameter, order);
  in.give(dbias_port(node), parameter, order);
}

struct Normalized {
  Expression unit;  ///< X, centred and divided by its deviation
  Expression inverse_deviation;
};

Normalized normalize_again(const Expansion& op, const Dims& dims) {
  Expression centred = op["X"];
  if (!op.node().is(kRmsNormBackward))
    centred = centred - (op.has("MEAN") ? op["MEAN"].reshape(dims) : centred.mean(dims));
  const Expression inverse_deviation = op.has("INV_VARIANCE")
                                           ? op["INV_VARIANCE"].reshape(dims)
                                           : rsqrt((centred * centred).mean(dims) + op["EPSILON"].reshape({1}));
  return {centred * inverse_deviation, inverse_deviation};
}

/// The scale is the same throughout each normalised set, so two sums over the set serve all three gradients.
void differentiate_per_channel(const Expansion& op, const Normalized& x, const Dims& dims) {
  const Expression dy = op["DY"];
  const Expression scale = norm_parameter(op, "SCALE");
  const Expression dbias = dy.sum(dims);
  const Expression dscale = (dy * x.unit).sum(dims);
  const double share = static_cast<double>(volume(dims)) / static_cast<double>(std::max<int64_t>(volume(dy.dims()), 1));
  op.define("DX", (dy - dbias * share - x.unit * (dscale * share)) * (scale * x.inverse_deviation));
  op.define("DSCALE", dims == scale.dims() ? dscale : dscale.sum(scale.dims()));
  op.define("DBIAS", dims == scale.dims() ? dbias : dbias.sum(scale.dims()));
}

void decompose_norm_backward(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Dims dims = statistics_dims(builder.graph(), node);
  const Normalized x = normalize_again(op, dims);
  if (is_per_channel_norm(node)) {
    differentiate_per_channel(op, x, dims);
    return;
  }
  const Expression dy = op["DY"];
  const Expression scale = norm_parameter(op, "SCALE");
  const Expression scaled = dy * scale;
  Expression dx = scaled - x.unit * (scaled * x.unit).mean(dims);
  if (!node.is(kRmsNormBackward)) dx = dx - scaled.mean(dims);
  op.define("DX", dx * x.inverse_deviation);
  op.define(dscale_port(node), (dy * x.unit).sum(scale.dims()));
  op.define(dbias_port(node), dy.sum(scale.dims()));
}

}  // namespace

const ir::Op kLayerNormBackward = {
    .tag = "LAYER_NORM_BPROP",
    .name = "layernorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
    .infer = infer_norm_backward,
    .decompose = decompose_norm_backward,
};

const ir::Op kRmsNormBackward = {
    .tag = "RMS_NORM_BPROP",
    .name = "rmsnorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, {"INV_VARIANCE"}},
    .outputs = {{"DX"}, maybe("Dscale"), maybe("Dbias")},
    .attributes = {required(flag("has_dbias", {}))},
    .infer = infer_norm_backward,
    .decompose = decompose_norm_backward,
};

const ir::Op kAdaLayerNormBackward = {
    .tag = "ADA_LAYER_NORM_BPROP",
    .name = "adalayernorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
    .infer = infer_norm_backward,
    .decompose = decompose_norm_backward,
};

const ir::Op kInstanceNormBackward = {
    .tag = "INSTANCE_NORM_BPROP",
    .name = "instancenorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
    .infer = infer_norm_backward,
    .decompose = decompose_norm_backward,
};

const ir::Op kBatchNormBackward = {
    .tag = "DBN",
    .name = "batchnorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
    .has_extra_inputs = true,  // the peer statistics, which one device has no use for
    .infer = infer_norm_backward,
    .decompose = decompose_norm_backward,
};

}  // namespace opgraph::ops
