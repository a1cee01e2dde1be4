#include "ops/rows.h"

namespace opgraph::ops {

const ir::Op kDiagonalBandMask = {
    .tag = "DIAGONAL_BAND_MASK",
    .name = "diagonal_band_mask",
    .inputs = {{"X"}, {"B"}, maybe("SEQ_LEN_Q"), maybe("SEQ_LEN_KV"), maybe("LeftBound"), maybe("ShiftRightBound")},
    .outputs = {{"Y"}},
    .attributes = {choice("comparison_mode", PointwiseMode::CMP_GT)},
};

}  // namespace opgraph::ops
