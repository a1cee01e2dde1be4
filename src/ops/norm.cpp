#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kLayerNorm = {
    .tag = "LAYER_NORM",
    .name = "layernorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
};

const ir::Op kRmsNorm = {
    .tag = "RMS_NORM",
    .name = "rmsnorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
};

const ir::Op kAdaLayerNorm = {
    .tag = "ADA_LAYER_NORM",
    .name = "adalayernorm",
    .inputs = {{"X"}, {"SCALE"}, maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
};

const ir::Op kInstanceNorm = {
    .tag = "INSTANCE_NORM",
    .name = "instancenorm",
    .inputs = {{"X"}, maybe("SCALE"), maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {required(choice("forward_phase", NormFwdPhase::NOT_SET))},
};

const ir::Op kGroupNorm = {
    .tag = "GROUP_NORM",
    .name = "group_norm",
    .inputs = {{"X"}, maybe("SCALE"), maybe("BIAS"), {"EPSILON"}},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE")},
    .attributes = {choice("forward_phase", NormFwdPhase::INFERENCE), required(integer("group_count"))},
};

const ir::Op kBatchNorm = {
    .tag = "BATCHNORM",
    .name = "batchnorm",
    .inputs = {{"X"},
               maybe("SCALE"),
               maybe("BIAS"),
               {"EPSILON"},
               maybe("PREV_RUNNING_MEAN"),
               maybe("PREV_RUNNING_VAR"),
               maybe("MOMENTUM")},
    .outputs = {{"Y"}, maybe("MEAN"), maybe("INV_VARIANCE"), maybe("NEXT_RUNNING_MEAN"), maybe("NEXT_RUNNING_VAR")},
    .has_extra_inputs = true,  // the peer statistics, which one device has no use for
};

}  // namespace opgraph::ops
