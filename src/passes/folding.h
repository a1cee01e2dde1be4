// The local rules of `simplify`. Each looks at one node, and gives a value that equals its result before the conversion
// to the output's type, or kNone.
#pragma once

#include "passes/editor.h"

namespace opgraph::passes {

ir::ValueId fold_empty_operands(Editor& editor, const ir::Node& node);
ir::ValueId fold_arithmetic(Editor& editor, const ir::Node& node);
/// GELU, tanh-GELU or SiLU, written out with constants that are right to their own precision -> one node.
ir::ValueId fold_activation(Editor& editor, const ir::Node& node);
ir::ValueId fold_view(Editor& editor, const ir::Node& node);
/// f(view(x), y) -> view(f(x, inverse view(y))), where x is computed and y is in memory anyway.
ir::ValueId hoist_over_view(Editor& editor, const ir::Node& node);
/// unflatten(matmul(flatten(x), w) + bias) -> matmul(x, w) + bias, which its readers can join as an epilogue.
ir::ValueId unflatten_product(Editor& editor, const ir::Node& node);
/// convolution(pad(x, 0)) -> convolution(x) with more padding, while every window still meets x.
ir::ValueId fold_padding(Editor& editor, const ir::Node& node);

/// Unlike those, this alters its node, and returns whether it has: attention takes constant factors of Q and K into its
/// scale, and shares the heads of K and V that were repeated for it.
bool trim_attention_operands(Editor& editor, ir::Node& node);

}  // namespace opgraph::passes
