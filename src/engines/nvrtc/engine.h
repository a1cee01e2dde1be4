// opgraph's own GPU kernels, generated as CUDA source and compiled at run time.
#pragma once

#include "engines/nvrtc/program.h"
#include "plan/engine.h"

namespace opgraph::nvrtc {

const plan::Engine& engine();

/// The program that the engine compiles for one of its offers.
Program generate(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target);

}  // namespace opgraph::nvrtc
