#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

int64_t rotated_size(const ir::Node& node, const Dims& x) {
  const auto size = node.get<int64_t>("rope_dim");
  return size == 0 ? x[3] : size;
}

void infer_rope(Inference& in) {
  const std::string_view input = in.node().op->inputs[0].name;
  in.check_rank(input, 4, 4);
  const Dims& x = in[input].dims;
  const int64_t size = rotated_size(in.node(), x);
  in.check_value(size >= 0 && size <= x[3] && size % 2 == 0, "it rotates ", size, " features of ", in.mention(input),
                 "; that must be even, and no more than there are");
  const Dims& angles = in["FREQS"].dims;
  in.check_rank("FREQS", 2, 4);
  in.check_shape(angles[0] >= x[2] && angles.back() >= size / 2 && volume(angles) == angles[0] * angles.back(),
                 in.mention("FREQS"), " must have dims ", Dims{x[2], 1, 1, size / 2}, ", or more positions or angles");
  in.give_same(in.node().op->outputs[0].name, in[input]);
}

void decompose_rope(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x(builder, node.inputs[0]);
  const int64_t half = rotated_size(node, x.dims()) / 2;
  const int64_t passed = x.size(3) - 2 * half;
  const Expression table = op["FREQS"].reshape({1, 1, op["FREQS"].size(0), op["FREQS"].size(-1)});
  const Expression angle = table.slice(2, 0, x.size(2)).slice(3, 0, half);
  const auto scale = node.get<double>("output_scale");
  const Expression cosine = apply(PointwiseMode::COS, {angle}) * scale;
  const Expression sine = apply(PointwiseMode::SIN, {angle}) * (node.is(kRope) ? scale : -scale);
  const Expression low = x.slice(3, passed, half);
  const Expression high = x.slice(3, passed + half, half);
  std::vector<Expression> parts = {low * cosine - high * sine, high * cosine + low * sine};
  if (passed > 0) parts.insert(parts.begin(), x.slice(3, 0, passed) * scale);
  for (Expression& part : parts) part = part.cast(builder.type(node.outputs[0]));
  builder.define(node.outputs[0], concatenate(parts, 3).id());
}

}  // namespace

const ir::Op kRope = {
    .tag = "ROPE",
    .name = "rope",
    .inputs = {{"INPUT"}, {"FREQS"}},
    .outputs = {{"OUTPUT"}},
    .attributes = {real("output_scale", 1.0), integer("rope_dim", 0)},
    .infer = infer_rope,
    .decompose = decompose_rope,
};

const ir::Op kRopeBackward = {
    .tag = "ROPE_BWD",
    .name = "rope_backward",
    .inputs = {{"DY"}, {"FREQS"}},
    .outputs = {{"DX"}},
    .attributes = {real("output_scale", 1.0), integer("rope_dim", 0)},
    .infer = infer_rope,
    .decompose = decompose_rope,
};

}  // namespace opgraph::ops
