#include "ops/views.h"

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

/// The elements of both sides pair up in the order in which they are stored.
Expression in_same_memory(const Expression& x, const ir::Value& from, const ir::Value& to) {
  const Dims permutation = memory_permutation(to);
  const Expression stored = x.transpose(memory_permutation(from));
  return stored.reshape(permuted(to.dims, permutation)).transpose(inverse_permutation(permutation));
}

void infer_transpose(Inference& in) {
  const ir::Value& x = in["X"];
  const auto permutation = in.node().get<Dims>("permutation");
  in.check_value(std::ranges::is_permutation(permutation, row_major_order(x.rank())), "the permutation ", permutation,
                 " must list each axis of ", in.mention("X"), " once");
  in.give_strided("Y", permuted(x.dims, permutation), permuted(x.strides, permutation));
}

/// A slice's attributes, with an entry for each axis.
struct SliceRanges {
  Dims starts, ends, steps;

  SliceRanges(const ir::Node& node, const Dims& dims)
      : starts(node.get<Dims>("starts")), ends(node.get<Dims>("ends")), steps(entries_of(node, "steps")) {
    starts.resize(dims.size(), 0);
    while (ends.size() < dims.size()) ends.push_back(dims[ends.size()]);
    steps.resize(dims.size(), 1);
  }

  Dims sizes() const {
    Dims result(starts.size());
    for (size_t axis = 0; axis < result.size(); ++axis) result[axis] = ceil_div(ends[axis] - starts[axis], steps[axis]);
    return result;
  }
};

void infer_slice(Inference& in) {
  const ir::Value& x = in["X"];
  for (const std::string_view name : {"starts", "ends", "steps"}) {
    const auto entries = entries_of(in.node(), name);
    in.check_value(entries.size() <= x.rank(), name, ' ', entries, " has more entries than ", in.mention("X"),
                   " has axes");
  }
  const SliceRanges ranges(in.node(), x.dims);
  const auto& [starts, ends, steps] = ranges;
  Dims strides = x.strides;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    in.check_value(steps[axis] > 0, "the steps ", steps, " must be positive");
    in.check_value(0 <= starts[axis] && starts[axis] <= ends[axis] && ends[axis] <= x.dims[axis], "the range ",
                   starts[axis], " to ", ends[axis], " is not within axis ", axis, " of ", in.mention("X"));
    if (steps[axis] < x.dims[axis]) strides[axis] *= steps[axis];
  }
  const Dims dims = ranges.sizes();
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

Dims memory_permutation(const ir::Value& value) {
  Dims order = order_of(value.strides);
  std::erase_if(order, [&](int64_t axis) { return value.dims[axis] == 1; });
  Dims permutation(value.rank());
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    permutation[axis] = value.dims[axis] == 1 ? static_cast<int64_t>(axis) : order.back();
    if (value.dims[axis] != 1) order.pop_back();
  }
  return permutation;
}

ir::ValueId logical_view(Builder& builder, const ir::Node& node, const ir::Value& operand) {
  const Expression x(builder, node.inputs[0]);
  const ir::Value y = builder.graph()[node.outputs[0]];
  if (node.is(kTranspose)) return x.transpose(node.get<Dims>("permutation")).id();
  if (node.is(kBroadcast)) return x.with_rank(y.rank()).broadcast(y.dims).id();
  if (node.is(kReshape)) {
    const bool is_logical = node.get<ReshapeMode>("reshape_mode") == ReshapeMode::LOGICAL;
    return (is_logical ? x.reshape(y.dims) : in_same_memory(x, operand, y)).id();
  }
  if (node.is(kSlice)) {
    SliceRanges ranges(node, operand.dims);
    const Dims sizes = ranges.sizes();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] <= 1) ranges.steps[axis] = 1;
    }
    return builder.slice(x.id(), ranges.starts, sizes, ranges.steps);
  }
  std::vector<ir::ValueId> parts = node.inputs;
  for (ir::ValueId& part : parts) part = builder.cast(part, y.type);
  return builder.concatenate(parts, wrapped_axis(node.get<int64_t>("axis"), operand.rank()));
}

}  // namespace opgraph::ops
