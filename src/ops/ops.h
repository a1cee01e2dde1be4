// The op table's rows that passes and engines name, and the way to every other row.
//
// In the logical and placed forms all operands and results of a node have one rank (reshape and attention aside), axes
// are non-negative, and a view keeps its operand's type. A node converts its operands to its compute type and its
// result to the type of its output, by the rules of core/data_type.h.
#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace opgraph::ops {

/// Every row.
std::span<const ir::Op* const> table();
/// Null if no row has that tag.
const ir::Op* find_op(std::string_view tag);

// Loop ops.

/// IN_0, IN_1?, IN_2? -> OUT_0. "mode", and the parameters of its formula. Operands broadcast.
/// GEN_INDEX has "axis", and once lowered no operand: the dims of its output are all that it needs.
extern const ir::Op kPointwise;
/// X -> Y. "mode". The axes on which Y has size 1 are reduced.
extern const ir::Op kReduction;
/// X, INDEX -> Y. "axis". Y[.., i, ..] = X[.., INDEX[.., i, ..], ..], with X and INDEX broadcast on the other axes.
/// A negative index counts from the end, and one that is still out of range is clamped.
extern const ir::Op kGather;
/// X -> Y. "pre_padding", "post_padding" (an entry for each axis, none negative), "value".
extern const ir::Op kPad;
/// SEED, OFFSET, COUNTER -> Y, in FLOAT: `random_uniform` of ops/random.h. The INT64 operands broadcast.
extern const ir::Op kRandom;

// Views.

/// X -> Y, with Y's dims. Once lowered, it keeps the row-major order of the logical indices.
extern const ir::Op kReshape;
/// X -> Y. "permutation".
extern const ir::Op kTranspose;
/// X -> Y. "starts", "ends", "steps" (once lowered, an entry for each axis).
extern const ir::Op kSlice;
/// X -> Y, which repeats X along its axes of size 1.
extern const ir::Op kBroadcast;
/// The extra inputs -> Y. "axis". The planner has the parts written straight into Y.
extern const ir::Op kConcatenate;

// Anchors. Attention is in ops/attention.h.

/// A, B -> C, of rank 2 or more. Batch axes broadcast. Lowering turns the overrides into masks.
extern const ir::Op kMatmul;
/// X, W -> Y; DY, W -> DX; DY, X -> DW. "pre_padding", "post_padding", "stride", "dilation", "math_mode".
extern const ir::Op kConvFprop;
extern const ir::Op kConvDgrad;
extern const ir::Op kConvWgrad;
/// X, INDEX, UPDATES -> Y. "axis", "mode". Y is X with UPDATES[.., i, ..] put at [.., INDEX[.., i, ..], ..], or
/// combined by the mode with what is there, for ascending i. Once lowered, INDEX has the dims of UPDATES, which are X's
/// on the other axes. A negative index counts from the end, and one that is still out of range is skipped.
extern const ir::Op kScatter;

/// Whether `node` is a pointwise node with that mode.
inline bool is_pointwise(const ir::Node& node, PointwiseMode mode) {
  return node.is(kPointwise) && node.get<PointwiseMode>("mode") == mode;
}

inline bool is_reduction(const ir::Node& node, ReductionMode mode) {
  return node.is(kReduction) && node.get<ReductionMode>("mode") == mode;
}

inline bool is_convolution(const ir::Node& node) {
  return node.is(kConvFprop) || node.is(kConvDgrad) || node.is(kConvWgrad);
}

inline bool is_product(const ir::Node& node) { return node.is(kMatmul) || is_convolution(node); }

/// Whether a loop op addresses input `port` by computed positions, so that the operand must be in memory.
inline bool is_addressed(const ir::Node& node, size_t port) { return port == 0 && (node.is(kGather) || node.is(kPad)); }

}  // namespace opgraph::ops
