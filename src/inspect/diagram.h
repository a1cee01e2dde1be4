// What a picture of a graph shows, whoever lays it out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/planner.h"

namespace opgraph::inspect {

/// Its texts are printable and short, but not escaped.
struct Diagram {
  struct Kernel {
    std::string title;  ///< "kernel 3: cublaslt"
    std::string label;
    std::string time;
    std::string_view engine;
  };

  /// The nodes of one kernel, or some nodes that need none.
  struct Group {
    std::vector<ir::NodeId> nodes;
    std::optional<Kernel> kernel = {};
  };

  std::string title;
  std::string subtitle;
  const ir::Graph& graph;
  std::vector<Group> groups;  ///< each node comes after those that it reads from
};

/// Both refer to their argument. A declared graph need not be valid.
Diagram diagram_of(const ir::Graph& declared, std::string_view name);
Diagram diagram_of(const plan::Plan& plan, std::string_view name);

std::string title_text(std::string_view graph_name);
std::string operation_text(const ir::Node& node);
/// Empty if the user gave the node no name.
std::string name_text(const ir::Node& node);
/// An argument's name, or failing that its uid; a constant's number.
std::string name_text(const ir::Value& value);

}  // namespace opgraph::inspect
