#include "fusion/shape.h"

#include <algorithm>
#include <vector>

#include "ops/ops.h"

namespace opgraph::fusion {
namespace {

/// The indices at which a node does its work.
const Dims& domain(const ir::Graph& graph, const ir::Node& node) {
  return graph[node.is(ops::kReduction) ? node.inputs[0] : node.outputs[0]].dims;
}

/// The domain that all the others broadcast to, if there is one.
const Dims* widest_domain(const ir::Graph& graph, std::span<const ir::NodeId> nodes) {
  const auto size = [&](ir::NodeId id) { return volume(domain(graph, graph.nodes[id])); };
  const Dims& widest = domain(graph, graph.nodes[std::ranges::max(nodes, {}, size)]);
  const auto broadcasts = [&](ir::NodeId id) {
    return std::ranges::equal(domain(graph, graph.nodes[id]), widest,
                              [](int64_t own, int64_t wide) { return own == 1 || own == wide; });
  };
  return std::ranges::all_of(nodes, broadcasts) ? &widest : nullptr;
}

/// A value made inside the loop, and the axes of the reduction that it follows from and has not been spread along.
struct Made {
  ir::ValueId value;
  AxisSet reduced_axes;
};

}  // namespace

AxisSet long_axes(const Dims& dims) {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) axes |= dims[axis] > 1 ? 1U << axis : 0;
  return axes;
}

std::optional<Shape> loop_shape(const ir::Graph& graph, std::span<const ir::NodeId> nodes) {
  const auto is_loop_op = [&](ir::NodeId id) { return graph.nodes[id].is(ir::OpClass::LOOP); };
  const Dims* extents =
      !nodes.empty() && std::ranges::all_of(nodes, is_loop_op) ? widest_domain(graph, nodes) : nullptr;
  if (extents == nullptr) return std::nullopt;
  const AxisSet all = long_axes(*extents);

  AxisSet row_axes = 0;  // fixed by the first reduction whose result is spread along its own axes again
  std::vector<AxisSet> reductions;
  std::vector<Made> made;
  for (const ir::NodeId id : nodes) {
    const ir::Node& node = graph.nodes[id];
    const AxisSet varies = long_axes(domain(graph, node));
    AxisSet reduced_axes = 0;
    for (size_t port = 0; port < node.inputs.size(); ++port) {
      if (node.inputs[port] == ir::kNone) continue;
      const auto operand = std::ranges::find(made.rbegin(), made.rend(), node.inputs[port], &Made::value);
      if (operand == made.rend()) continue;
      if (ops::is_addressed(node, port)) return std::nullopt;
      AxisSet& slot = (operand->reduced_axes & varies) != 0 ? row_axes : reduced_axes;
      if (operand->reduced_axes == 0) continue;
      if (slot != 0 && slot != operand->reduced_axes) return std::nullopt;
      slot = operand->reduced_axes;
    }
    const AxisSet own_axes = varies & ~long_axes(graph[node.outputs[0]].dims);
    if (own_axes != 0) {
      if (varies != all) return std::nullopt;
      reductions.push_back(reduced_axes = own_axes);
    }
    made.push_back({node.outputs[0], reduced_axes});
  }

  for (const AxisSet axes : reductions) {
    if (row_axes == 0 && axes != all) row_axes = axes;
  }
  if (row_axes == 0 && !reductions.empty()) row_axes = all;
  const auto fits = [&](AxisSet axes) { return axes == row_axes || axes == all || axes == (all & ~row_axes); };
  if (!std::ranges::all_of(reductions, fits)) return std::nullopt;
  return Shape{*extents, row_axes};
}

}  // namespace opgraph::fusion
