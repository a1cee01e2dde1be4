#pragma once

#include "ops/builder.h"

namespace opgraph::ops {

/// What a declared view shows, before it takes its output's type. `operand` is its first input as declared, whose
/// strides a VIEW_ONLY reshape depends on.
ir::ValueId logical_view(Builder& builder, const ir::Node& node, const ir::Value& operand);

/// The permutation that lists a value's axes from the slowest in memory to the fastest. Axes of size 1 stay put.
Dims memory_permutation(const ir::Value& value);

}  // namespace opgraph::ops
