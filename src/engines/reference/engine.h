#pragma once

#include "plan/engine.h"

namespace opgraph::reference {

/// Runs any piece on the CPU, a node at a time, with floats in double and integers in 64 bits. It is the oracle of the
/// tests, and the last resort of a plan.
const plan::Engine& engine();

}  // namespace opgraph::reference
