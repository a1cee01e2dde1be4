#include "ops/pointwise.h"

#include <algorithm>
#include <limits>

#include "ops/formulas.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

bool is_passed_by_value(const ir::Value& value) {
  return (value.is_constant() || value.storage == ir::Storage::HOST) && volume(value.dims) == 1;
}

/// The operands' dims, broadcast together. A scalar that is passed by value does not raise the rank.
Dims operand_dims(const Inference& in) {
  Dims joint;
  for (const ir::Port& port : kPointwise.inputs) {
    if (!in.has(port.name) || is_passed_by_value(in[port.name])) continue;
    const std::optional<Dims> dims = broadcast_dims(joint, in[port.name].dims);
    in.check_shape(dims.has_value(), in.mention(port.name), " does not broadcast against the other operands' ", joint);
    joint = dims.value_or(joint);
  }
  return joint.empty() ? in["IN_0"].dims : joint;
}

void infer_pointwise(Inference& in) {
  const auto mode = in.node().get<PointwiseMode>("mode");
  const int needed = mode == PointwiseMode::GEN_INDEX ? 1 : formula(mode).operand_count;
  const int given = 1 + (in.has("IN_1") ? 1 : 0) + (in.has("IN_2") ? 1 : 0);
  in.check_value(given == needed && in.has("IN_1") == (needed > 1), mode, " takes ", needed, " operands but has ",
                 given);
  if (mode == PointwiseMode::GEN_INDEX) {
    in.axis_of("IN_0");
  } else if (!formula(mode).has_float_form) {
    for (const std::string_view port : {"IN_0", "IN_1"}) {
      in.check_value(is_integral(in[port].type), mode, " needs integers, but ", in.mention(port), " has type ",
                     in[port].type);
    }
  }

  const Dims joint = operand_dims(in);
  const Dims dims = in["OUT_0"].dims.empty() ? joint : in["OUT_0"].dims;
  in.check_shape(broadcasts_to(joint, dims), in.mention("OUT_0"), " cannot hold the operands' dims ", joint);
  for (const std::string_view port : {"IN_2", "IN_1", "IN_0"}) {
    if (in.has(port) && in[port].dims == dims) in.give_same("OUT_0", in[port]);
  }
  in.give("OUT_0", dims, in["OUT_0"].is_virtual() ? order_like(in["IN_0"]) : row_major_order(dims.size()));
}

}  // namespace

const ir::Op kPointwise = {
    .tag = "POINTWISE",
    .name = "pointwise",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"IN_0"}, maybe("IN_1"), maybe("IN_2")},
    .outputs = {{"OUT_0"}},
    .attributes = {required(choice("mode", PointwiseMode::NOT_SET)), integer("axis"), real("relu_lower_clip", 0.0),
                   real("relu_upper_clip"), real("relu_lower_clip_slope", 0.0), real("swish_beta", 1.0),
                   real("elu_alpha", 1.0), real("softplus_beta", 1.0), real("hard_sigmoid_alpha", 1.0 / 6),
                   real("hard_sigmoid_beta", 0.5)},
    .infer = infer_pointwise,
};

const Formula& formula(PointwiseMode mode) {
  using enum formulas::Domain;
  using formulas::kIsDefined;
  switch (mode) {
#define OPGRAPH_CASE(MODE, function, operand_count, domain, parameters)                                              \
  case PointwiseMode::MODE: {                                                                                        \
    static constexpr Formula kFormula{#function, operand_count, kIsDefined<domain, true>, kIsDefined<domain, false>, \
                                      parameters};                                                                   \
    return kFormula;                                                                                                 \
  }
    OPGRAPH_FORMULAS(OPGRAPH_CASE)
#undef OPGRAPH_CASE
    default:
      fail(ErrorCode::INVALID_VALUE, "the pointwise mode ", mode, " has no formula");
  }
}

std::vector<double> formula_parameters(const ir::Node& node) {
  std::vector<double> values;
  for (const std::string_view name : split_list(formula(node.get<PointwiseMode>("mode")).parameters)) {
    values.push_back(node.get_or(name, std::numeric_limits<double>::infinity()));
  }
  return values;
}

}  // namespace opgraph::ops
