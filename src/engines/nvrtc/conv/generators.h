// The kernels for forward convolutions that libraries do badly. Each takes any pointwise epilogue.
#pragma once

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// One filter for each channel, channels last.
extern const Generator kDepthwiseConv;
/// So few input channels that the filter's taps must fill the tensor cores' depth, as in a network's first layer.
extern const Generator kFewChannelsConv;

}  // namespace opgraph::nvrtc
