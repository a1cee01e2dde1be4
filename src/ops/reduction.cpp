#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kReduction = {
    .tag = "REDUCTION",
    .name = "reduction",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}, maybe("Group_offset")},
    .outputs = {{"Y"}},
    .attributes = {required(choice("mode", ReductionMode::NOT_SET)), flag("is_deterministic")},
};

const ir::Op kSoftmax = {
    .tag = "SOFTMAX",
    .name = "softmax",
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", -1)},
};

}  // namespace opgraph::ops
