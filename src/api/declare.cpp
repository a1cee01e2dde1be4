// From the IR back to tensors and attributes, for a graph that is loaded.
#include "api/declaration.h"
#include "api/tensor.h"
#include "core/error.h"

namespace opgraph::api {
namespace {

std::vector<TensorPtr> declare_tensors(const ir::Graph& graph) {
  std::vector<TensorPtr> tensors;
  tensors.reserve(graph.values.size());
  for (const ir::Value& value : graph.values) {
    tensors.push_back(std::make_shared<Tensor>(TensorAccess::from_value(value)));
  }
  for (ir::ValueId id = 0; id < std::ssize(tensors); ++id) {
    const ir::ValueId offset = graph[id].ragged_offset;
    if (offset == ir::kNone) continue;
    require(graph[offset].ragged_offset == ir::kNone, ErrorCode::UNSUPPORTED_GRAPH_FORMAT, "the ragged offset ",
            graph.label(offset), " is itself ragged");
    tensors[id]->set_ragged_offset(tensors[offset]);
  }
  return tensors;
}

Attributes::Value to_setting(const ir::Attribute& attribute) {
  if (const auto* list = std::get_if<Dims>(&attribute.value)) return *list;
  if (const auto* real = std::get_if<double>(&attribute.value)) return *real;
  if (const auto* flag = std::get_if<bool>(&attribute.value)) return *flag;
  return attribute.as<int64_t>();
}

std::map<PortName, TensorPtr> declare_ports(const std::vector<ir::Port>& specs, const std::vector<ir::ValueId>& ids,
                                            const std::vector<TensorPtr>& tensors) {
  std::map<PortName, TensorPtr> ports;
  for (size_t port = 0; port < specs.size(); ++port) {
    if (ids[port] != ir::kNone) ports[specs[port].name] = tensors[ids[port]];
  }
  return ports;
}

std::vector<Node> declare_nodes(const ir::Graph& graph, const std::vector<TensorPtr>& tensors);

Modifier declare_modifier(const ir::Node& node, const std::vector<TensorPtr>& captures) {
  Modifier modifier;
  std::vector<TensorPtr> tensors = declare_tensors(*node.subgraph);
  for (const ir::ValueId id : node.subgraph->arguments()) {
    const int64_t uid = (*node.subgraph)[id].uid.value_or(-1);
    require(uid >= 0 && uid < ops::kFirstCapture + std::ssize(captures), ErrorCode::UNSUPPORTED_GRAPH_FORMAT,
            node.label(), ": ", node.subgraph->label(id), " in its score modifier stands for no input of the node");
    if (uid < ops::kFirstCapture) {
      modifier.ends[uid] = tensors[id];
    } else {
      tensors[id] = captures[uid - ops::kFirstCapture];
    }
  }
  modifier.nodes = declare_nodes(*node.subgraph, tensors);
  return modifier;
}

Node declare_node(const ir::Node& node, const std::vector<TensorPtr>& tensors) {
  Node declared = {.op = node.op};
  Attributes& attributes = declared.attributes;
  attributes.name = node.name;
  attributes.compute_data_type = node.compute_type;
  attributes.engines = node.engines;
  attributes.inputs = declare_ports(node.op->inputs, node.inputs, tensors);
  attributes.outputs = declare_ports(node.op->outputs, node.outputs, tensors);
  for (const ir::ValueId id : ir::connected(node.extra_inputs())) attributes.extra_inputs.push_back(tensors[id]);
  for (size_t index = 0; index < node.attributes.size(); ++index) {
    if (!node.attributes[index].is_set()) continue;
    attributes.values.emplace(node.op->attributes[index].name, to_setting(node.attributes[index]));
  }
  if (node.subgraph) {
    declared.modifier = std::make_shared<Modifier>(declare_modifier(node, std::exchange(attributes.extra_inputs, {})));
  }
  return declared;
}

std::vector<Node> declare_nodes(const ir::Graph& graph, const std::vector<TensorPtr>& tensors) {
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) nodes.push_back(declare_node(node, tensors));
  return nodes;
}

}  // namespace

Declaration declare(const ir::Description& description) {
  Declaration declaration = {.settings = description.settings, .tensors = declare_tensors(description.graph)};
  declaration.nodes = declare_nodes(description.graph, declaration.tensors);
  return declaration;
}

}  // namespace opgraph::api
