#pragma once

#include <cstddef>
#include <functional>

#include "plan/engine.h"

namespace opgraph::runtime {

class Program;

/// Is called for each step of a run in turn, in place of the step's launch, which is left to it:
/// `program.kernel(step).launch(launch)`.
struct Observer : std::function<void(const Program& program, size_t step, const plan::Launch& launch)> {
  using function::function;
};

}  // namespace opgraph::runtime
