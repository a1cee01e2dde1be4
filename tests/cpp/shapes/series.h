// Graphs that are declared for any batch and length.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cases/cases.h"

namespace opgraph::testing {

struct Extents {
  int64_t batch = 1;
  int64_t length = 1;
};

struct Series {
  std::string name;
  DataType type = FLOAT;
  std::function<void(Problem&, int64_t batch, int64_t length)> declare;

  /// With dynamic shapes enabled.
  Case at(Extents extents) const;
};

/// One for each kind of kernel, and for each way in which a shape is carried from node to node.
std::vector<Series> all_series();
Series series_named(const std::string& name);

}  // namespace opgraph::testing
