// Comparing one kernel with the reference engine. Where harness/trial.h runs whole plans, this runs any offer for a
// piece, on ports that no declared graph brings together.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/engine.h"

namespace opgraph::testing {

/// The memory of each output, in DOUBLE. What is not written is poison.
using Results = std::map<ir::ValueId, std::vector<double>>;

struct PieceTrial {
  ir::Graph piece;
  plan::Target target;
  std::vector<std::string> memories;  ///< of each argument before the run, by uid
  Results expected;
  /// Of an element's error, as a share of its magnitude plus the typical one of its tensor.
  double tolerance = 0;

  /// An argument, whose memory of `element_count` elements (by default its extent) starts out as poison.
  ir::ValueId add(ir::Value value, std::optional<int64_t> element_count = {});
  void set(ir::ValueId id, int64_t off, double value);

  /// What the reference engine gives for a node on the piece's values.
  Results reference_results(const ir::Node& node) const;
  /// Runs a kernel on the target's device, and returns what is wrong with its results, if anything.
  std::string fault_of(const plan::Kernel& kernel) const;
};

}  // namespace opgraph::testing
