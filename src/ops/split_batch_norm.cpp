// Batch norm in the parts that fuse with the convolutions around it.
#include "ops/norm.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

Dims checked_channel_dims(const Inference& in, std::initializer_list<std::string_view> ports) {
  in.check_rank("X", 2);
  Dims dims = channel_dims(in["X"].dims);
  for (const std::string_view port : ports) in.check_elements(port, dims);
  return dims;
}

Expression per_channel(const Expansion& op, std::string_view port) {
  return op[port].reshape(channel_dims(op["X"].dims()));
}

void infer_batchnorm_inference(Inference& in) {
  checked_channel_dims(in, {"MEAN", "INV_VARIANCE", "SCALE", "BIAS"});
  in.give_same("Y", in["X"]);
}

void decompose_batchnorm_inference(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression unit = (op["X"] - per_channel(op, "MEAN")) * per_channel(op, "INV_VARIANCE");
  op.define("Y", unit * per_channel(op, "SCALE") + per_channel(op, "BIAS"));
}

void infer_genstats(Inference& in) {
  const Dims dims = checked_channel_dims(in, {});
  in.give_channels_last("SUM", dims);
  in.give_channels_last("SQ_SUM", dims);
}

void decompose_genstats(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x = op["X"];
  op.define("SUM", x.sum(channel_dims(x.dims())));
  op.define("SQ_SUM", (x * x).sum(channel_dims(x.dims())));
}

void infer_bn_finalize(Inference& in) {
  const Dims& dims = in["SUM"].dims;
  for (const std::string_view port : {"SQ_SUM", "SCALE", "BIAS"}) in.check_elements(port, dims);
  in.check_scalar("EPSILON");
  in.check_scalar("ACCUM_COUNT");
  for (const std::string_view port : {"EQ_SCALE", "EQ_BIAS", "MEAN", "INV_VARIANCE"}) in.give_channels_last(port, dims);
  infer_running_statistics(in, dims);
}

void decompose_bn_finalize(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Dims dims = op["SUM"].dims();
  const Expression count = op["ACCUM_COUNT"].reshape({1});
  const Expression mean = op["SUM"] / count;
  const Expression variance = maximum(op["SQ_SUM"].reshape(dims) / count - mean * mean, 0);
  const Expression inverse_deviation = rsqrt(variance + op["EPSILON"].reshape({1}));
  const Expression scale = op["SCALE"].reshape(dims) * inverse_deviation;
  op.define("MEAN", mean);
  op.define("INV_VARIANCE", inverse_deviation);
  op.define("EQ_SCALE", scale);
  op.define("EQ_BIAS", op["BIAS"].reshape(dims) - mean * scale);
  define_running_statistics(op, mean, variance, count);
}

void infer_dbn_weight(Inference& in) {
  const Dims dims = checked_channel_dims(in, {"MEAN", "INV_VARIANCE", "SCALE"});
  in.check_dims("DY", in["X"].dims);
  for (const ir::Port& port : kDbnWeight.outputs) in.give_channels_last(port.name, dims);
}

void decompose_dbn_weight(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression dy = op["DY"];
  const Expression mean = per_channel(op, "MEAN");
  const Expression inverse_deviation = per_channel(op, "INV_VARIANCE");
  const int64_t count = volume(with_size(dy.dims(), 1, 1));
  const Expression dscale = (dy * ((op["X"] - mean) * inverse_deviation)).sum(mean.dims());
  const Expression dbias = dy.sum(mean.dims());
  const Expression dy_scale = per_channel(op, "SCALE") * inverse_deviation;
  const Expression x_scale = -dy_scale * inverse_deviation * dscale / count;
  op.define("DSCALE", dscale);
  op.define("DBIAS", dbias);
  op.define("EQ_SCALE_DY", dy_scale);
  op.define("EQ_SCALE_X", x_scale);
  op.define("EQ_BIAS", -dy_scale * dbias / count - x_scale * mean);
}

}  // namespace

const ir::Op kBatchNormInference = {
    .tag = "BATCHNORM_INFERENCE",
    .name = "batchnorm_inference",
    .inputs = {{"X"}, {"MEAN"}, {"INV_VARIANCE"}, {"SCALE"}, {"BIAS"}},
    .outputs = {{"Y"}},
    .infer = infer_batchnorm_inference,
    .decompose = decompose_batchnorm_inference,
};

const ir::Op kGenstats = {
    .tag = "GENSTATS",
    .name = "genstats",
    .inputs = {{"X"}},
    .outputs = {{"SUM"}, {"SQ_SUM"}},
    .infer = infer_genstats,
    .decompose = decompose_genstats,
};

const ir::Op kBnFinalize = {
    .tag = "BN_FINALIZE",
    .name = "bn_finalize",
    .inputs = {{"SUM"},
               {"SQ_SUM"},
               {"SCALE"},
               {"BIAS"},
               {"EPSILON"},
               {"ACCUM_COUNT"},
               maybe("PREV_RUNNING_MEAN"),
               maybe("PREV_RUNNING_VAR"),
               maybe("MOMENTUM")},
    .outputs = {{"EQ_SCALE"},
                {"EQ_BIAS"},
                maybe("MEAN"),
                maybe("INV_VARIANCE"),
                maybe("NEXT_RUNNING_MEAN"),
                maybe("NEXT_RUNNING_VAR")},
    .infer = infer_bn_finalize,
    .decompose = decompose_bn_finalize,
};

const ir::Op kDbnWeight = {
    .tag = "DBN_WEIGHT",
    .name = "dbn_weight",
    .inputs = {{"DY"}, {"X"}, {"MEAN"}, {"INV_VARIANCE"}, {"SCALE"}},
    .outputs = {{"DSCALE"}, {"DBIAS"}, {"EQ_SCALE_DY"}, {"EQ_SCALE_X"}, {"EQ_BIAS"}},
    .infer = infer_dbn_weight,
    .decompose = decompose_dbn_weight,
};

}  // namespace opgraph::ops
