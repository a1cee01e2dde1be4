#pragma once

#include "ops/builder.h"

namespace opgraph::ops {

/// What a declared view shows, before it takes its output's type. `operand` is its first input as declared, whose
/// strides a VIEW_ONLY reshape depends on.
ir::ValueId logical_view(Builder& builder, const ir::Node& node, const ir::Value& operand);

}  // namespace opgraph::ops
