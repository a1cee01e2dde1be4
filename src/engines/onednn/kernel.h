#pragma once

#include <memory>

#include "plan/engine.h"

namespace opgraph::onednn {

/// The primitive, with a reorder for each operand that it takes in another layout. Declines if oneDNN would fall back
/// on its reference code.
std::shared_ptr<const plan::Kernel> make_kernel(const ir::Graph& piece);

}  // namespace opgraph::onednn
