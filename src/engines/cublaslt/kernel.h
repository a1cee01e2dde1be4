#pragma once

#include <memory>

#include "engines/cublaslt/problem.h"

namespace opgraph::cublaslt {

/// The kernel that runs cuBLASLt's choice number `rank`, counted from 0. Where the thread has a CUDA context, this
/// declines if there is no such choice; elsewhere the choice is made when the kernel is loaded.
std::shared_ptr<const plan::Kernel> make_kernel(Problem problem, int rank, const plan::Target& target);

}  // namespace opgraph::cublaslt
