// Rewrites of the logical form. Each keeps the graph's function and its arguments, and takes time about linear in the
// number of nodes. A result of true means that the graph has changed.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace opgraph::passes {

/// Drops the nodes, optional results and values that no argument or collective depends on. Values get new ids.
void remove_dead_code(ir::Graph& graph);

/// Folds constants, empty tensors, identities and views, shares equal nodes, names the activations that are written
/// out, and moves pointwise nodes ahead of the views that would keep them out of their producer's kernel.
void simplify(ir::Graph& graph);

/// Replaces composite ops, and the anchors that have an empty operand or that `should_decompose` picks, until none is
/// left.
bool decompose(ir::Graph& graph, const std::function<bool(const ir::Node&)>& should_decompose);

/// Gives the two operands of each matmul and convolution one type. If `may_narrow`, a virtual FLOAT operand beside a
/// 16-bit one is rounded to that type; otherwise the narrower one is widened. Returns whether any was rounded.
bool match_operand_types(ir::Graph& graph, bool may_narrow);

/// Takes slices and concatenations of sub-byte types in a whole-byte type, as addresses count bytes.
bool widen_sub_byte_views(ir::Graph& graph);

/// Has the ranks combine 16-bit floats as FLOAT, for a library that lacks those types.
bool widen_collective_reductions(ir::Graph& graph);

// The planner keeps each of the following only if the graph then costs less.

/// matmul, pointwise nodes, softmax over the last axis, matmul -> attention.
bool recognise_attention(ir::Graph& graph);
/// A convolution whose filter has one element is a matmul over the channels.
bool convolve_points_by_matmul(ir::Graph& graph);
/// So is one whose windows lie side by side, over a copy of the image.
bool convolve_patches_by_matmul(ir::Graph& graph);
/// A slice of a padded tensor is a padded slice, as in pooling.
bool pad_after_slicing(ir::Graph& graph);
/// A matmul or convolution with a result of an unusual type gives it in the compute type, and a cast follows.
bool cast_products_apart(ir::Graph& graph);
/// Copies what convolutions and their epilogues read and write to and from packed, channels-last memory.
bool convolve_channels_last(ir::Graph& graph);
/// Copies the operands of a matmul whose rows do not start on 16-byte boundaries, padding k with zeros.
bool align_matmul_operands(ir::Graph& graph);
/// The same, padding n as well so that the rows of the result are aligned.
bool align_matmul_results(ir::Graph& graph);

}  // namespace opgraph::passes
