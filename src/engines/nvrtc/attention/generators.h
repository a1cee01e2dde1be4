// Tiled attention, whose memory is linear in the sequence length. The kernels are in kernels/attention_*.cuh.
#pragma once

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

extern const Generator kTiledAttention;
extern const Generator kTiledAttentionBackward;

}  // namespace opgraph::nvrtc
