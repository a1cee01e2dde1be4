// Generated kernels, run on the host: the same source goes through the C++ compiler, and its threads become fibers.
// A file in host/ stands in for the file of kernels/ with its name. This shows wrong indices, not speed or all races.
#pragma once

#include <memory>

#include "engines/nvrtc/program.h"

namespace opgraph::testing {

/// A kernel whose arguments and scratch are in host memory. A misaligned access traps. There are no tensor maps.
std::shared_ptr<const plan::Kernel> emulate(nvrtc::Program program);

}  // namespace opgraph::testing
