// Carrying a tiling over to a loop of other extents, so that its code serves again.
#pragma once

#include <span>
#include <vector>

#include "engines/nvrtc/loops/tiling.h"

namespace opgraph::nvrtc::loops {

/// The tiling's knobs, and then what else of the loop's shape its source depends on.
plan::Knobs dynamic_knobs(const fusion::Loop& loop, const Tiling& tiling);

/// Those of the earlier tilings that can run the loop in the way that they ran theirs, with as many blocks as it needs.
std::vector<Tiling> refitted(const fusion::Loop& loop, std::span<const plan::Knobs> earlier);

}  // namespace opgraph::nvrtc::loops
