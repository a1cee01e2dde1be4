// Finding attention that is written as two matmuls around a softmax.
#pragma once

#include <optional>
#include <vector>

#include "passes/editor.h"

namespace opgraph::passes {

/// A pointwise node between the first product and the softmax.
struct Modifier {
  ir::Node node;
  ir::ValueId score;  ///< the operand that the first product leads to

  /// The other operand of a binary node.
  ir::ValueId other() const { return node.inputs[node.inputs[0] == score ? 1 : 0]; }
};

/// Reshapes along the way may regroup the batch axes, so each stage has dims of its own.
struct AttentionPattern {
  ir::ValueId q = ir::kNone;
  ir::ValueId k_transposed = ir::kNone;
  ir::ValueId products = ir::kNone;
  std::vector<Modifier> modifiers = {};  ///< in the order in which they apply
  ir::ValueId logits = ir::kNone;
  // Exporters zero the weights of a row that sees no key, in one of two ways.
  bool has_nan_guard = false;
  ir::ValueId zeroed_rows = ir::kNone;  ///< a mask with one element for each row
};

/// What leads to `weights`, the first operand of the second matmul. Nothing unless every value on the way is read by
/// nothing else and is free to keep its precision.
std::optional<AttentionPattern> find_attention(Editor& editor, ir::ValueId weights);

/// Whether a modifier puts minus infinity wherever the column exceeds the row.
bool is_causal_mask(Editor& editor, const Modifier& modifier);

}  // namespace opgraph::passes
