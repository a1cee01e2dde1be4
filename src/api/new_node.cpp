#include "api/new_node.h"

#include "api/graph_state.h"

namespace opgraph::api {

NewNode::NewNode(Graph* graph, const ir::Op& op, const Attributes& attributes, Inputs inputs)
    : index_(GraphState::of(*graph).declaration.nodes.size()),
      node_(GraphState::of(*graph).declaration.nodes.emplace_back(Node{&op, attributes})) {
  with_inputs(inputs);
}

NewNode& NewNode::with_inputs(Inputs inputs) {
  for (const auto& [port, tensor] : inputs) node_.attributes.inputs[port] = tensor;
  return *this;
}

NewNode& NewNode::with_callbacks(const ScoreModifier& score_mod, const ScoreModifier& score_mod_bprop) {
  node_.score_mod = score_mod;
  node_.score_mod_bprop = score_mod_bprop;
  return *this;
}

NewNode& NewNode::numbered() {
  if (node_.attributes.name.empty()) node_.attributes.name = concat(index_);
  return *this;
}

NewNode& NewNode::naming_operands() {
  for (const auto& [port, tensor] : node_.attributes.inputs) {
    if (tensor && tensor->get_name().empty()) tensor->set_name(concat(node_.attributes.name, "::", port.text));
  }
  return *this;
}

TensorPtr NewNode::result(const char* port, bool is_wanted) {
  if (!is_wanted) return nullptr;
  auto tensor = std::make_shared<Tensor>();
  tensor->set_name(concat(node_.attributes.name, "::", port)).set_is_virtual(true);
  node_.attributes.outputs[port] = tensor;
  return tensor;
}

}  // namespace opgraph::api
