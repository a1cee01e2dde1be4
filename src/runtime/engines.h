// The one list of engines.
#pragma once

#include <span>

#include "plan/engine.h"

namespace opgraph::runtime {

/// Every engine in this build, whether or not its library is present.
std::span<const plan::Engine* const> engines();

}  // namespace opgraph::runtime
