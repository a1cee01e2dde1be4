#pragma once

#include "engines/nvrtc/loops/tiling.h"
#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc::loops {

/// The kernels that run a loop with merged axes.
Program write_program(const fusion::Loop& loop, const Tiling& tiling, const plan::Target& target);

}  // namespace opgraph::nvrtc::loops
