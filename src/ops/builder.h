#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace opgraph::ops {

/// Appends nodes in the logical form to a graph. Results are virtual. Operands of a lower rank get ones in front, and a
/// view that would change nothing adds no node.
class Builder {
 public:
  using ValueId = ir::ValueId;

  explicit Builder(ir::Graph& graph) : graph_(graph) {}

  /// New nodes take their name, compute type and engine filter from `node`.
  void stand_in_for(const ir::Node& node);
  /// The type in which `apply`, `reduce` and `matmul` compute unless told otherwise.
  DataType compute_type() const { return compute_type_; }

  // Adding a value invalidates references into the graph, so these give copies.
  Dims dims(ValueId id) const { return graph_[id].dims; }
  DataType type(ValueId id) const { return graph_[id].type; }
  size_t rank(ValueId id) const { return graph_[id].rank(); }
  ir::Graph& graph() { return graph_; }

  /// A virtual value that no node makes yet.
  ValueId value(DataType type, Dims dims);
  /// A node of `op` that stands in for the current one, to be connected and then given to `add`.
  ir::Node node(const ir::Op& op) const;
  void add(ir::Node node);
  /// Connects a new value to the node's first output, and adds the node.
  ValueId add(ir::Node node, DataType type, Dims dims);
  /// Makes `output`, which has no producer yet, the conversion of `result`. An output of kNone is ignored.
  void define(ValueId output, ValueId result);

  ValueId constant(Scalar scalar, Dims dims = {1});
  /// A constant of the compute type.
  ValueId constant(double number);
  /// Each element's position along `axis`, in a value that has size 1 on the other axes.
  ValueId iota(const Dims& dims, int64_t axis, DataType type = DataType::INT32);

  /// Computes in `type` (by default the compute type), and gives a result of that type.
  ValueId apply(PointwiseMode mode, const std::vector<ValueId>& operands, DataType type = DataType::NOT_SET);
  ValueId cast(ValueId x, DataType type);
  /// An IDENTITY node, even where the type stays: a value whose layout the planner may choose afresh.
  ValueId copy(ValueId x);
  ValueId reduce(ReductionMode mode, ValueId x, Dims result_dims, DataType type = DataType::NOT_SET);
  ValueId gather(ValueId x, ValueId index, int64_t axis);
  ValueId pad(ValueId x, const Dims& pre, const Dims& post, double fill = 0);
  ValueId random(ValueId seed, ValueId offset, ValueId counter);
  ValueId matmul(ValueId a, ValueId b, DataType result_type = DataType::NOT_SET);

  ValueId reshape(ValueId x, Dims new_dims);
  ValueId with_rank(ValueId x, size_t new_rank);
  ValueId transpose(ValueId x, const Dims& permutation);
  /// Swaps the last two axes.
  ValueId transpose(ValueId x);
  /// The first element is at `starts`; there are `sizes` of them, `steps` (by default 1) apart.
  ValueId slice(ValueId x, const Dims& starts, Dims sizes, Dims steps = {});
  ValueId slice_axis(ValueId x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
  ValueId broadcast(ValueId x, Dims new_dims);
  /// The parts must have one type.
  ValueId concatenate(const std::vector<ValueId>& parts, int64_t axis);

 private:
  /// Connects operands that broadcast against each other to the node's first inputs, and gives their joint dims.
  Dims connect_broadcasting(ir::Node& node, const std::vector<ValueId>& operands);
  ValueId add_view(ir::Node node, ValueId x, Dims new_dims);

  ir::Graph& graph_;
  std::string name_;
  std::string engines_;
  DataType compute_type_ = DataType::FLOAT;
};

/// Gives `replace` each node in turn. Where it returns true it has defined the node's outputs through the builder;
/// elsewhere the node is kept. Values keep their ids. Returns whether any node was replaced.
bool rewrite(ir::Graph& graph, const std::function<bool(Builder&, const ir::Node&)>& replace);

}  // namespace opgraph::ops
