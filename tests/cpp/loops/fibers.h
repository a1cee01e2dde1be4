#pragma once

#include <functional>

#include "engines/nvrtc/program.h"
#include "loops/host/emulated_thread.h"

namespace opgraph::testing {

/// Runs `body` for each thread of a launch, a cluster at a time, with `current` pointing to the thread that runs.
/// A thread gives way only at a barrier, and the last to be freed runs first, so that a missing barrier shows.
void run_grid(const nvrtc::Entry& entry, EmulatedThread*& current, const std::function<void()>& body);

}  // namespace opgraph::testing
