// Matmuls and convolutions by oneDNN.
#pragma once

#include "plan/engine.h"

namespace opgraph::onednn {

const plan::Engine& engine();

}  // namespace opgraph::onednn
