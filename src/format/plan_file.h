#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/description.h"

namespace opgraph::format {

struct StoredKernel {
  uint64_t id = 0;     ///< of the bid that it was built from
  std::string engine;  ///< the engine's name, and its library's version
  double time = 0;
  std::string artifact;
};

/// The description alone says what the plan computes. The rest spares a loader the choosing and the compiling, and is
/// dropped wherever it no longer applies.
struct PlanFile {
  ir::Description description;
  std::string device;
  std::vector<std::string> rewrites;
  std::vector<NumericalNote> forbidden_notes;
  std::vector<StoredKernel> kernels;
};

std::string to_json(const PlanFile& plan);

/// Fails with UNSUPPORTED_GRAPH_FORMAT, saying which, if the text is truncated, altered or of a newer format.
PlanFile plan_from_json(std::string_view text);

/// A plan file that has been edited, with the checksum of its new content. It is for tests.
std::string resealed(std::string_view text);

}  // namespace opgraph::format
