#pragma once

#include <memory>
#include <string_view>

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

class Code;

/// Compiles `program`, unless `artifact` already holds the outcome of that very compilation.
std::shared_ptr<const plan::Kernel> make_kernel(Program program, const Device& device, std::string_view artifact);
/// The kernel of a program whose source has been compiled.
std::shared_ptr<const plan::Kernel> bind_code(Program program, const Device& device, std::shared_ptr<const Code> code);

}  // namespace opgraph::nvrtc
