#pragma once

#include <functional>
#include <vector>

#include "ops/builder.h"

namespace opgraph::passes {

/// A builder that can look back at the nodes that it has kept or made, and can put one value in the place of another.
class Editor : public ops::Builder {
 public:
  /// Gives `edit` each node in turn, with its inputs brought up to date. `edit` returns true if it has dealt with the
  /// node's outputs, and false to keep the node, which it may have altered. Returns whether any call returned true.
  static bool run(ir::Graph& graph, const std::function<bool(Editor&, ir::Node&)>& edit);

  /// Null for inputs and constants. Adding a node invalidates the pointer.
  const ir::Node* producer(ValueId id);
  /// Whether `id` is virtual and at most that many nodes read it.
  bool is_private(ValueId id, size_t reader_count = 1);
  /// Makes later nodes read `equal` for `output`; where it cannot stand in, defines `output` as its conversion.
  void replace(ValueId output, ValueId equal);

 private:
  explicit Editor(ir::Graph& graph);
  void catch_up();

  std::vector<ValueId> replacements_;
  std::vector<size_t> reader_counts_;
  std::vector<ir::NodeId> producers_;
  size_t indexed_node_count_ = 0;
};

/// `Editor::run`, and then `simplify` if that changed anything.
bool edit_and_simplify(ir::Graph& graph, const std::function<bool(Editor&, ir::Node&)>& edit);

}  // namespace opgraph::passes
