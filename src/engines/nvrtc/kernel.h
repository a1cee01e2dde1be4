#pragma once

#include <memory>
#include <string_view>

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// Compiles `program`, unless `artifact` already holds the outcome of that very compilation.
std::shared_ptr<const plan::Kernel> make_kernel(Program program, const Device& device, std::string_view artifact);

}  // namespace opgraph::nvrtc
