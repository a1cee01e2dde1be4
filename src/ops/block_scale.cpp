#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kBlockScaleQuantize = {
    .tag = "BLOCK_SCALE_QUANTIZE",
    .name = "block_scale_quantize",
    .inputs = {{"X"}},
    .outputs = {{"Y"}, {"scale"}},
    .attributes = {required(integer("block_size")), integer("axis", -1), flag("transpose")},
};

const ir::Op kBlockScaleDequantize = {
    .tag = "BLOCK_SCALE_DEQUANTIZE",
    .name = "block_scale_dequantize",
    .inputs = {{"X"}, {"scale"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("block_size")), flag("is_negative_scale")},
};

}  // namespace opgraph::ops
