#include <algorithm>
#include <cstdlib>

#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void check_causal_conv1d(const Inference& in) {
  in.check_rank("X", 3, 3);
  const int64_t channel_count = in["X"].dims[1];
  in.check_elements("W", {channel_count, std::max<int64_t>(in["W"].dims.back(), 1)});
  in.check_value(in["W"].dims.back() <= 1024, in.mention("W"), " has more than 1024 taps; use conv_fprop");
  in.check_elements("BIAS", {channel_count});
  const auto activation = in.node().get<PointwiseMode>("activation");
  in.check_value(activation == PointwiseMode::IDENTITY || activation == PointwiseMode::SWISH_FWD, "the activation is ",
                 activation, "; it must be IDENTITY or SWISH_FWD");
}

void infer_causal_conv1d(Inference& in) {
  check_causal_conv1d(in);
  in.give_same("Y", in["X"]);
}

void infer_causal_conv1d_backward(Inference& in) {
  check_causal_conv1d(in);
  in.check_dims("DY", in["X"].dims);
  in.give_same("DX", in["X"]);
  in.give_row_major("DW", in["W"].dims);
  in.give_row_major("DBIAS", in.has("BIAS") ? in["BIAS"].dims : Dims{in["X"].dims[1]});
}

/// `x` moved later in time by `delay`, which may be negative, with zeros coming in.
Expression delayed(const Expression& x, int64_t delay) {
  const int64_t size = x.size(2);
  const int64_t shift = std::min(std::abs(delay), size);
  return delay >= 0 ? x.slice(2, 0, size - shift).pad(2, shift, 0) : x.slice(2, shift, size - shift).pad(2, 0, shift);
}

/// The sum over the taps; `direction` is 1 for the convolution and -1 for its transpose.
Expression filtered(const Expansion& op, const Expression& x, int64_t direction) {
  const int64_t tap_count = op["W"].size(-1);
  const Expression w = op["W"].reshape({1, x.size(1), tap_count});
  Expression sum = x * w.slice(2, tap_count - 1, 1);
  for (int64_t delay = 1; delay < tap_count; ++delay) {
    sum = sum + delayed(x, direction * delay) * w.slice(2, tap_count - 1 - delay, 1);
  }
  return sum;
}

Expression before_activation(const Expansion& op) {
  const Expression sum = filtered(op, op["X"], 1);
  return op.has("BIAS") ? sum + op["BIAS"].reshape({1, sum.size(1), 1}) : sum;
}

void decompose_causal_conv1d(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  op.define("Y", apply(node.get<PointwiseMode>("activation"), {before_activation(op)}));
}

void decompose_causal_conv1d_backward(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const bool has_activation = node.get<PointwiseMode>("activation") != PointwiseMode::IDENTITY;
  const Expression dy = has_activation ? apply(PointwiseMode::SWISH_BWD, {op["DY"], before_activation(op)}) : op["DY"];
  const Dims channels = {1, dy.size(1), 1};
  std::vector<Expression> taps;
  for (int64_t delay = op["W"].size(-1); delay-- > 0;) taps.push_back((dy * delayed(op["X"], delay)).sum(channels));
  op.define("DX", filtered(op, dy, -1));
  op.define("DW", concatenate(taps, 2));
  op.define("DBIAS", dy.sum(channels));
}

}  // namespace

const ir::Op kCausalConv1d = {
    .tag = "CAUSAL_CONV1D",
    .name = "causal_conv1d",
    .inputs = {{"X"}, {"W"}, maybe("BIAS")},
    .outputs = {{"Y"}},
    .attributes = {choice("activation", PointwiseMode::IDENTITY)},
    .infer = infer_causal_conv1d,
    .decompose = decompose_causal_conv1d,
};

const ir::Op kCausalConv1dBackward = {
    .tag = "CAUSAL_CONV1D_BWD",
    .name = "causal_conv1d_backward",
    .inputs = {{"DY"}, {"X"}, {"W"}, maybe("BIAS")},
    .outputs = {{"DX"}, {"DW"}, maybe("DBIAS")},
    .attributes = {choice("activation", PointwiseMode::IDENTITY)},
    .infer = infer_causal_conv1d_backward,
    .decompose = decompose_causal_conv1d_backward,
};

}  // namespace opgraph::ops
