#include <numbers>

#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_rng(Inference& in) {
  const ir::Node& node = in.node();
  in.check_set(node.has("seed") || in.has("Seed"), "it needs a seed, as an attribute or as a tensor");
  for (const std::string_view port : {"Seed", "Offset"}) {
    in.check_scalar(port);
    in.check_integer(port);
  }
  if (node.get<RngDistribution>("distribution") == RngDistribution::BERNOULLI) {
    in.check_set(node.has("bernoulli_probability"), "the attribute bernoulli_probability is not set");
    const auto probability = node.get<double>("bernoulli_probability");
    in.check_value(probability >= 0 && probability <= 1, "the probability is ", probability,
                   "; it must be from 0 to 1");
  }
  in.give_declared_shape("Y");
}

/// The numbers of the node's stream at these places, each in [0, 1).
Expression draw(const Expansion& op, const Expression& counter) {
  Builder& builder = op.builder();
  const auto operand = [&](std::string_view port, int64_t otherwise) {
    if (op.has(port) && !op.node().has("seed")) return op[port].reshape({1}).id();
    return builder.constant(Scalar::of_integer(DataType::INT64, otherwise));
  };
  const ir::ValueId seed = operand("Seed", op.node().get_or<int64_t>("seed", 0));
  return {builder, builder.random(seed, operand("Offset", 0), counter.id()), DataType::FLOAT};
}

Expression distributed(const Expansion& op) {
  const auto number = [&](std::string_view name) { return op.node().get<double>(name); };
  const Expression position = op.positions(op.output_dims("Y"));
  const auto distribution = op.node().get<RngDistribution>("distribution");
  // This way round, it is the mask of an attention that drops with the opposite probability.
  if (distribution == RngDistribution::BERNOULLI) return draw(op, position) >= 1 - number("bernoulli_probability");
  if (distribution == RngDistribution::UNIFORM) {
    return draw(op, position) * (number("uniform_maximum") - number("uniform_minimum")) + number("uniform_minimum");
  }
  // The method of Box and Muller.
  const Expression radius = apply(PointwiseMode::SQRT, {-2 * log(1 - draw(op, position * 2))});
  const Expression cosine = apply(PointwiseMode::COS, {draw(op, position * 2 + 1) * (2 * std::numbers::pi)});
  return radius * cosine * number("normal_standard_deviation") + number("normal_mean");
}

void decompose_rng(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  op.define("Y", distributed(op));
}

}  // namespace

const ir::Op kRng = {
    .tag = "RNG",
    .name = "rng",
    .inputs = {maybe("Seed"), maybe("Offset")},
    .outputs = {{"Y"}},
    .attributes = {required(choice("distribution", RngDistribution::NOT_SET)), list("dim"), list("stride"),
                   integer("seed"), real("bernoulli_probability"), real("uniform_minimum", 0.0),
                   real("uniform_maximum", 1.0), real("normal_mean", 0.0), real("normal_standard_deviation", 1.0)},
    .infer = infer_rng,
    .decompose = decompose_rng,
};

const ir::Op kRandom = {
    .tag = "RANDOM",
    .name = "random",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"SEED"}, {"OFFSET"}, {"COUNTER"}},
    .outputs = {{"Y"}},
};

}  // namespace opgraph::ops
