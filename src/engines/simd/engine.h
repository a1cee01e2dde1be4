// opgraph's own CPU kernels, in vector code that is chosen at start-up. They run every kind of piece.
#pragma once

#include "plan/engine.h"

namespace opgraph::simd {

const plan::Engine& engine();

}  // namespace opgraph::simd
