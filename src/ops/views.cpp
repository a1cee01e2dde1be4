#include <algorithm>

#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_reshape(Inference& in) {
  in.give_declared_shape("Y");
  in.check_shape(volume(in["X"].dims) == volume(in["Y"].dims), in.mention("X"), " has ", volume(in["X"].dims),
                 " elements but ", in.mention("Y"), " has ", volume(in["Y"].dims), "; they must be equal");
}

void infer_transpose(Inference& in) {
  const ir::Value& x = in["X"];
  const auto permutation = in.node().get<Dims>("permutation");
  in.check_value(std::ranges::is_permutation(permutation, row_major_order(x.rank())), "the permutation ", permutation,
                 " must list each axis of ", in.mention("X"), " once");
  in.give_strided("Y", permuted(x.dims, permutation), permuted(x.strides, permutation));
}

void infer_slice(Inference& in) {
  const ir::Value& x = in["X"];
  const auto starts = in.node().get<Dims>("starts");
  const auto ends = in.node().get<Dims>("ends");
  auto steps = in.node().get_or<Dims>("steps", {});
  in.check_value(starts.size() == ends.size() && std::max(starts.size(), steps.size()) <= x.rank(), "starts ", starts,
                 ", ends ", ends, " and steps ", steps, " do not match the axes of ", in.mention("X"));
  steps.resize(x.rank(), 1);
  Dims dims = x.dims;
  Dims strides = x.strides;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = axis < starts.size() ? starts[axis] : 0;
    const int64_t end = axis < ends.size() ? ends[axis] : x.dims[axis];
    in.check_value(steps[axis] > 0, "the steps ", steps, " must be positive");
    in.check_value(0 <= start && start <= end && end <= x.dims[axis], "the range ", start, " to ", end,
                   " is not within axis ", axis, " of ", in.mention("X"));
    dims[axis] = ceil_div(end - start, steps[axis]);
    if (steps[axis] < x.dims[axis]) strides[axis] *= steps[axis];
  }
  if (in["Y"].is_virtual()) {
    in.give_strided("Y", dims, strides);
  } else {
    in.give("Y", dims, order_like(x));
  }
}

void infer_broadcast(Inference& in) {
  in.check_set(!in["Y"].dims.empty(), in.mention("Y"), " has no dims");
  in.give_row_major("Y", in["Y"].dims);
  in.check_broadcasts("X", in["Y"].dims);
}

void infer_concatenate(Inference& in) {
  const std::span<const ir::ValueId> parts = in.node().extra_inputs();
  in.check_set(!parts.empty(), "it has no inputs");
  const ir::Value& first = in.graph()[parts[0]];
  const Mention first_part{in.graph(), parts[0], "input"};
  const auto given = in.node().get<int64_t>("axis");
  const int64_t axis = wrapped_axis(given, first.rank());
  in.check_value(axis >= 0 && axis < std::ssize(first.dims), first_part, " has no axis ", given);
  Dims dims = with_size(first.dims, axis, 0);
  for (const ir::ValueId id : parts) {
    const Dims& part = in.graph()[id].dims;
    in.check_shape(part.size() == dims.size() && with_size(part, axis, dims[axis]) == dims,
                   Mention{in.graph(), id, "input"}, " and ", first_part, " may differ only on axis ", axis);
    dims[axis] += part[axis];
    in.check_value(is_addressable(dims, {}, 8), "the result is too large to address");
  }
  const auto in_place_index = in.node().get_or<int64_t>("in_place_index", 0);
  in.check_value(in_place_index >= 0 && in_place_index < std::ssize(parts), "in_place_index is ", in_place_index,
                 " but there are ", parts.size(), " inputs");
  in.give("Y", dims, order_like(first));
}

}  // namespace

const ir::Op kReshape = {
    .tag = "RESHAPE",
    .name = "reshape",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {list("dim"), list("stride"), choice("reshape_mode", ReshapeMode::VIEW_ONLY)},
    .infer = infer_reshape,
};

const ir::Op kTranspose = {
    .tag = "TRANSPOSE",
    .name = "transpose",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("permutation"))},
    .infer = infer_transpose,
};

const ir::Op kSlice = {
    .tag = "SLICE",
    .name = "slice",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("starts")), required(list("ends")), list("steps")},
    .infer = infer_slice,
};

const ir::Op kBroadcast = {
    .tag = "BROADCAST",
    .name = "broadcast",
    .op_class = ir::OpClass::VIEW,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .infer = infer_broadcast,
};

const ir::Op kConcatenate = {
    .tag = "CONCATENATE",
    .name = "concatenate",
    .op_class = ir::OpClass::VIEW,
    .outputs = {{"Y"}},
    .attributes = {required(integer("axis")), integer("in_place_index")},
    .has_extra_inputs = true,
    .infer = infer_concatenate,
};

}  // namespace opgraph::ops
