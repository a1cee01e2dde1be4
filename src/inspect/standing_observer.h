#pragma once

#include "runtime/compilation.h"

namespace opgraph::inspect {

/// What the environment asks of every execution; as a rule nothing, and then it is null. With OPGRAPH_CHECK=1 each
/// kernel is compared with the reference, and the first that differs fails the call. Under a tool that listens to NVTX,
/// such as Nsight Systems, each kernel is launched in a range that names its nodes.
const runtime::Observer* standing_observer();

}  // namespace opgraph::inspect
