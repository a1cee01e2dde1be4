// Ports by name, for code that serves several ops. No op gives an input and an output the same name.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace opgraph::ops {

/// The value on an input or output; kNone if it is left out or the op has no such port.
ir::ValueId value_on(const ir::Node& node, std::string_view port);
/// The names of the ports on which `id` stands. An extra input has an empty one.
std::vector<std::string_view> ports_of(const ir::Node& node, ir::ValueId id);

}  // namespace opgraph::ops
