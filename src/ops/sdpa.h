// The frontend's attention forms, which decompose into the anchors of ops/attention.h. They do so while they are
// lowered, as only the declared form tells a ragged tensor's offsets.
//
// In the declared form, a node's subgraph has DEVICE values with the uids of ModifierUid, and may hold constants.
// Inference gives the score, the gradient and the captures their dims and types, so they may be left blank. The two
// results are made by nodes of the subgraph.
#pragma once

#include <string_view>

#include "ir/graph.h"

namespace opgraph::ops {

/// Whether `node` is any of the six forms.
bool is_sdpa(const ir::Node& node);
bool is_mxfp8(const ir::Node& node);
/// [B, Hq, Sq, Skv], of an inferred node.
Dims score_dims(const ir::Graph& graph, const ir::Node& node);

/// Whether every port of such a node on which `id` stands takes a ragged tensor.
bool may_be_ragged(const ir::Node& node, ir::ValueId id);
/// Whether `id` is among the block scales of an MXFP8 node.
bool is_mxfp8_scale(const ir::Node& node, ir::ValueId id);
/// The axis along which the scales on that port of an MXFP8 node have their blocks.
int64_t mxfp8_blocked_axis(const ir::Node& node, std::string_view port);

void infer_sdpa(Inference& in);
void infer_sdpa_backward(Inference& in);
void decompose_sdpa(Builder& builder, const ir::Node& node);
void decompose_sdpa_backward(Builder& builder, const ir::Node& node);

}  // namespace opgraph::ops
