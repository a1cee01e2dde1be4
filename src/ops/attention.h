// The two attention anchors that engines see. The frontend's forms (SDPA, FP8, MXFP8 and their backwards) are composite
// ops that decompose into these. Every operand has rank 4, except that a scalar is any tensor of one element, which
// may be on the device, on the host or constant. Strides are free, the last included.
//
// For batch b, head h, query i and key j, with Lq = SEQ_LEN_Q[b] and Lkv = SEQ_LEN_KV[b] (each clamped to its
// dim, and equal to it if absent):
//
//   s = modifier(Q K' * SCALE) + BIAS + SLOPES[h] * (j - i)
//   a key is visible if i < Lq, j < Lkv, its bit of BLOCK_MASK is set, and
//       i + d - left_bound < j <= i + d + right_bound, where d is Lkv - Lq if "is_bottom_right" and else 0
//   P = the softmax of s over the visible keys, with SINK[h] as one more logit
//   Z = DROPOUT_MASK * DROPOUT_SCALE, or keep / (1 - p) with p = "dropout_probability", or 1
//   keep = random_uniform(SEED, OFFSET, the row-major position of [b, h, i, j]) >= float(p), but see
//       ops/attention_dropout.h
//
// A row with no visible key gives zeros, with STATS and MAX of minus infinity (the sink, if there is one). A row past
// Lq or Lkv is written as zeros (STATS and MAX as minus infinity), unless its tensor is ragged: then it does not exist.
// What lies past the lengths never affects a result.
//
// A ragged tensor X has `is_ragged` set and an input OFFSETS_X, INT32 or INT64 [B, 1, 1, 1], whose entry b replaces
// b * strides[0]. With its length it stays inside X: see ops/ragged.h. With PAGE_TABLE_K, INT32 [B, 1, pages, 1], K is
// [page count, Hk, page size, D]; V likewise.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace opgraph::ops {

/// A bit of BLOCK_MASK stands for a square of scores with this side, and a byte for a row of eight squares.
inline constexpr int64_t kMaskBlockSize = 128;
inline constexpr int64_t kMaskKeysPerByte = 8 * kMaskBlockSize;

/// Inputs: Q, K, V (of one type) and SCALE; optionally BIAS (of any float type; any axis may broadcast), SLOPES and
/// SINK (FLOAT [1, Hq, 1, 1]), BLOCK_MASK, SEQ_LEN_Q, SEQ_LEN_KV (INT32 [B, 1, 1, 1]), SEED, OFFSET, DROPOUT_MASK,
/// DROPOUT_SCALE, PAGE_TABLE_K, PAGE_TABLE_V, O_SCALE, the OFFSETS_X, and the modifier's captures as extra inputs.
///
/// Outputs: O = (P Z) V * O_SCALE; optionally STATS, MAX, SUM_EXP, RNG_DUMP (keep), and for FP8's amax ROW_AMAX_P (each
/// row's largest P Z) and ROW_AMAX_O (its largest magnitude before O_SCALE).
///
/// Attributes: "key_count" (Skv), "left_bound" and "right_bound" (unset for none), "is_bottom_right",
/// "dropout_probability" (0 for none), and "keeps_nan_rows": a row whose scores are all minus infinity gives NaN.
/// "unfuse_fma" asks that a score be rounded before its row's maximum is taken from it.
extern const ir::Op kAttention;

/// Inputs: those of the forward op, without paging and O_SCALE; O, DO and STATS; optionally the scalars DP_SCALE and
/// DELTA_SCALE (by default 1), DQ_SCALE and DK_SCALE (by default SCALE) and DV_SCALE (1); and, for MXFP8, optionally
/// Q_FOR_DK, K_FOR_DQ and DO_FOR_DV, which stand in for Q, K and DO in one product each.
///
///   P = exp(s - STATS), delta = sum(DO * O) * DELTA_SCALE, dS = P * (Z * (DO V') * DP_SCALE - delta)
///   G = the modifier's backward function of dS, or dS if it has none
///
/// Outputs: DQ = G K * DQ_SCALE, DK = G' Q * DK_SCALE and DV = (P Z)' DO * DV_SCALE, the last two summed over the heads
/// that share them; optionally DS [B, Hq, Sq, Skv], ROW_DSINK = -exp(SINK - STATS) * delta, RNG_DUMP, and each row's
/// largest magnitude before any scale: ROW_AMAX_G, ROW_AMAX_DQ, ROW_AMAX_DK, ROW_AMAX_DV. ROW_ outputs are never
/// ragged.
///
/// Attributes: those of the forward op, and "is_deterministic".
extern const ir::Op kAttentionBackward;

/// A node's subgraph holds its score modifiers, as pointwise nodes of rank 4. These are the uids of its arguments; the
/// score and the gradient are FLOAT [B, Hq, Sq, Skv]. Either pair may be absent.
enum ModifierUid : int8_t { kScoreIn, kScoreOut, kGradientIn, kGradientOut, kFirstCapture };

/// The subgraph of a placed node with the strides of its captures filled in (a constant capture becoming a constant),
/// ready for fusion::make_loop. The argument with uid `kFirstCapture + i` is the node's extra input i.
ir::Graph placed_modifier(const ir::Graph& graph, const ir::Node& node);

struct AttentionSizes {
  int64_t batch_size, q_head_size, k_head_size, v_head_size;
  int64_t q_row_size, kv_row_size;  ///< Sq and Skv
  int64_t qk_col_size, v_col_size;  ///< D and Dv
};

AttentionSizes attention_sizes(const ir::Graph& graph, const ir::Node& node);

}  // namespace opgraph::ops
