#include "plan/cover.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <unordered_set>
#include <utility>

#include "fusion/shape.h"
#include "ops/ops.h"

namespace opgraph::plan {
namespace {

using ir::kNone;
using ir::Node;
using ir::NodeId;
using ir::ValueId;

// These bound the search around one anchor, which keeps the whole of it linear.
constexpr size_t kMostSiblings = 3;
constexpr size_t kMostFusedNodes = 24;
constexpr NodeId kFarthestNode = 256;

NodeSet united(const NodeSet& a, const NodeSet& b) {
  NodeSet both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

}  // namespace

bool contains(const NodeSet& nodes, NodeId id) { return std::ranges::binary_search(nodes, id); }

Cover::Cover(const Placement& placement)
    : graph_(placement.graph), uses_(placement.uses), piece_of_(graph_.nodes.size(), kNone) {}

void Cover::take(NodeSet piece) {
  for (const NodeId id : piece) piece_of_[id] = static_cast<int>(pieces_.size());
  last_taken_ = std::max(last_taken_, piece.back());
  pieces_.push_back(std::move(piece));
}

// Follows the paths that leave the piece. Only a taken piece leads back to an earlier node, so the search ends at the
// last node that is taken or in the piece.
bool Cover::makes_cycle(const NodeSet& piece) const {
  const NodeId horizon = std::max(last_taken_, piece.back());
  std::unordered_set<NodeId> seen;
  for (NodeSet pending = piece; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    for (const ValueId output : ir::connected(graph_.nodes[id].outputs)) {
      for (const NodeId reader : uses_.consumers[output]) {
        if (contains(piece, reader) && !contains(piece, id)) return true;
        if (contains(piece, reader) || reader > horizon) continue;
        for (const NodeId reached : is_taken(reader) ? pieces_[piece_of_[reader]] : NodeSet{reader}) {
          if (seen.insert(reached).second) pending.push_back(reached);
        }
      }
    }
  }
  return false;
}

std::vector<NodeSet> Cover::with_siblings(NodeId anchor) const {
  std::vector<NodeSet> families = {{anchor}};
  const Node& first = graph_.nodes[anchor];
  if (!first.is(ops::kMatmul)) return families;
  const std::vector<NodeId>& readers = uses_.consumers[first.input("A")];
  for (auto id = std::ranges::upper_bound(readers, anchor); id != readers.end(); ++id) {
    if (families.size() == kMostSiblings || *id > anchor + kFarthestNode) break;
    const Node& other = graph_.nodes[*id];
    if (is_taken(*id) || !other.is(ops::kMatmul) || other.input("A") != first.input("A") ||
        other.compute_type != first.compute_type || graph_[other.input("B")].type != graph_[first.input("B")].type ||
        graph_[other.output("C")].dims != graph_[first.output("C")].dims) {
      continue;
    }
    NodeSet family = united(families.back(), {*id});
    if (!contains(family, uses_.producer[other.input("B")]) && !makes_cycle(family)) {
      families.push_back(std::move(family));
    }
  }
  const NodeId summand = summand_beside(anchor);
  if (summand != kNone && !contains(families.back(), summand) && !makes_cycle({anchor, summand})) {
    families.push_back({anchor, summand});
  }
  return families;
}

NodeId Cover::summand_beside(NodeId anchor) const {
  const auto is_scaling = [&](NodeId id) {
    return id != kNone && ops::is_pointwise(graph_.nodes[id], PointwiseMode::MUL);
  };
  const auto only_reader = [&](NodeId id) {
    const std::vector<NodeId>& readers = uses_.consumers[graph_.nodes[id].outputs[0]];
    return readers.size() == 1 ? readers[0] : kNone;
  };
  NodeId sum = only_reader(anchor);
  if (is_scaling(sum)) sum = only_reader(sum);
  if (sum == kNone || !ops::is_pointwise(graph_.nodes[sum], PointwiseMode::ADD)) return kNone;

  const Dims& dims = graph_[graph_.nodes[anchor].outputs[0]].dims;
  for (const ValueId term : ir::connected(graph_.nodes[sum].inputs)) {
    const NodeId maker = uses_.producer[term];
    for (const ValueId factor : is_scaling(maker) ? ir::connected(graph_.nodes[maker].inputs) : std::vector{term}) {
      const NodeId id = uses_.producer[factor];
      const bool is_free_product = id > anchor && !is_taken(id) && graph_.nodes[id].is(ops::kMatmul);
      if (is_free_product && graph_[factor].dims == dims && id <= anchor + kFarthestNode) return id;
    }
  }
  return kNone;
}

bool Cover::continues_epilogue(const NodeSet& piece, NodeId id, const Dims& dims) const {
  const Node& node = graph_.nodes[id];
  const bool is_elementwise = node.is(ops::kPointwise) && graph_[node.outputs[0]].dims == dims;
  if (is_taken(id) || id > piece.front() + kFarthestNode || !(is_elementwise || node.is(ops::kReduction))) return false;
  const auto is_reduced_inside = [&](ValueId input) {
    return contains(piece, uses_.producer[input]) && graph_.nodes[uses_.producer[input]].is(ops::kReduction);
  };
  const auto is_inside = [&](NodeId reader) { return contains(piece, reader); };
  return std::ranges::none_of(ir::connected(node.inputs), is_reduced_inside) &&
         std::ranges::none_of(uses_.consumers[node.outputs[0]], is_inside);
}

std::vector<NodeSet> Cover::with_epilogues(const NodeSet& anchors) const {
  std::vector<NodeSet> pieces = {anchors};
  const Node& first = graph_.nodes[anchors[0]];
  if (!ops::is_product(first)) return pieces;

  std::set<NodeId> frontier;
  const auto advance = [&](NodeId id) {
    const std::vector<NodeId>& readers = uses_.consumers[graph_.nodes[id].outputs[0]];
    frontier.insert(readers.begin(), readers.end());
  };
  std::ranges::for_each(anchors, advance);
  NodeSet epilogue;
  while (!frontier.empty() && epilogue.size() < kMostFusedNodes) {
    const NodeId id = frontier.extract(frontier.begin()).value();
    if (!continues_epilogue(pieces.back(), id, graph_[first.outputs[0]].dims)) continue;
    NodeSet longer = united(pieces.back(), {id});
    if (!fusion::loop_shape(graph_, united(epilogue, {id})) || makes_cycle(longer)) continue;
    epilogue.push_back(id);
    pieces.push_back(std::move(longer));
    advance(id);
  }
  return pieces;
}

NodeSet Cover::prologue(const NodeSet& anchors, size_t port) const {
  std::set<NodeId> frontier;
  for (const NodeId id : anchors) frontier.insert(uses_.producer[graph_.nodes[id].inputs[port]]);
  NodeSet nodes;
  const auto is_inside = [&](NodeId reader) { return contains(anchors, reader) || contains(nodes, reader); };
  while (!frontier.empty() && nodes.size() < kMostFusedNodes) {
    const NodeId id = frontier.extract(std::prev(frontier.end())).value();
    if (id == kNone || is_taken(id)) continue;
    const Node& node = graph_.nodes[id];
    const ValueId result = node.outputs[0];
    if (!(node.is(ops::kPointwise) || node.is(ops::kReduction)) || !graph_[result].is_virtual() ||
        !std::ranges::all_of(uses_.consumers[result], is_inside)) {
      continue;
    }
    nodes.insert(nodes.begin(), id);
    for (const ValueId input : ir::connected(node.inputs)) frontier.insert(uses_.producer[input]);
  }
  return fusion::loop_shape(graph_, nodes) ? nodes : NodeSet{};
}

std::vector<NodeSet> Cover::pieces_around(NodeId anchor, bool should_try_siblings) const {
  const Node& node = graph_.nodes[anchor];
  const size_t operand_count = ops::is_product(node) ? 2 : 0;
  std::vector<NodeSet> all;
  for (const NodeSet& anchors : should_try_siblings ? with_siblings(anchor) : std::vector<NodeSet>{{anchor}}) {
    std::vector<NodeSet> pieces = with_epilogues(anchors);
    // A prologue is read by the anchors alone, so a cycle through it would have been one without it.
    for (size_t port = 0; port < operand_count; ++port) {
      const NodeSet before = prologue(anchors, port);
      for (size_t i = 0, count = before.empty() ? 0 : pieces.size(); i < count; ++i) {
        pieces.push_back(united(pieces[i], before));
      }
    }
    std::ranges::move(pieces, std::back_inserter(all));
  }
  return all;
}

}  // namespace opgraph::plan
