// The local rules of `simplify`. Each looks at one node, and gives a value that equals its result before the conversion
// to the output's type, or kNone.
#pragma once

#include "passes/editor.h"

namespace opgraph::passes {

ir::ValueId fold_empty_operands(Editor& editor, const ir::Node& node);
ir::ValueId fold_arithmetic(Editor& editor, const ir::Node& node);
ir::ValueId fold_view(Editor& editor, const ir::Node& node);
/// f(view(x), y) -> view(f(x, inverse view(y))), where x is computed and y is in memory anyway.
ir::ValueId hoist_over_view(Editor& editor, const ir::Node& node);

}  // namespace opgraph::passes
