#pragma once

#include <vector>

#include "engines/nvrtc/loops/tiling.h"

namespace opgraph::nvrtc::loops {

/// The sensible ways to see a loop as rows and columns and to cut those into chunks: tilings that have no threads yet.
std::vector<Tiling> chunkings(const fusion::Loop& loop);

/// Whether some heavy accesses are contiguous along the rows and others along the columns.
bool is_transposing(const fusion::Loop& loop, const Tiling& chunking);

/// Whether the loop has a reduction over exactly these axes.
bool reduces_over(const fusion::Loop& loop, fusion::AxisSet axes);

}  // namespace opgraph::nvrtc::loops
