#pragma once

#include <span>

#include "runtime/compilation.h"

namespace opgraph::runtime {

/// An inferred description with other shapes for some arguments. Its intermediates follow, by the rules of
/// docs/shapes.md. Where those leave a doubt it fails, unless the overrides also give the shape that is in doubt.
ir::Description with_shapes(const ir::Description& declared, std::span<const ShapeOverride> overrides);

}  // namespace opgraph::runtime
