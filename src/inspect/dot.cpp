// A diagram in Graphviz's language.
#include "inspect/markup.h"
#include "inspect/pictures.h"
#include "inspect/words.h"

namespace opgraph::inspect {
namespace {

/// Even in a label of markup, Graphviz replaces \N and the like.
std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char letter : escape_markup(text)) escaped.append(letter == '\\' ? 2 : 1, letter);
  return escaped;
}

/// Both give nothing for an empty text, since Graphviz refuses an empty element.
std::string bold(std::string_view text) { return text.empty() ? "" : concat("<b>", dot_text(text), "</b>"); }

std::string small_line(std::string_view text, std::string_view colour = kFaintColour) {
  return text.empty() ? "" : concat(R"(<br/><font point-size="9" color=")", colour, R"(">)", dot_text(text), "</font>");
}

class DotWriter {
 public:
  explicit DotWriter(const Diagram& diagram) : graph_(diagram.graph), uses_(graph_) {
    line("digraph {");
    line(R"(  graph [fontname="Helvetica", fontsize=14, labelloc=t, nodesep=0.25, ranksep=0.3, pad=0.2, label=<)",
         bold(diagram.title), small_line(diagram.subtitle), "<br/> >]");
    line(R"(  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", fillcolor=white, color=")",
         kPlainColours.ink, R"(", margin="0.14,0.06", height=0.3])");
    line(R"(  edge [arrowsize=0.6, color=")", kPlainColours.ink, R"("])");
    for (const Diagram::Group& group : diagram.groups) write_group(group);
    for (ir::ValueId id = 0; id < std::ssize(graph_.values); ++id) write_value(id);
    line("}");
  }

  std::string text() && { return std::move(text_); }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += concat(parts..., '\n');
  }

  void write_group(const Diagram::Group& group) {
    if (!group.kernel) {
      for (const ir::NodeId id : group.nodes) write_node(id, "  ");
      return;
    }
    const Diagram::Kernel& kernel = *group.kernel;
    const auto [ink, wash] = colours_of(kernel.engine);
    line("  subgraph cluster_", group.nodes.front(), " {");
    line(R"(    graph [style="rounded,filled", penwidth=0, label="", fillcolor=")", wash, R"("])");
    line(R"(    node [color=")", ink, R"("])");
    // Edges go round a node, but through a cluster's own label.
    std::string heading = bold(kernel.title) + small_line(kernel.time, ink);
    for (const std::string_view part : split_list(kernel.label)) heading += small_line(part, ink);
    line("    k", group.nodes.front(), " [label=<", heading, R"(>, shape=plain, style="", fontcolor=")", ink, R"("])");
    for (const ir::NodeId id : group.nodes) write_node(id, "    ");
    line("  }");
  }

  /// A constant is written into the box of its reader.
  void write_node(ir::NodeId id, std::string_view indent) {
    const ir::Node& node = graph_.nodes[id];
    std::string label = bold(operation_text(node));
    for (const ir::ValueId input : ir::connected(node.inputs)) {
      if (graph_[input].is_constant()) label += ' ' + name_text(graph_[input]);
    }
    label += small_line(name_text(node), kTextColour);
    for (const ir::ValueId output : ir::connected(node.outputs)) {
      if (!graph_[output].is_argument()) label += small_line(shape_text(graph_[output]));
    }
    line(indent, 'n', id, " [label=<", label, '>', node.is(ir::OpClass::VIEW) ? R"(, style="rounded,dashed")" : "",
         ']');
  }

  void write_value(ir::ValueId id) {
    const ir::Value& value = graph_[id];
    const ir::NodeId producer = uses_.producer[id];
    const bool is_input = producer == ir::kNone;
    if (value.is_constant() || (is_input && uses_.consumers[id].empty())) return;
    if (is_input || value.is_argument()) {
      const auto [ink, wash] = is_input ? kPlainColours : kOutputColours;
      const std::string name = name_text(value);
      line("  v", id, " [label=<", bold(name.empty() ? (is_input ? "input" : "output") : name),
           small_line(shape_text(value), ink), R"(>, style=filled, penwidth=0, fontcolor=")", ink, R"(", fillcolor=")",
           wash, R"("])");
      if (!is_input) line("  n", producer, " -> v", id);
    }
    for (const ir::NodeId reader : uses_.consumers[id]) {
      line("  ", is_input ? 'v' : 'n', is_input ? id : producer, " -> n", reader);
    }
  }

  const ir::Graph& graph_;
  const ir::Uses uses_;
  std::string text_;
};

}  // namespace

std::string to_dot(const Diagram& diagram) { return DotWriter(diagram).text(); }

}  // namespace opgraph::inspect
