#include "ir/piece.h"

#include <algorithm>

namespace opgraph::ir {
namespace {

template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
void put(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put(std::string& /*out*/, std::monostate /*unset*/) {}

template <class T>
void put(std::string& out, const std::vector<T>& list) {
  put(out, static_cast<uint32_t>(list.size()));
  for (const T item : list) put(out, item);
}

void put(std::string& out, std::string_view text) {
  put(out, static_cast<uint32_t>(text.size()));
  out += text;
}

void put(std::string& out, const Value& value) {
  put(out, value.type);
  put(out, value.dims);
  put(out, value.strides);
  put(out, value.storage);
  put(out, value.is_argument() ? value.uid.value_or(0) : 0);
  put(out, value.alignment);
  put(out, value.is_ragged);
  if (value.is_constant()) put(out, value.constant.converted_to(value.type).bits);
}

}  // namespace

Piece cut(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes) {
  const auto is_inside = [&](NodeId id) { return std::ranges::binary_search(nodes, id); };
  Piece piece;
  piece.graph.nodes.reserve(nodes.size());
  piece.graph.values.reserve(2 * nodes.size() + 4);
  std::vector<ValueId> adopted;  // a piece is small, so a search costs less than a map
  const auto local = [&](ValueId id) { return static_cast<ValueId>(std::ranges::find(adopted, id) - adopted.begin()); };
  const auto adopt = [&](ValueId id, bool is_argument) {
    if (id == kNone || local(id) < std::ssize(adopted)) return;
    Value value = graph[id];
    value.uid.reset();
    if (is_argument) {
      value.uid = piece.origins.size();
      if (value.is_virtual()) value.storage = Storage::DEVICE;
      piece.origins.push_back(id);
    }
    adopted.push_back(id);
    piece.graph.add(std::move(value));
  };

  for (const NodeId id : nodes) {
    for (const ValueId input : connected(graph.nodes[id].inputs)) {
      if (!graph[input].is_constant() && !is_inside(uses.producer[input])) adopt(input, true);
    }
  }
  piece.input_count = piece.origins.size();
  for (const NodeId id : nodes) {
    for (const ValueId output : connected(graph.nodes[id].outputs)) {
      const std::vector<NodeId>& readers = uses.consumers[output];
      // A result that nobody reads, such as one of attention's three gradients, still needs somewhere to go.
      if (graph[output].is_argument() || readers.empty() || !std::ranges::all_of(readers, is_inside)) {
        adopt(output, true);
      }
    }
  }
  for (const NodeId id : nodes) {
    Node& node = piece.graph.nodes.emplace_back(graph.nodes[id]);
    for (std::vector<ValueId>* ports : {&node.inputs, &node.outputs}) {
      for (ValueId& port : *ports) {
        adopt(port, false);
        if (port != kNone) port = local(port);
      }
    }
  }
  return piece;
}

std::string fingerprint(const Node& node) {
  std::string out;
  put(out, node.op->tag);
  put(out, node.compute_type);
  put(out, node.engines);
  for (const Attribute& attribute : node.attributes) {
    put(out, static_cast<uint8_t>(attribute.value.index()));
    std::visit([&](const auto& value) { put(out, value); }, attribute.value);
  }
  put(out, node.subgraph ? fingerprint(*node.subgraph) : "");
  return out;
}

std::string fingerprint(const Graph& graph) {
  std::string out;
  put(out, graph.values.size());
  for (const Value& value : graph.values) put(out, value);
  for (const Node& node : graph.nodes) {
    out += fingerprint(node);
    put(out, node.inputs);
    put(out, node.outputs);
  }
  return out;
}

}  // namespace opgraph::ir
