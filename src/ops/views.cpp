#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kReshape = {
    .tag = "RESHAPE",
    .name = "reshape",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {list("dim"), list("stride"), choice("reshape_mode", ReshapeMode::VIEW_ONLY)},
};

const ir::Op kTranspose = {
    .tag = "TRANSPOSE",
    .name = "transpose",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("permutation"))},
};

const ir::Op kSlice = {
    .tag = "SLICE",
    .name = "slice",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("starts")), required(list("ends")), list("steps")},
};

const ir::Op kBroadcast = {
    .tag = "BROADCAST",
    .name = "broadcast",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
};

const ir::Op kConcatenate = {
    .tag = "CONCATENATE",
    .name = "concatenate",
    .op_class = ir::OpClass::VIEW,
    .outputs = {{"Y"}},
    .attributes = {required(integer("axis")), integer("in_place_index")},
    .has_extra_inputs = true,
};

}  // namespace opgraph::ops
