// Matrix products by cuBLASLt, with the few epilogues that it has.
#pragma once

#include "plan/engine.h"

namespace opgraph::cublaslt {

const plan::Engine& engine();

}  // namespace opgraph::cublaslt
