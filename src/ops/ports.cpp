#include "ops/ports.h"

#include <algorithm>

namespace opgraph::ops {

ir::ValueId value_on(const ir::Node& node, std::string_view port) {
  if (std::ranges::count(node.op->inputs, port, &ir::Port::name) > 0) return node.input(port);
  return std::ranges::count(node.op->outputs, port, &ir::Port::name) > 0 ? node.output(port) : ir::kNone;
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
