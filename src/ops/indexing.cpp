#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kGather = {
    .tag = "GATHER",
    .name = "gather",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}, {"INDEX"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", 0)},
};

const ir::Op kScatter = {
    .tag = "SCATTER",
    .name = "scatter",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"X"}, {"INDEX"}, {"UPDATES"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", 0), choice("mode", ScatterMode::REPLACE)},
};

const ir::Op kPad = {
    .tag = "PAD",
    .name = "pad",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("pre_padding")), required(list("post_padding")), real("value", 0.0)},
};

}  // namespace opgraph::ops
