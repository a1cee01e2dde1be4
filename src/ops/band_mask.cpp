#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_band_mask(Inference& in) {
  in.check_rank("X", 2);
  for (const ir::Port& port : kDiagonalBandMask.inputs) in.check_broadcasts(port.name, in["X"].dims);
  in.check_value(!in.has("LeftBound") || !in.has("ShiftRightBound"),
                 "it has both LeftBound and ShiftRightBound; give one");
  const auto mode = in.node().get<PointwiseMode>("comparison_mode");
  in.check_value(name_of(mode).starts_with("CMP_"), "the comparison mode is ", mode, "; it must be a comparison");
  in.give_same("Y", in["X"]);
}

void decompose_band_mask(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Dims dims = op["X"].dims();
  const auto term = [&](std::string_view port) { return op.has(port) ? op.integer(port).with_rank(dims.size()) : 0; };
  const Expression diagonal = op.iota(dims, -2) + term("SEQ_LEN_KV") - term("SEQ_LEN_Q");
  const Expression col = op.iota(dims, -1);
  const auto mode = node.get<PointwiseMode>("comparison_mode");
  const Expression is_kept = op.has("LeftBound") ? apply(mode, {col + term("LeftBound"), diagonal})
                                                 : apply(mode, {diagonal + term("ShiftRightBound"), col});
  op.define("Y", where(is_kept, op["X"], op["B"].with_rank(dims.size())));
}

}  // namespace

const ir::Op kDiagonalBandMask = {
    .tag = "DIAGONAL_BAND_MASK",
    .name = "diagonal_band_mask",
    .inputs = {{"X"}, {"B"}, maybe("SEQ_LEN_Q"), maybe("SEQ_LEN_KV"), maybe("LeftBound"), maybe("ShiftRightBound")},
    .outputs = {{"Y"}},
    .attributes = {choice("comparison_mode", PointwiseMode::CMP_GT)},
    .infer = infer_band_mask,
    .decompose = decompose_band_mask,
};

}  // namespace opgraph::ops
