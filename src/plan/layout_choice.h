#pragma once

#include <optional>

#include "ir/graph.h"

namespace opgraph::plan {

/// The strides of a view's result, given its operand's; nothing for a reshape that takes a copy.
std::optional<Dims> strides_through(const ir::Graph& graph, const ir::Node& view, const Dims& strides);

/// The order of axes in which a kernel would write `result`, given the strides of its operands.
Dims natural_order(const ir::Graph& graph, const ir::Node& node, ir::ValueId result);

/// Strides for an intermediate that suit the anchors around it and spare its reshapes a copy. Other things being equal,
/// they are in the `natural` order. They are packed, except that long misaligned 16-bit rows may be spaced out.
Dims choose_strides(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id, const Dims& natural);

}  // namespace opgraph::plan
