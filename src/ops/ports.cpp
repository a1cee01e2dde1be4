#include "ops/ports.h"

namespace opgraph::ops {

ir::ValueId value_on(const ir::Node& node, std::string_view port) {
  for (size_t index = 0; index < node.op->inputs.size(); ++index) {
    if (node.op->inputs[index].name == port) return node.inputs[index];
  }
  for (size_t index = 0; index < node.op->outputs.size(); ++index) {
    if (node.op->outputs[index].name == port) return node.outputs[index];
  }
  return ir::kNone;
}

std::vector<std::string_view> ports_of(const ir::Node& node, ir::ValueId id) {
  std::vector<std::string_view> names;
  for (size_t port = 0; port < node.inputs.size(); ++port) {
    if (node.inputs[port] == id) names.push_back(port < node.op->inputs.size() ? node.op->inputs[port].name : "");
  }
  for (size_t port = 0; port < node.outputs.size(); ++port) {
    if (node.outputs[port] == id) names.push_back(node.op->outputs[port].name);
  }
  return names;
}

}  // namespace opgraph::ops
