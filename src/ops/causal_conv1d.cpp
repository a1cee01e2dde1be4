#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kCausalConv1d = {
    .tag = "CAUSAL_CONV1D",
    .name = "causal_conv1d",
    .inputs = {{"X"}, {"W"}, maybe("BIAS")},
    .outputs = {{"Y"}},
    .attributes = {choice("activation", PointwiseMode::IDENTITY)},
};

const ir::Op kCausalConv1dBackward = {
    .tag = "CAUSAL_CONV1D_BWD",
    .name = "causal_conv1d_backward",
    .inputs = {{"DY"}, {"X"}, {"W"}, maybe("BIAS")},
    .outputs = {{"DX"}, {"DW"}, maybe("DBIAS")},
    .attributes = {choice("activation", PointwiseMode::IDENTITY)},
};

}  // namespace opgraph::ops
