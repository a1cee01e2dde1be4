// From the declared form of a graph to the logical one.
#pragma once

#include "ir/description.h"

namespace opgraph::ops {

/// Checks the tensors, then each node in order, and fills in the missing types, dims and strides by the frontend's
/// rules. Repeatable. An error names the node, the tensor, what was given and what was needed.
void infer(ir::Description& description);

/// The logical form of an inferred graph whose arguments have uids: the form that ops/ops.h describes, with composite
/// ops other than attention still whole. Every argument that a node uses keeps its uid and its bytes, though its dims
/// and type may be restated (a reordered scale, a complex tensor); one that no node uses is no longer an argument.
ir::Graph lower(const ir::Description& description);

}  // namespace opgraph::ops
