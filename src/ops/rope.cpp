#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kRope = {
    .tag = "ROPE",
    .name = "rope",
    .inputs = {{"INPUT"}, {"FREQS"}},
    .outputs = {{"OUTPUT"}},
    .attributes = {real("output_scale", 1.0), integer("rope_dim", 0)},
};

const ir::Op kRopeBackward = {
    .tag = "ROPE_BWD",
    .name = "rope_backward",
    .inputs = {{"DY"}, {"FREQS"}},
    .outputs = {{"DX"}},
    .attributes = {real("output_scale", 1.0), integer("rope_dim", 0)},
};

}  // namespace opgraph::ops
