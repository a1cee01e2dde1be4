#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kMatmul = {
    .tag = "MATMUL",
    .name = "matmul",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"A"}, {"B"}, maybe("M_override"), maybe("N_override"), maybe("K_override")},
    .outputs = {{"C"}},
    .attributes = {real("padding", 0.0)},
};

}  // namespace opgraph::ops
