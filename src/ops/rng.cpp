#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kRng = {
    .tag = "RNG",
    .name = "rng",
    .inputs = {maybe("Seed"), maybe("Offset")},
    .outputs = {{"Y"}},
    .attributes = {required(choice("distribution", RngDistribution::NOT_SET)), list("dim"), list("stride"),
                   integer("seed"), real("bernoulli_probability"), real("uniform_minimum", 0.0),
                   real("uniform_maximum", 1.0), real("normal_mean", 0.0), real("normal_standard_deviation", 1.0)},
};

const ir::Op kRandom = {
    .tag = "RANDOM",
    .name = "random",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"SEED"}, {"OFFSET"}, {"COUNTER"}},
    .outputs = {{"Y"}},
};

}  // namespace opgraph::ops
