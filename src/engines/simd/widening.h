#pragma once

#include "fusion/loop.h"

namespace opgraph::simd {

/// A group norm on a channels-last image reduces over many pixels and a few adjacent channels, which leaves each
/// instruction a vector or two to work on. In the loop returned, such a reduction is over the pixels first and the
/// channels afterwards, and each result is spread over its channels once. All of a pixel is then one run.
///
/// That loop has no rows, and it goes beyond what `fusion::Loop` promises of reductions. Any other comes back as it is.
fusion::Loop widen_short_rows(fusion::Loop loop);

}  // namespace opgraph::simd
