#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_reduction(Inference& in) {
  const ir::Value& x = in["X"];
  if (in.has("Group_offset")) {
    in.check_integer("Group_offset");
    in.check_rank("X", 3, 3);
    in.check_dims("X", with_size(x.dims, 0, 1));
    const Dims dims = {volume(in["Group_offset"].dims), 1, x.dims[2]};
    in.suggest("Y", dims, channels_last_order(3));
    if (in["Y"].dims != with_size(dims, 2, 1)) in.check_dims("Y", dims);
    return;
  }
  in.suggest("Y", x.dims, channels_last_order(in["Y"].dims.empty() ? x.rank() : in["Y"].rank()));
  in.check_shape(broadcasts_to(in["Y"].dims, x.dims), "each dim of ", in.mention("Y"), " must be 1 or that of ",
                 in.mention("X"));
}

void infer_softmax(Inference& in) {
  in.check_broadcasts("SINK", with_size(in["X"].dims, in.axis_of("X"), 1));
  in.give_same("Y", in["X"]);
}

void decompose_softmax(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x = op["X"];
  const Dims row = with_size(x.dims(), node.get<int64_t>("axis"), 1);
  Expression peak = x.reduce(ReductionMode::MAX, row);
  if (op.has("SINK")) peak = maximum(peak, op["SINK"].with_rank(row.size()));
  const Expression weight = exp(x - peak);
  Expression total = weight.sum(row);
  if (op.has("SINK")) total = total + exp(op["SINK"].with_rank(row.size()) - peak);
  op.define("Y", weight / total);
}

}  // namespace

const ir::Op kReduction = {
    .tag = "REDUCTION",
    .name = "reduction",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}, maybe("Group_offset")},
    .outputs = {{"Y"}},
    .attributes = {required(choice("mode", ReductionMode::NOT_SET)), flag("is_deterministic")},
    .infer = infer_reduction,
};

const ir::Op kSoftmax = {
    .tag = "SOFTMAX",
    .name = "softmax",
    .inputs = {{"X"}, maybe("SINK")},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", -1)},
    .infer = infer_softmax,
    .decompose = decompose_softmax,
};

}  // namespace opgraph::ops
