#include "ops/collectives.h"

#include <limits>
#include <utility>

#include "ops/compute_type.h"
#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// 1 if it is not stated.
int64_t checked_world_size(const Inference& in) {
  const auto size = in.node().get_or<int64_t>("world_size", 1);
  in.check_value(size >= 1 && size <= std::numeric_limits<int>::max(), "world_size is ", size,
                 "; it must be a number of ranks, 1 or more");
  return size;
}

void check_combining_mode(const Inference& in) {
  using enum ReductionMode;
  const auto mode = in.node().get<ReductionMode>("mode");
  in.check_value(mode == ADD || mode == AVG || mode == MIN || mode == MAX || mode == MUL, "the mode is ", mode,
                 "; it must be ADD, AVG, MIN, MAX or MUL");
}

void infer_all_reduce(Inference& in) {
  checked_world_size(in);
  check_combining_mode(in);
  in.give("Y", in["X"].dims, order_like(in["X"]));
}

void infer_all_gather(Inference& in) {
  const ir::Value& x = in["X"];
  const int64_t axis = in.axis_of("X");
  const int64_t world_size = checked_world_size(in);
  in.check_value(is_addressable({world_size, x.dims[axis]}, {}, 64), in.mention("X"), " from ", world_size,
                 " ranks is too large to address");
  in.give("Y", with_size(x.dims, axis, x.dims[axis] * world_size), order_like(x));
}

void infer_reduce_scatter(Inference& in) {
  const ir::Value& x = in["X"];
  const int64_t axis = in.axis_of("X");
  const int64_t world_size = checked_world_size(in);
  check_combining_mode(in);
  in.check_shape(x.dims[axis] % world_size == 0, in.mention("X"), " has size ", x.dims[axis], " on axis ", axis,
                 ", which ", world_size, " ranks cannot share equally");
  in.give("Y", with_size(x.dims, axis, x.dims[axis] / world_size), order_like(x));
}

/// The compute type, except that 16-bit floats stay as they are if the result is to be of their type.
DataType combining_type(const Expansion& op) {
  const DataType x = op["X"].type();
  const DataType compute_type = op.builder().compute_type();
  if (is_16_bit_float(x) && x == op.output_type("Y") && compute_type == DataType::FLOAT) return x;
  return op.node().get<ReductionMode>("mode") == ReductionMode::AVG ? float_form(compute_type) : compute_type;
}

/// Sends `x` in row-major order. Empty tensors are empty on every rank, so none sends them.
Expression exchange(const Expansion& op, CollectiveKind kind, const Expression& x, const Dims& result_dims) {
  if (volume(result_dims) == 0) return op.filled(x.type(), result_dims, 0);
  Builder& builder = op.builder();
  ir::Node node = builder.node(kCollective).set("kind", kind).set("world_size", op.node().attribute("world_size"));
  if (kind != CollectiveKind::ALL_GATHER) node.set("mode", op.node().attribute("mode"));
  node.set_input("X", x.reshape({volume(x.dims())}).id()).set_output("DONE", builder.value(DataType::UINT8, {1}));
  return Expression(builder, builder.add(std::move(node), x.type(), {volume(result_dims)})).reshape(result_dims);
}

/// The tensor that is divided among the ranks, as [what precedes the axis, ranks, one rank's share of the rest].
Dims by_rank(const Expansion& op, const Dims& part) {
  const auto axis = part.begin() + wrapped_axis(op.node().get<int64_t>("axis"), part.size());
  return {volume({part.begin(), axis}), op.node().get<int64_t>("world_size"), volume({axis, part.end()})};
}

const Dims& ranks_first() {
  static const Dims permutation = {1, 0, 2};
  return permutation;
}

void decompose_all_reduce(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  op.define("Y", exchange(op, CollectiveKind::ALL_REDUCE, op["X"].cast(combining_type(op)), op["X"].dims()));
}

void decompose_all_gather(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x = op["X"];
  const Expression bytes = bit_size(x.type()) < 8 ? x.cast(arithmetic_type(x.type())) : x;
  const Dims stacked = permuted(by_rank(op, x.dims()), ranks_first());
  op.define("Y", exchange(op, CollectiveKind::ALL_GATHER, bytes, stacked).transpose(ranks_first()));
}

void decompose_reduce_scatter(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x = op["X"].cast(combining_type(op));
  const auto axis = node.get<int64_t>("axis");
  const Dims part = with_size(x.dims(), axis, x.size(axis) / node.get<int64_t>("world_size"));
  op.define("Y",
            exchange(op, CollectiveKind::REDUCE_SCATTER, x.reshape(by_rank(op, part)).transpose(ranks_first()), part));
}

}  // namespace

const ir::Op kAllReduce = {
    .tag = "ALL_REDUCE",
    .name = "all_reduce",
    .op_class = ir::OpClass::COLLECTIVE,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {choice("mode", ReductionMode::ADD), integer("world_size")},
    .infer = infer_all_reduce,
    .decompose = decompose_all_reduce,
};

const ir::Op kAllGather = {
    .tag = "ALL_GATHER",
    .name = "all_gather",
    .op_class = ir::OpClass::COLLECTIVE,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {integer("axis", 0), required(integer("world_size"))},
    .infer = infer_all_gather,
    .decompose = decompose_all_gather,
};

const ir::Op kReduceScatter = {
    .tag = "REDUCE_SCATTER",
    .name = "reduce_scatter",
    .op_class = ir::OpClass::COLLECTIVE,
    .inputs = {{"X"}},
    .outputs = {{"Y"}},
    .attributes = {choice("mode", ReductionMode::ADD), integer("axis", 0), required(integer("world_size"))},
    .infer = infer_reduce_scatter,
    .decompose = decompose_reduce_scatter,
};

const ir::Op kCollective = {
    .tag = "COLLECTIVE",
    .name = "collective",
    .op_class = ir::OpClass::COLLECTIVE,
    .inputs = {{"X"}, maybe("AFTER")},
    .outputs = {{"Y"}, {"DONE"}},
    .attributes = {choice("kind", CollectiveKind::ALL_REDUCE), choice("mode", ReductionMode::NOT_SET),
                   integer("world_size")},
};

void chain_collectives(ir::Graph& graph) {
  ir::ValueId done = ir::kNone;
  for (ir::Node& node : graph.nodes) {
    if (node.is(kCollective)) node.set_input("AFTER", std::exchange(done, node.output("DONE")));
  }
}

Collective describe_collective(const ir::Graph& graph, const ir::Node& node) {
  const ir::Value& x = graph[node.input("X")];
  return {node.get<CollectiveKind>("kind"), node.get<ReductionMode>("mode"), x.type, volume(x.dims),
          volume(graph[node.output("Y")].dims)};
}

}  // namespace opgraph::ops
