#include "ops/score_modifier.h"

#include <utility>

#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// Gives the subgraph's arguments the dims and types of what they stand for.
void complete_modifier_arguments(const Inference& in, ir::Graph& modifier, const Dims& score) {
  const std::span<const ir::ValueId> captures = in.node().extra_inputs();
  for (ir::Value& value : modifier.values) {
    if (!value.is_argument()) {
      value.uid.reset();
      continue;
    }
    const int64_t uid = value.uid.value_or(-1);
    in.check_value(uid >= 0 && uid - kFirstCapture < std::ssize(captures), "the score modifier has a tensor ",
                   quote(value.name), " that is neither a score nor captured");
    value.storage = ir::Storage::DEVICE;
    value.type = uid < kFirstCapture ? DataType::FLOAT : in.graph()[captures[uid - kFirstCapture]].type;
    value.dims = uid < kFirstCapture ? score : in.graph()[captures[uid - kFirstCapture]].dims;
    value.strides = row_major_strides(value.dims);
  }
}

}  // namespace

void infer_modifier(Inference& in, const Dims& score) {
  if (!in.node().subgraph) return;
  ir::Graph modifier = *in.node().subgraph;
  complete_modifier_arguments(in, modifier, score);
  const ir::Uses uses(modifier);
  for (ir::ValueId id = 0; id < std::ssize(modifier.values); ++id) {
    if (!modifier[id].is_argument()) continue;
    const bool is_result = modifier[id].uid == kScoreOut || modifier[id].uid == kGradientOut;
    in.check_value(is_result == (uses.producer[id] != ir::kNone),
                   "the nodes of a score modifier must make its results, and no other argument");
  }
  for (const ir::Node& node : modifier.nodes) {
    in.check(node.is(kPointwise) || node.is(kDiagonalBandMask), ErrorCode::GRAPH_NOT_SUPPORTED,
             "its score modifier holds ", node.label(), ", but may hold only pointwise nodes");
  }
  in.infer_subgraph(std::move(modifier));
  const ir::Graph& inferred = *in.node().subgraph;
  for (const ir::Node& node : inferred.nodes) {
    for (const ir::ValueId id : ir::connected(node.inputs)) {
      in.check_shape(
          broadcasts_to(inferred[id].dims, score) && (inferred[id].rank() <= 4 || inferred[id].is_argument()),
          Mention{inferred, id, "the score modifier's tensor"}, " must broadcast to ", score);
    }
  }
}

}  // namespace opgraph::ops
