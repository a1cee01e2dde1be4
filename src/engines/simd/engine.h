// opgraph's own CPU kernels, in vector code that is chosen at start-up.
#pragma once

#include "plan/engine.h"

namespace opgraph::simd {

const plan::Engine& engine();

}  // namespace opgraph::simd
