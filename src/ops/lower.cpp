#include "ops/lower.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "ops/block_scale.h"
#include "ops/collectives.h"
#include "ops/complex.h"
#include "ops/compute_type.h"
#include "ops/groups.h"
#include "ops/inference.h"
#include "ops/rows.h"
#include "ops/scale_layout.h"
#include "ops/sdpa.h"
#include "ops/vectors.h"
#include "ops/views.h"

namespace opgraph::ops {
namespace {

using ir::Node;
using ir::ValueId;

std::shared_ptr<const ir::Graph> lower_modifier(const Node& owner);

class Lowering {
 public:
  explicit Lowering(ir::Graph declared)
      : declared_(std::move(declared)),
        graph_{declared_.values, {}},
        builder_(graph_),
        stand_ins_(graph_.values.size()) {
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
    for (ir::Value& value : graph_.values) {
      if (value.is_constant()) value.constant = value.constant.converted_to(value.type);
      value.is_ragged = value.is_argument() && value.ragged_offset != ir::kNone;
    }
  }

  ir::Graph run() && {
    for (const Node& node : declared_.nodes) lower_node(node);
    for (ir::Value& value : graph_.values) {
      value.ragged_offset = ir::kNone;
      value.ragged_offset_multiplier = 1;
      value.reordering = TensorReordering::NONE;
    }
    return std::move(graph_);
  }

 private:
  void lower_node(const Node& declared) {
    Node node = declared;
    node.compute_type = lowered_compute_type(declared_, declared);
    builder_.stand_in_for(node);
    for (size_t port = 0; port < node.inputs.size(); ++port) node.inputs[port] = operand(declared, port);
    if (is_product(node)) restore_operand_types(declared, node);
    if (node.is(ir::OpClass::VIEW)) {
      deliver(node.outputs[0], logical_view(builder_, node, declared_[declared.inputs[0]]));
    } else if (is_pointwise(node, PointwiseMode::GEN_INDEX)) {
      lower_gen_index(std::move(node));
    } else if (node.is(kPointwise)) {
      lower_pointwise(std::move(node));
    } else if (node.is(kReduction)) {
      lower_reduction(std::move(node));
    } else if (node.is(kMatmul)) {
      lower_matmul(node);
    } else if (node.is(kPad)) {
      lower_pad(node);
    } else if (node.is(kGather) || node.is(kScatter)) {
      lower_indexing(node);
    } else if (node.is(kBlockScaleQuantize) && is_reordered(node.output("scale"))) {
      lower_reordering_quantize(std::move(node));
    } else if (node.is(kBlockScaleDequantize)) {
      lower_dequantize(std::move(node));
    } else if (is_sdpa(node)) {
      lower_sdpa(std::move(node));
    } else if (node.is(ir::OpClass::COLLECTIVE)) {
      lower_collective(declared, std::move(node));
    } else {
      builder_.add(std::move(node));
    }
  }

  bool is_reordered(ValueId id) const {
    return declared_[id].is_argument() && declared_[id].reordering == TensorReordering::F8_128x4;
  }

  Expression flatten(ValueId id, const ScaleLayout& layout) {
    ir::Value& value = graph_[id];
    const bool is_flat = value.reordering == TensorReordering::NONE;
    value.dims = {std::max(layout.element_count(), is_flat ? value.dims[0] : 0)};
    value.strides = {1};
    value.reordering = TensorReordering::NONE;
    return {builder_, id};
  }

  ValueId operand(const Node& node, size_t port) {
    const ValueId id = node.inputs[port];
    if (id == ir::kNone) return id;
    if (stand_ins_[id] != id || !is_reordered(id)) return stand_ins_[id];
    const bool is_attention = is_sdpa(node);
    const int64_t axis =
        is_attention ? mxfp8_blocked_axis(node, node.op->inputs[port].name) : dequantize_blocked_axis(declared_, node);
    const ScaleLayout layout{declared_[id].dims, axis, is_attention && axis == 2};
    return layout.unpack(flatten(id, layout)).id();
  }

  /// Makes `result` the content of a declared value. A virtual one needs no node if no rounding is due.
  void deliver(ValueId output, ValueId result) {
    const ir::Value wanted = graph_[output];
    const DataType type = builder_.type(result);
    const bool is_exact = type == wanted.type || (is_float(type) && holds_exactly(wanted.type, type));
    if (!wanted.is_virtual() || !is_exact) {
      builder_.define(output, result);
      return;
    }
    const bool is_reshape = volume(builder_.dims(result)) == volume(wanted.dims);
    const ValueId stand_in =
        is_reshape ? builder_.reshape(result, wanted.dims) : builder_.broadcast(result, wanted.dims);
    if (graph_[stand_in].name.empty()) graph_[stand_in].name = wanted.name;
    stand_ins_[output] = stand_in;
  }

  /// A stand-in may have a narrower type than was declared, which must not lead the planner to round the other operand.
  void restore_operand_types(const Node& declared, Node& node) {
    if (builder_.type(node.inputs[0]) == builder_.type(node.inputs[1])) return;
    for (const size_t port : {0, 1}) {
      node.inputs[port] = builder_.cast(node.inputs[port], declared_[declared.inputs[port]].type);
    }
  }

  /// Adds a node whose one result has these dims, which its declared output may restate or broadcast.
  void add_with_dims(Node node, const Dims& dims) {
    const ValueId output = node.outputs[0];
    if (builder_.dims(output) == dims) {
      builder_.add(std::move(node));
    } else {
      deliver(output, builder_.add(std::move(node), builder_.type(output), dims));
    }
  }

  ValueId with_rank(ValueId id, size_t rank) { return Expression(builder_, id).with_rank(rank).id(); }

  void lower_gen_index(Node node) {
    const Dims operand = builder_.dims(node.inputs[0]);
    const Dims dims = builder_.dims(node.outputs[0]);
    const int64_t axis = wrapped_axis(node.get<int64_t>("axis"), operand.size());
    if (operand[axis] == 1) {
      builder_.define(node.outputs[0], builder_.constant(Scalar::of_integer(DataType::INT32, 0), dims));
    } else {
      builder_.add(node.set("axis", axis + std::ssize(dims) - std::ssize(operand)).set_input("IN_0", ir::kNone));
    }
  }

  void lower_pointwise(Node node) {
    const size_t rank = builder_.rank(node.outputs[0]);
    for (ValueId& input : node.inputs) {
      if (input != ir::kNone) input = with_rank(input, rank);
    }
    const Dims joint = ir::joint_input_dims(graph_, node);
    add_with_dims(node.set("axis", {}), joint);
  }

  void lower_reduction(Node node) {
    if (node.has_input("Group_offset")) {
      reduce_groups({builder_, node});
      return;
    }
    const size_t rank = std::max(builder_.rank(node.inputs[0]), builder_.rank(node.outputs[0]));
    node.inputs[0] = with_rank(node.inputs[0], rank);
    const Dims dims = opgraph::with_rank(builder_.dims(node.outputs[0]), rank);
    add_with_dims(std::move(node), dims);
  }

  /// Where `axis` of `x` is past a batch's override, gives `fill`.
  static Expression cut_off(const Expansion& op, std::string_view port, const Expression& x, int64_t axis,
                            double fill) {
    if (!op.has(port)) return x;
    Dims dims = op[port].dims();
    dims.resize(x.dims().size(), 1);
    const Expression is_inside = op.iota(x.dims(), axis) < op.integer(port).reshape(dims);
    return where(is_inside, x.in(arithmetic_type(x.type())), fill).cast(x.type());
  }

  void lower_matmul(const Node& node) {
    const Expansion op(builder_, node);
    const size_t rank = std::max(op["A"].dims().size(), op["B"].dims().size());
    const Expression a = cut_off(op, "K_override", op["A"].with_rank(rank), -1, 0);
    const Expression b = cut_off(op, "K_override", op["B"].with_rank(rank), -2, 0);
    const Dims dims = broadcast_dims(with_size(a.dims(), -1, 1), with_size(b.dims(), -2, 1)).value_or(Dims{});
    Node product = builder_.node(kMatmul).set_input("A", a.id()).set_input("B", b.id());
    product.compute_type = node.compute_type;
    if (!op.has("M_override") && !op.has("N_override")) {
      add_with_dims(product.set_output("C", node.output("C")), dims);
      return;
    }
    const Expression c(builder_, builder_.add(std::move(product), builder_.compute_type(), dims));
    const auto padding = node.get<double>("padding");
    op.define("C", cut_off(op, "N_override", cut_off(op, "M_override", c, -2, padding), -1, padding));
  }

  void lower_pad(const Node& node) {
    const auto fill = node.get<double>("value");
    ValueId x = node.input("X");
    if (!holds_number(builder_.type(x), fill)) x = builder_.cast(x, builder_.type(node.output("Y")));
    deliver(node.output("Y"), builder_.pad(x, node.get<Dims>("pre_padding"), node.get<Dims>("post_padding"), fill));
  }

  void lower_indexing(const Node& node) {
    const Expansion op(builder_, node);
    const Expression x = op["X"];
    const size_t rank = x.dims().size();
    const int64_t axis = wrapped_axis(node.get<int64_t>("axis"), rank);
    const Expression index = op["INDEX"].with_rank(rank);
    if (node.is(kGather)) {
      deliver(node.outputs[0], x.gather(index, axis).id());
      return;
    }
    const Expression updates = op["UPDATES"].with_rank(rank).cast(op.output_type("Y"));
    const Dims dims = with_size(x.dims(), axis, index.size(axis) == 1 ? updates.size(axis) : index.size(axis));
    deliver(node.outputs[0],
            scatter(x.cast(updates.type()), index, updates.broadcast(dims), axis, node.get<ScatterMode>("mode")).id());
  }

  /// A result that BFLOAT16 holds exactly takes that type, so that a matmul of two can use the tensor cores.
  void lower_dequantize(Node node) {
    const ValueId output = node.output("Y");
    const DataType data = builder_.type(node.input("X"));
    const DataType scale = builder_.type(node.input("scale"));
    const bool has_few_digits = is_fp8(data) || bit_size(data) == 4;
    const bool is_exact =
        scale == DataType::FP8_E8M0 ? holds_exactly(DataType::BFLOAT16, data) : is_fp8(scale) && has_few_digits;
    if (is_exact && graph_[output].is_virtual() && graph_[output].type == DataType::FLOAT) {
      deliver(output, builder_.add(std::move(node), DataType::BFLOAT16, builder_.dims(output)));
    } else {
      builder_.add(std::move(node));
    }
  }

  void lower_reordering_quantize(Node node) {
    const ValueId output = node.output("scale");
    const ir::Value& declared = declared_[output];
    const ScaleLayout layout{declared.dims, wrapped_axis(node.get<int64_t>("axis"), declared.rank())};
    const ValueId scales = stand_ins_[output] = builder_.value(declared.type, declared.dims);
    builder_.add(node.set_output("scale", scales));
    builder_.define(flatten(output, layout).id(), layout.pack({builder_, scales}).id());
  }

  void lower_sdpa(Node node) {
    if (node.subgraph) node.subgraph = lower_modifier(node);
    for (const auto* ports : {&node.inputs, &node.outputs}) {
      for (const ValueId id : ir::connected(*ports)) {
        if (graph_[id].is_ragged) graph_[id].ragged_offset = stand_ins_[declared_[id].ragged_offset];
      }
    }
    node.op->decompose(builder_, node);
  }

  /// The ranks agree on the declared type, and perhaps not on that of a stand-in.
  void lower_collective(const Node& declared, Node node) {
    node.set_input("X", builder_.cast(node.input("X"), declared_[declared.input("X")].type));
    node.op->decompose(builder_, node);
  }

  const ir::Graph declared_;
  ir::Graph graph_;
  Builder builder_;
  std::vector<ValueId> stand_ins_;  ///< for each declared value, the one that its readers take
};

/// The passes do not look into subgraphs.
void drop_unread_nodes(ir::Graph& modifier) {
  std::vector<bool> is_read(modifier.values.size());
  const auto is_unread = [&](const Node& node) {
    return modifier[node.outputs[0]].is_virtual() && !is_read[node.outputs[0]];
  };
  for (size_t index = modifier.nodes.size(); index-- > 0;) {
    if (is_unread(modifier.nodes[index])) continue;
    for (const ValueId id : ir::connected(modifier.nodes[index].inputs)) is_read[id] = true;
  }
  std::erase_if(modifier.nodes, is_unread);
}

/// A result that was declared larger than its operands would need a view, which readers that broadcast can do without.
void undo_broadcasts(ir::Graph& modifier) {
  const ir::Uses uses(modifier);
  const auto is_elementwise = [&](ir::NodeId id) {
    return modifier.nodes[id].is(kPointwise) && !is_pointwise(modifier.nodes[id], PointwiseMode::GEN_INDEX);
  };
  for (ir::NodeId id = 0; id < std::ssize(modifier.nodes); ++id) {
    const ValueId result = modifier.nodes[id].outputs[0];
    if (!is_elementwise(id) || !modifier[result].is_virtual()) continue;
    if (!std::ranges::all_of(uses.consumers[result], is_elementwise)) continue;
    modifier[result].dims = ir::joint_input_dims(modifier, modifier.nodes[id]);
  }
}

std::shared_ptr<const ir::Graph> lower_modifier(const Node& owner) {
  ir::Graph declared = *owner.subgraph;
  for (Node& node : declared.nodes) {
    if (!is_pointwise(node, PointwiseMode::GEN_INDEX)) continue;
    const auto rank = static_cast<int64_t>(declared[node.inputs[0]].rank());
    node.set("axis", wrapped_axis(node.get<int64_t>("axis"), rank) + 4 - rank);
  }
  undo_broadcasts(declared);
  for (ir::Value& value : declared.values) {
    value.dims = with_rank(value.dims, 4);
    value.strides = row_major_strides(value.dims);
  }
  ir::Graph modifier = Lowering(std::move(declared)).run();
  rewrite(modifier, [](Builder& builder, const Node& node) {
    if (node.is(ir::OpClass::COMPOSITE)) node.op->decompose(builder, node);
    return node.is(ir::OpClass::COMPOSITE);
  });
  drop_unread_nodes(modifier);
  for (const Node& node : modifier.nodes) {
    decline_unless(node.is(kPointwise), owner.label(), ": its score modifier needs a ", node.op->name,
                   ", but may hold only pointwise nodes");
  }
  return std::make_shared<const ir::Graph>(std::move(modifier));
}

/// An argument that no node of `declared` uses is no argument of `graph`.
void drop_unused_arguments(const ir::Graph& declared, ir::Graph& graph) {
  std::vector<bool> is_used(declared.values.size());
  for (const Node& node : declared.nodes) {
    for (const auto* ports : {&node.inputs, &node.outputs}) {
      for (const ValueId id : ir::connected(*ports)) {
        is_used[id] = true;
        if (graph[id].is_ragged) is_used[declared[id].ragged_offset] = true;
      }
    }
  }
  for (ValueId id = 0; id < std::ssize(declared.values); ++id) {
    if (!is_used[id] && graph[id].is_argument()) graph[id].storage = ir::Storage::VIRTUAL;
  }
}

}  // namespace

ir::Graph lower(const ir::Description& description) {
  if (has_vectors(description.graph)) return lower(without_vectors(description).description);
  ir::Graph graph = Lowering(description.graph).run();
  chain_collectives(graph);
  split_complex_values(graph);
  drop_unused_arguments(description.graph, graph);
  return graph;
}

}  // namespace opgraph::ops
