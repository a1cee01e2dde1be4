#pragma once

#include <span>

#include "runtime/compilation.h"

namespace opgraph::runtime {

/// An inferred description with other shapes for some arguments. Its intermediates follow: an axis that a reduction
/// kept is still kept, and a reshape stretches the axis that held the one that has changed.
ir::Description with_shapes(ir::Description description, std::span<const ShapeOverride> overrides);

}  // namespace opgraph::runtime
