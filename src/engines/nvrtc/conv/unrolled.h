#pragma once

#include "engines/nvrtc/matmul/shape.h"

namespace opgraph::nvrtc {

/// A forward convolution as the product of its unrolled input and its filter. Declines unless the copy engine can
/// unroll the input, `step_size` channels at a time, and the filter is a plain matrix.
MatmulShape unrolled_shape(const ir::Graph& piece, int64_t step_size);

}  // namespace opgraph::nvrtc
