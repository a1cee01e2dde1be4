#pragma once

#include "graph/inspection.h"
#include "runtime/compilation.h"

namespace opgraph::inspect {

/// Times each kernel where it runs, after the one before it and with the caches as that one leaves them. Collectives
/// send nothing.
Profile profile(const runtime::Executable& executable, runtime::Call call);

}  // namespace opgraph::inspect
