#pragma once

#include <string>
#include <string_view>

#include "inspect/diagram.h"
#include "runtime/program.h"

namespace opgraph::inspect {

/// For Graphviz: a box for each node, and a cluster for each kernel.
std::string to_dot(const Diagram& diagram);
/// A row for each node and a band for each kernel, with the results on rails at the left. It needs no layout engine,
/// and its size is linear in the nodes.
std::string to_svg(const Diagram& diagram);
/// The kernels from left to right, and the addresses from the bottom up.
std::string workspace_to_svg(const runtime::Program& program, std::string_view name);

}  // namespace opgraph::inspect
