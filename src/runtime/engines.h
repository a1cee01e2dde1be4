// The one list of engines.
#pragma once

#include <span>
#include <string_view>

#include "plan/engine.h"

namespace opgraph::runtime {

/// Every engine in this build, whether or not its library is present.
std::span<const plan::Engine* const> engines();

/// Fails with INVALID_VALUE if a filter such as "cudnn,nvrtc" or "-cudnn" names no engine of any build.
void check_filter(std::string_view filter);

}  // namespace opgraph::runtime
