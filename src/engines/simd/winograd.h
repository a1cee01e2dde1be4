// 3 by 3 windows by the minimal filtering algorithm F(2x2, 3x3) (Lavin and Gray, 2016): 16 products for each square of
// four outputs, where the direct way takes 36. A NaN spoils the outputs that it would anyway, but an infinity may
// become a NaN.
#pragma once

#include "core/device.h"
#include "engines/simd/anchor.h"
#include "engines/simd/window.h"

namespace opgraph::simd {

struct Winograd {
  fusion::Loop epilogue;  ///< over [N, height, width, output channels]
  Windows windows;
  Dims x_dims;  ///< [N, C, height, width]
  Array x;      ///< FLOAT, with adjacent channels
  Array w;      ///< of a float type, [output channels, input channels, 3, 3]
};

/// Whether the windows are 3 by 3 with unit steps, and the output channels fill whole panels.
bool suits_winograd(const Windows& windows, int64_t out_channel_size);
/// In microseconds, without the epilogue, for an output of dims [N, channels, height, width].
double winograd_time(const Dims& out_dims, int64_t in_channel_size, const Device& device);

void add_winograd(Sequence& sequence, const Winograd& problem);

}  // namespace opgraph::simd
