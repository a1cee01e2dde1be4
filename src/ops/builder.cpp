#include "ops/builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "ops/ops.h"

namespace opgraph::ops {

using ir::Node;
using ir::ValueId;

namespace {

Dims joint_dims(const Dims& a, const Dims& b) {
  const auto dims = broadcast_dims(a, b);
  expect(dims.has_value(), "dims ", a, " and ", b, " do not broadcast");
  return dims.value_or(a);
}

}  // namespace

void Builder::stand_in_for(const Node& node) {
  name_ = node.name;
  engines_ = node.engines;
  compute_type_ = arithmetic_type(node.compute_type);
}

ValueId Builder::value(DataType type, Dims dims) { return graph_.add({.type = type, .dims = std::move(dims)}); }

Node Builder::node(const ir::Op& op) const {
  Node result(op, name_);
  result.compute_type = compute_type_;
  result.engines = engines_;
  return result;
}

void Builder::add(Node node) { graph_.nodes.push_back(std::move(node)); }

ValueId Builder::add(Node node, DataType type, Dims dims) {
  const ValueId result = node.outputs[0] = value(type, std::move(dims));
  add(std::move(node));
  return result;
}

void Builder::define(ValueId output, ValueId result) {
  if (output == ir::kNone) return;
  const Dims wanted = dims(output);
  Node copy = node(kPointwise).set("mode", PointwiseMode::IDENTITY);
  copy.compute_type = arithmetic_type(type(result));
  copy.inputs[0] = volume(dims(result)) == volume(wanted) ? reshape(result, wanted) : broadcast(result, wanted);
  copy.outputs[0] = output;
  add(std::move(copy));
}

ValueId Builder::constant(Scalar scalar, Dims dims) {
  return graph_.add(
      {.type = scalar.type, .dims = std::move(dims), .storage = ir::Storage::CONSTANT, .constant = scalar});
}

ValueId Builder::constant(double number) { return constant(Scalar::of(compute_type_, number)); }

ValueId Builder::iota(const Dims& dims, int64_t axis, DataType type) {
  Dims line(dims.size(), 1);
  line[axis] = dims[axis];
  Node index = node(kPointwise).set("mode", PointwiseMode::GEN_INDEX).set("axis", axis);
  index.compute_type = type == DataType::INT64 ? type : DataType::INT32;
  return add(std::move(index), type, std::move(line));
}

Dims Builder::connect_broadcasting(Node& node, const std::vector<ValueId>& operands) {
  Dims joint;
  for (const ValueId operand : operands) joint = joint_dims(joint, dims(operand));
  for (size_t port = 0; port < operands.size(); ++port) node.inputs[port] = with_rank(operands[port], joint.size());
  return joint;
}

ValueId Builder::apply(PointwiseMode mode, const std::vector<ValueId>& operands, DataType type) {
  if (type == DataType::NOT_SET) type = compute_type_;
  Node pointwise = node(kPointwise).set("mode", mode);
  pointwise.compute_type = arithmetic_type(type);
  Dims joint = connect_broadcasting(pointwise, operands);
  return add(std::move(pointwise), type, std::move(joint));
}

ValueId Builder::cast(ValueId x, DataType type) {
  if (type == graph_[x].type) return x;
  const ValueId result = copy(x);
  graph_[result].type = type;
  return result;
}

ValueId Builder::copy(ValueId x) { return apply(PointwiseMode::IDENTITY, {x}, type(x)); }

ValueId Builder::reduce(ReductionMode mode, ValueId x, Dims result_dims, DataType type) {
  if (type == DataType::NOT_SET) type = compute_type_;
  Node reduction = node(kReduction).set("mode", mode).set_input("X", x);
  reduction.compute_type = arithmetic_type(type);
  return add(std::move(reduction), type, std::move(result_dims));
}

ValueId Builder::gather(ValueId x, ValueId index, int64_t axis) {
  index = with_rank(index, rank(x));
  Dims others = dims(x);
  others[axis] = 1;
  Node lookup = node(kGather).set("axis", axis).set_input("X", x).set_input("INDEX", index);
  lookup.compute_type = arithmetic_type(type(x));
  return add(std::move(lookup), type(x), joint_dims(others, dims(index)));
}

ValueId Builder::pad(ValueId x, const Dims& pre, const Dims& post, double fill) {
  Dims padded = dims(x);
  for (size_t axis = 0; axis < padded.size(); ++axis) padded[axis] += pre[axis] + post[axis];
  if (padded == dims(x)) return x;
  Node padding = node(kPad).set("pre_padding", pre).set("post_padding", post).set("value", fill).set_input("X", x);
  padding.compute_type = arithmetic_type(type(x));
  return add(std::move(padding), type(x), std::move(padded));
}

ValueId Builder::random(ValueId seed, ValueId offset, ValueId counter) {
  Node draw = node(kRandom);
  draw.compute_type = DataType::INT64;
  Dims joint = connect_broadcasting(draw, {seed, offset, counter});
  return add(std::move(draw), DataType::FLOAT, std::move(joint));
}

ValueId Builder::matmul(ValueId a, ValueId b, DataType result_type) {
  a = with_rank(a, rank(b));
  b = with_rank(b, rank(a));
  Dims rows = dims(a);
  Dims cols = dims(b);
  rows.back() = cols[cols.size() - 2] = 1;
  return add(node(kMatmul).set_input("A", a).set_input("B", b),
             result_type == DataType::NOT_SET ? compute_type_ : result_type, joint_dims(rows, cols));
}

ValueId Builder::add_view(Node node, ValueId x, Dims new_dims) {
  if (graph_[x].is_constant()) return constant(graph_[x].constant.converted_to(type(x)), std::move(new_dims));
  node.inputs[0] = x;
  return add(std::move(node), type(x), std::move(new_dims));
}

ValueId Builder::reshape(ValueId x, Dims new_dims) {
  if (new_dims == dims(x)) return x;
  expect(volume(new_dims) == volume(dims(x)), "dims ", dims(x), " cannot be reshaped to ", new_dims);
  return add_view(node(kReshape), x, std::move(new_dims));
}

ValueId Builder::with_rank(ValueId x, size_t new_rank) { return reshape(x, opgraph::with_rank(dims(x), new_rank)); }

ValueId Builder::transpose(ValueId x, const Dims& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return add_view(node(kTranspose).set("permutation", permutation), x, permuted(dims(x), permutation));
}

ValueId Builder::transpose(ValueId x) {
  Dims permutation(rank(x));
  std::iota(permutation.begin(), permutation.end(), 0);
  std::iter_swap(permutation.end() - 1, permutation.end() - 2);
  return transpose(x, permutation);
}

ValueId Builder::slice(ValueId x, const Dims& starts, Dims sizes, Dims steps) {
  if (sizes == dims(x)) return x;
  steps.resize(sizes.size(), 1);
  Dims ends = starts;
  for (size_t axis = 0; axis < ends.size(); ++axis) {
    if (sizes[axis] > 0) ends[axis] += (sizes[axis] - 1) * steps[axis] + 1;
  }
  return add_view(node(kSlice).set("starts", starts).set("ends", ends).set("steps", steps), x, std::move(sizes));
}

ValueId Builder::slice_axis(ValueId x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  Dims starts(rank(x), 0);
  Dims sizes = dims(x);
  Dims steps(rank(x), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return slice(x, starts, std::move(sizes), std::move(steps));
}

ValueId Builder::broadcast(ValueId x, Dims new_dims) {
  x = with_rank(x, new_dims.size());
  if (new_dims == dims(x)) return x;
  expect(joint_dims(dims(x), new_dims) == new_dims, "dims ", dims(x), " cannot be broadcast to ", new_dims);
  return add_view(node(kBroadcast), x, std::move(new_dims));
}

ValueId Builder::concatenate(const std::vector<ValueId>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  Dims joined = dims(parts[0]);
  joined[axis] = 0;
  for (const ValueId part : parts) joined[axis] += graph_[part].dims[axis];
  Node concatenation = node(kConcatenate).set("axis", axis);
  concatenation.inputs = parts;
  return add(std::move(concatenation), type(parts[0]), std::move(joined));
}

bool rewrite(ir::Graph& graph, const std::function<bool(Builder&, const Node&)>& replace) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  graph.nodes.reserve(nodes.size());
  Builder builder(graph);
  bool has_changed = false;
  for (Node& node : nodes) {
    builder.stand_in_for(node);
    if (replace(builder, node)) {
      has_changed = true;
    } else {
      builder.add(std::move(node));
    }
  }
  return has_changed;
}

}  // namespace opgraph::ops
