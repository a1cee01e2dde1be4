#pragma once

#include <vector>

#include "plan/schedule.h"

namespace opgraph::plan {

/// The pieces chosen so far around a graph's anchors, and those that could be chosen next.
class Cover {
 public:
  explicit Cover(const Placement& placement);

  bool is_taken(ir::NodeId id) const { return piece_of_[id] != ir::kNone; }
  const std::vector<NodeSet>& pieces() const { return pieces_; }
  void take(NodeSet piece);

  /// The pieces of the kinds in plan/engine.h that hold `anchor`, take no taken node and make no cycle. The anchor
  /// alone comes first.
  std::vector<NodeSet> pieces_around(ir::NodeId anchor, bool should_try_siblings) const;

 private:
  bool makes_cycle(const NodeSet& piece) const;
  std::vector<NodeSet> with_siblings(ir::NodeId anchor) const;
  /// A later matmul whose result is added to that of `anchor`, either perhaps scaled first; else kNone.
  ir::NodeId summand_beside(ir::NodeId anchor) const;
  /// `anchors`, then the same with ever more of their epilogue.
  std::vector<NodeSet> with_epilogues(const NodeSet& anchors) const;
  bool continues_epilogue(const NodeSet& piece, ir::NodeId id, const Dims& dims) const;
  /// The loop ops that serve only to make input `port` of the anchors.
  NodeSet prologue(const NodeSet& anchors, size_t port) const;

  const ir::Graph& graph_;
  const ir::Uses& uses_;
  std::vector<NodeSet> pieces_;
  std::vector<int> piece_of_;
  ir::NodeId last_taken_ = 0;
};

bool contains(const NodeSet& nodes, ir::NodeId id);

}  // namespace opgraph::plan
