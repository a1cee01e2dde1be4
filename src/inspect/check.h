// Running kernels beside the reference engine. Both get the same inputs, so that one kernel's error is not blamed on
// the next.
#pragma once

#include "graph/inspection.h"
#include "runtime/compilation.h"
#include "runtime/program.h"

namespace opgraph::inspect {

/// Launches the kernel of a step, waits for it, and compares its results with the reference's.
KernelCheck check_step(const plan::Plan& plan, size_t step, const plan::Kernel& kernel, const plan::Launch& launch);

CheckReport check_kernels(const runtime::Executable& executable, runtime::Call call);

}  // namespace opgraph::inspect
