// A graph as the caller holds it, with tensors that the caller may still change, and the way to and from the IR.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "graph/attention_attributes.h"
#include "graph/attributes.h"
#include "ir/description.h"
#include "ops/attention.h"

namespace opgraph::api {

struct Modifier;

struct Node {
  const ir::Op* op = nullptr;
  Attributes attributes;
  /// Attention's callbacks, until they have run and made `modifier`.
  ScoreModifier score_mod = {};
  ScoreModifier score_mod_bprop = {};
  std::shared_ptr<const Modifier> modifier = {};

  bool has_callbacks() const { return score_mod || score_mod_bprop; }
};

/// The nodes that the callbacks of one attention node added. Any tensor that they read but do not make is a capture.
struct Modifier {
  std::vector<Node> nodes;
  std::array<TensorPtr, ops::kFirstCapture> ends;  ///< by ops::ModifierUid; null where a callback is absent
};

struct Declaration {
  ir::Settings settings;
  std::vector<TensorPtr> tensors;  ///< those of `Graph::tensor`; the nodes hold the others
  std::vector<Node> nodes;
  bool is_in_callback = false;
};

/// A declaration at one moment, in the IR.
struct Translation {
  ir::Description description;
  std::vector<TensorPtr> tensors;  ///< by value id
};

/// Callbacks that have not run are left out.
Translation translate(const Declaration& declaration);
/// The inverse. Its `tensors` has one for each value, by id.
Declaration declare(const ir::Description& description);

/// Runs each callback that has not run yet. That needs the dims of the scores, so it fails if inference does.
void run_score_modifiers(Declaration& declaration);

}  // namespace opgraph::api
