#include "ir/graph.h"

#include <algorithm>
#include <iterator>

#include "core/error.h"

namespace opgraph::ir {
namespace {

template <class Spec>
size_t position(const Op& op, const std::vector<Spec>& specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &Spec::name);
  expect(found != specs.end(), op.name, " has no port or attribute named ", name);
  return found - specs.begin();
}

}  // namespace

Node::Node(const Op& row, std::string node_name)
    : op(&row), name(std::move(node_name)), inputs(row.inputs.size(), kNone), outputs(row.outputs.size(), kNone) {
  attributes.reserve(row.attributes.size());
  for (const AttributeSpec& spec : row.attributes) attributes.push_back(spec.initial);
}

ValueId Node::input(std::string_view port) const { return inputs[position(*op, op->inputs, port)]; }
ValueId Node::output(std::string_view port) const { return outputs[position(*op, op->outputs, port)]; }

Node& Node::set_input(std::string_view port, ValueId value) {
  inputs[position(*op, op->inputs, port)] = value;
  return *this;
}

Node& Node::set_output(std::string_view port, ValueId value) {
  outputs[position(*op, op->outputs, port)] = value;
  return *this;
}

const Attribute& Node::attribute(std::string_view key) const { return attributes[position(*op, op->attributes, key)]; }

Node& Node::set(std::string_view key, Attribute value) {
  const size_t index = position(*op, op->attributes, key);
  if (op->attributes[index].kind == AttributeKind::REAL && std::holds_alternative<int64_t>(value.value)) {
    value = static_cast<double>(value.as<int64_t>());
  }
  attributes[index] = std::move(value);
  return *this;
}

std::string Node::label() const { return name.empty() ? std::string(op->name) : concat(op->name, ' ', quote(name)); }

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<ValueId> Graph::arguments() const {
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (values[id].is_argument()) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](ValueId id) { return std::pair(values[id].uid, id); });
  return ids;
}

ValueId Graph::find_uid(int64_t uid) const {
  const auto found = std::ranges::find_if(values, [&](const Value& value) { return value.uid == uid; });
  return found == values.end() ? kNone : static_cast<ValueId>(found - values.begin());
}

std::string Graph::label(ValueId id) const {
  const Value& value = values[id];
  if (!value.name.empty()) return quote(value.name);
  return value.uid ? concat("uid ", *value.uid) : "an unnamed tensor";
}

std::vector<ValueId> connected(std::span<const ValueId> ports) {
  std::vector<ValueId> ids;
  ids.reserve(ports.size());
  std::ranges::remove_copy(ports, std::back_inserter(ids), kNone);
  return ids;
}

Dims joint_input_dims(const Graph& graph, const Node& node) {
  Dims joint;
  for (const ValueId id : node.inputs) {
    if (id != kNone) joint = broadcast_dims(joint, graph[id].dims).value_or(joint);
  }
  return joint;
}

void rename_ports(Graph& graph, const std::vector<ValueId>& renamed) {
  for (Node& node : graph.nodes) {
    for (std::vector<ValueId>* ports : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *ports) id = id == kNone ? id : renamed[id];
    }
  }
}

Uses::Uses(const Graph& graph) : producer(graph.values.size(), kNone), consumers(graph.values.size()) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const ValueId input : graph.nodes[id].inputs) {
      if (input != kNone && (consumers[input].empty() || consumers[input].back() != id)) consumers[input].push_back(id);
    }
    for (const ValueId output : graph.nodes[id].outputs) {
      if (output != kNone) producer[output] = id;
    }
  }
}

}  // namespace opgraph::ir
