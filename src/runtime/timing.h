#pragma once

#include <vector>

#include "plan/planner.h"

namespace opgraph::runtime {

/// Times each kernel of these plans on scratch memory, or recalls its time from the disk cache. A kernel keeps its
/// estimate if it is a collective, its work depends on its data or the device is absent, and is left out if it cannot
/// be built.
plan::KernelTimes time_kernels(const std::vector<plan::Plan>& plans);

}  // namespace opgraph::runtime
