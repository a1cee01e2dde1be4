#include "ir/piece.h"

#include <algorithm>
#include <utility>

namespace opgraph::ir {
namespace {

/// Of the fingerprint of a value or a node.
constexpr size_t kUsualByteSize = 96;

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

void put(std::string& out, const Node& node) {
  put(out, node.op->tag);
  put(out, node.compute_type);
  put(out, node.engines);
  for (const Attribute& attribute : node.attributes) {
    put(out, static_cast<uint8_t>(attribute.value.index()));
    std::visit([&](const auto& value) { put(out, value); }, attribute.value);
  }
  put(out, node.subgraph ? fingerprint(*node.subgraph) : "");
}

}  // namespace

Boundary boundary_of(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes) {
  const auto is_inside = [&](NodeId id) { return std::ranges::binary_search(nodes, id); };
  std::vector<ValueId> origins;
  origins.reserve(2 * nodes.size() + 4);
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.nodes[id].inputs) {
      if (input == kNone || graph[input].is_constant() || is_inside(uses.producer[input])) continue;
      if (std::ranges::count(origins, input) == 0) origins.push_back(input);
    }
  }
  const size_t input_count = origins.size();
  for (const NodeId id : nodes) {
    for (const ValueId output : graph.nodes[id].outputs) {
      if (output == kNone) continue;
      const std::vector<NodeId>& readers = uses.consumers[output];
      // A result that nobody reads, such as one of attention's three gradients, still needs somewhere to go.
      if (graph[output].is_argument() || readers.empty() || !std::ranges::all_of(readers, is_inside)) {
        origins.push_back(output);
      }
    }
  }
  return {std::move(origins), input_count};
}

Piece cut(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes) {
  Piece piece = {boundary_of(graph, uses, nodes), {}};
  piece.graph.nodes.reserve(nodes.size());
  piece.graph.values.reserve(piece.origins.size() + 2 * nodes.size());
  for (const ValueId id : piece.origins) {
    Value& argument = piece.graph.values.emplace_back(graph[id]);
    argument.uid = piece.graph.values.size() - 1;
    if (argument.is_virtual()) argument.storage = Storage::DEVICE;
  }
  std::vector<ValueId> adopted = piece.origins;  // a piece is small, so a search costs less than a map
  const auto local = [&](ValueId id) {
    const auto position = static_cast<ValueId>(std::ranges::find(adopted, id) - adopted.begin());
    if (position == std::ssize(adopted)) {
      adopted.push_back(id);
      piece.graph.values.emplace_back(graph[id]).uid.reset();
    }
    return position;
  };
  for (const NodeId id : nodes) {
    Node& node = piece.graph.nodes.emplace_back(graph.nodes[id]);
    for (std::vector<ValueId>* ports : {&node.inputs, &node.outputs}) {
      for (ValueId& port : *ports) port = port == kNone ? kNone : local(port);
    }
  }
  return piece;
}

std::string fingerprint(const Node& node) {
  std::string out;
  out.reserve(kUsualByteSize);
  put(out, node);
  return out;
}

std::string fingerprint(const Graph& graph) {
  std::string out;
  out.reserve(kUsualByteSize * (graph.values.size() + graph.nodes.size()));
  put(out, graph.values.size());
  for (const Value& value : graph.values) put(out, value);
  for (const Node& node : graph.nodes) {
    put(out, node);
    put(out, node.inputs);
    put(out, node.outputs);
  }
  return out;
}

}  // namespace opgraph::ir
