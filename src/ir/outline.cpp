#include "ir/outline.h"

#include <cstdint>

namespace opgraph::ir {
namespace {

template <class T>
void add_word(std::string& out, T number) {
  const auto word = static_cast<int32_t>(number);
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void add_node(std::string& out, const Node& node) {
  out.append(node.op->tag).append(1, ' ').append(node.engines).append(1, ' ');
  add_word(out, node.compute_type);
  for (size_t index = 0; index < node.attributes.size(); ++index) {
    const Attribute& attribute = node.attributes[index];
    const AttributeKind kind = node.op->attributes[index].kind;
    out += attribute.is_set() ? '+' : '-';
    if (attribute.is_set() && kind == AttributeKind::FLAG) add_word(out, attribute.as<bool>());
    if (attribute.is_set() && kind == AttributeKind::ENUMERATOR) add_word(out, attribute.as<int64_t>());
  }
  for (const std::vector<ValueId>* ports : {&node.inputs, &node.outputs}) {
    add_word(out, ports->size());
    for (const ValueId id : *ports) add_word(out, id);
  }
  out += node.subgraph ? '{' + outline(*node.subgraph) + '}' : ";";
}

}  // namespace

std::string outline(const Graph& graph) {
  std::string out;
  add_word(out, graph.values.size());
  for (const Value& value : graph.values) {
    out.append({static_cast<char>(value.type), static_cast<char>(value.storage), static_cast<char>(value.is_ragged)});
  }
  for (const Node& node : graph.nodes) add_node(out, node);
  return out;
}

}  // namespace opgraph::ir
