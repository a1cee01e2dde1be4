#include "passes/editor.h"

#include <utility>

namespace opgraph::passes {

Editor::Editor(ir::Graph& graph)
    : Builder(graph), replacements_(graph.values.size(), ir::kNone), reader_counts_(graph.values.size(), 0) {
  std::vector<const ir::Node*> last_readers(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != ir::kNone && std::exchange(last_readers[input], &node) != &node) ++reader_counts_[input];
    }
  }
}

bool Editor::run(ir::Graph& graph, const std::function<bool(Editor&, ir::Node&)>& edit) {
  Editor editor(graph);
  bool has_changed = false;
  std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
  graph.nodes.reserve(nodes.size());
  for (ir::Node& node : nodes) {
    for (ValueId& input : node.inputs) {
      if (input != ir::kNone && editor.replacements_[input] != ir::kNone) input = editor.replacements_[input];
    }
    editor.stand_in_for(node);
    if (edit(editor, node)) {
      has_changed = true;
    } else {
      editor.add(std::move(node));
    }
  }
  return has_changed;
}

void Editor::catch_up() {
  producers_.resize(graph().values.size(), ir::kNone);
  reader_counts_.resize(graph().values.size(), 0);
  for (; indexed_node_count_ < graph().nodes.size(); ++indexed_node_count_) {
    for (const ValueId output : graph().nodes[indexed_node_count_].outputs) {
      if (output != ir::kNone) producers_[output] = static_cast<ir::NodeId>(indexed_node_count_);
    }
  }
}

const ir::Node* Editor::producer(ValueId id) {
  catch_up();
  return producers_[id] == ir::kNone ? nullptr : &graph().nodes[producers_[id]];
}

bool Editor::is_private(ValueId id, size_t reader_count) {
  catch_up();
  return graph()[id].is_virtual() && reader_counts_[id] <= reader_count;
}

void Editor::replace(ValueId output, ValueId equal) {
  if (graph()[equal].is_constant()) equal = constant(graph()[equal].constant.converted_to(type(output)), dims(output));
  if (!graph()[output].is_virtual() || type(output) != type(equal) || dims(output) != dims(equal)) {
    define(output, equal);
    return;
  }
  catch_up();
  replacements_[output] = equal;
  reader_counts_[equal] += reader_counts_[output];
}

}  // namespace opgraph::passes
