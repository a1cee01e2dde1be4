#pragma once

#include <memory>

#include "engines/simd/anchor.h"
#include "engines/simd/window.h"

namespace opgraph::simd {

/// Windows in which each channel meets only itself. The operands are FLOAT with adjacent channels, and have the axes
/// that the op gives them: X is [N, C, spatial] and W is [C, 1, filter].
struct Depthwise {
  fusion::Loop epilogue;  ///< over [N, the windows' outputs, C]
  Windows windows;
  Dims x_dims;
  Array x;
  Array w;
};

std::unique_ptr<const Job> make_job(Depthwise depthwise);

}  // namespace opgraph::simd
