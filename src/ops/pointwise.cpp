#include "ops/rows.h"

namespace opgraph::ops {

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
};

}  // namespace opgraph::ops
