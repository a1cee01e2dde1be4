// The kernels for matrix products. Each takes any pointwise epilogue.
#pragma once

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// Every matmul and every convolution, without tensor cores: the fallback.
extern const Generator kTiledProduct;
/// A matmul of few rows, whose time is that of reading the weights once.
extern const Generator kSkinnyMatmul;
/// A 16-bit matmul or forward convolution on Hopper's warpgroup instructions. Its epilogue may also reduce.
extern const Generator kHopperMatmul;

}  // namespace opgraph::nvrtc
