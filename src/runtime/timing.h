#pragma once

#include <vector>

#include "plan/planner.h"

namespace opgraph::runtime {

/// Times each kernel of these plans on scratch memory, or recalls its time from the disk cache. A kernel keeps its
/// estimate if it is a collective, its work depends on its data or the device is absent, and is left out if it cannot
/// be built.
plan::KernelTimes time_kernels(const std::vector<plan::Plan>& plans);

/// How many times `time_kernels` has found on disk, and how many it has measured.
std::pair<int64_t, int64_t> tuning_counts();

}  // namespace opgraph::runtime
