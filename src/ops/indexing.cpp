#include <algorithm>

#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_gather(Inference& in) {
  const ir::Value& x = in["X"];
  const int64_t axis = in.axis_of("X");
  in.check_integer("INDEX");
  in.check_rank("INDEX", 1, x.rank());
  const std::optional<Dims> dims = broadcast_dims(with_size(x.dims, axis, 1), in["INDEX"].dims);
  in.check_shape(dims.has_value(), in.mention("INDEX"), " and ", in.mention("X"), " must broadcast on every axis but ",
                 axis);
  in.give_row_major("Y", dims.value_or(x.dims));
  in.check_shape(x.dims[axis] > 0 || volume(in["Y"].dims) == 0, in.mention("X"), " has nothing to gather on axis ",
                 axis);
}

void infer_scatter(Inference& in) {
  const ir::Value& x = in["X"];
  const int64_t axis = in.axis_of("X");
  in.check_integer("INDEX");
  in.check_rank("INDEX", 1, x.rank());
  in.check_rank("UPDATES", 1, x.rank());
  const int64_t index_count = with_rank(in["INDEX"].dims, x.rank())[axis];
  const Dims dims =
      with_size(x.dims, axis, index_count == 1 ? with_rank(in["UPDATES"].dims, x.rank())[axis] : index_count);
  in.check_broadcasts("INDEX", dims);
  in.check_broadcasts("UPDATES", dims);
  in.give_same("Y", x);
}

void infer_pad(Inference& in) {
  Dims dims = in["X"].dims;
  for (const std::string_view side : {"pre_padding", "post_padding"}) {
    const auto padding = in.node().get<Dims>(side);
    in.check_value(padding.size() == dims.size() && std::ranges::min(padding) >= 0, side, ' ', padding,
                   " needs an entry of 0 or more for each axis of ", in.mention("X"));
    for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] += padding[axis];
  }
  in.give("Y", dims, order_like(in["X"]));
}

}  // namespace

const ir::Op kGather = {
    .tag = "GATHER",
    .name = "gather",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}, {"INDEX"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", 0)},
    .infer = infer_gather,
};

const ir::Op kScatter = {
    .tag = "SCATTER",
    .name = "scatter",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"X"}, {"INDEX"}, {"UPDATES"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", 0), choice("mode", ScatterMode::REPLACE)},
    .infer = infer_scatter,
};

const ir::Op kPad = {
    .tag = "PAD",
    .name = "pad",
    .op_class = ir::OpClass::LOOP,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("pre_padding")), required(list("post_padding")), real("value", 0.0)},
    .infer = infer_pad,
};

}  // namespace opgraph::ops
