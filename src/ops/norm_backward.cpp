#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kLayerNormBackward = {
    .tag = "LAYER_NORM_BPROP",
    .name = "layernorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
};

const ir::Op kRmsNormBackward = {
    .tag = "RMS_NORM_BPROP",
    .name = "rmsnorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, {"INV_VARIANCE"}},
    .outputs = {{"DX"}, maybe("Dscale"), maybe("Dbias")},
    .attributes = {required(flag("has_dbias", {}))},
};

const ir::Op kAdaLayerNormBackward = {
    .tag = "ADA_LAYER_NORM_BPROP",
    .name = "adalayernorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
};

const ir::Op kInstanceNormBackward = {
    .tag = "INSTANCE_NORM_BPROP",
    .name = "instancenorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
};

const ir::Op kBatchNormBackward = {
    .tag = "DBN",
    .name = "batchnorm_backward",
    .inputs = {{"DY"}, {"X"}, {"SCALE"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("EPSILON")},
    .outputs = {{"DX"}, maybe("DSCALE"), maybe("DBIAS")},
    .has_extra_inputs = true,  // the peer statistics, which one device has no use for
};

}  // namespace opgraph::ops
