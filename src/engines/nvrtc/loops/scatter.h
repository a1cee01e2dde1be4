#pragma once

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// ops::kScatter alone, in its defined order and without atomics.
extern const Generator kOwnedScatter;

}  // namespace opgraph::nvrtc
