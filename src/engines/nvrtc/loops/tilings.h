#pragma once

#include <vector>

#include "core/device.h"
#include "engines/nvrtc/loops/tiling.h"

namespace opgraph::nvrtc::loops {

/// The ways worth weighing to hand out the chunks of a chunking to threads and blocks. There is at least one.
std::vector<Tiling> tilings(const fusion::Loop& loop, const Tiling& chunking, const Device& device);

}  // namespace opgraph::nvrtc::loops
