// Convolution and attention through the backend interface of cuDNN 9.
#pragma once

#include "plan/engine.h"

namespace opgraph::cudnn {

const plan::Engine& engine();

}  // namespace opgraph::cudnn
