#pragma once

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// ops::kScatter alone: in its defined order, or for sums in any order, by atomics.
extern const Generator kOwnedScatter;

}  // namespace opgraph::nvrtc
