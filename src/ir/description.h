#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.h"

namespace opgraph::ir {

/// What a user sets on a graph as a whole.
struct Settings {
  std::string name;
  DataType io_type = DataType::NOT_SET;
  DataType intermediate_type = DataType::NOT_SET;
  DataType compute_type = DataType::NOT_SET;
  int32_t sm_count = -1;  ///< the most multiprocessors that a plan should use; -1 for all
  bool is_dynamic_shape_enabled = false;
  bool is_override_shape_enabled = false;
  bool should_allow_tf32 = false;
  std::string engines;  ///< a filter, as in OPGRAPH_ENGINES

  bool operator==(const Settings&) const = default;
};

/// Everything that a user declares: the content of a JSON description.
struct Description {
  Settings settings;
  Graph graph;  ///< in the declared form
};

}  // namespace opgraph::ir
