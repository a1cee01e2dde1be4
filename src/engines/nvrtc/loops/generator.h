// Kernels for pieces made of loop ops.
#pragma once

#include <vector>

#include "engines/nvrtc/loops/tiling.h"
#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// Runs any fusion::Loop.
extern const Generator kFusedLoop;

namespace loops {

struct Candidate {
  Tiling tiling;
  double time = 0;
};

/// Every tiling that is weighed for a loop with merged axes, the fastest first. The best few are offered.
std::vector<Candidate> candidates(const fusion::Loop& loop, const Device& device);

}  // namespace loops
}  // namespace opgraph::nvrtc
