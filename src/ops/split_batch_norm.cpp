#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kBatchNormInference = {
    .tag = "BATCHNORM_INFERENCE",
    .name = "batchnorm_inference",
    .inputs = {{"X"}, {"MEAN"}, {"INV_VARIANCE"}, {"SCALE"}, {"BIAS"}},
    .outputs = {{"Y"}},
};

const ir::Op kGenstats = {
    .tag = "GENSTATS",
    .name = "genstats",
    .inputs = {{"X"}},
    .outputs = {{"SUM"}, {"SQ_SUM"}},
};

const ir::Op kBnFinalize = {
    .tag = "BN_FINALIZE",
    .name = "bn_finalize",
    .inputs = {{"SUM"},
               {"SQ_SUM"},
               {"SCALE"},
               {"BIAS"},
               {"EPSILON"},
               {"ACCUM_COUNT"},
               maybe("PREV_RUNNING_MEAN"),
               maybe("PREV_RUNNING_VAR"),
               maybe("MOMENTUM")},
    .outputs = {{"EQ_SCALE"},
                {"EQ_BIAS"},
                maybe("MEAN"),
                maybe("INV_VARIANCE"),
                maybe("NEXT_RUNNING_MEAN"),
                maybe("NEXT_RUNNING_VAR")},
};

const ir::Op kDbnWeight = {
    .tag = "DBN_WEIGHT",
    .name = "dbn_weight",
    .inputs = {{"DY"}, {"X"}, {"MEAN"}, {"INV_VARIANCE"}, {"SCALE"}},
    .outputs = {{"DSCALE"}, {"DBIAS"}, {"EQ_SCALE_DY"}, {"EQ_SCALE_X"}, {"EQ_BIAS"}},
};

}  // namespace opgraph::ops
