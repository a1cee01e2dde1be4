// What happens to scores between the products, the same in both directions: modifiers, biases, masks and dropout.
#pragma once

#include <optional>

#include "engines/simd/attention/matrix.h"
#include "engines/simd/attention/port.h"
#include "engines/simd/pass.h"
#include "ops/attention.h"

namespace opgraph::simd {

/// Lq and Lkv.
struct Lengths {
  int64_t q_size;
  int64_t kv_size;
};

/// Some queries of one head against some keys, all within the lengths.
struct Patch {
  Head head;
  Lengths lengths;
  Range queries;
  Range keys;

  Shape shape() const { return {queries.size(), keys.size()}; }
};

class ScoreRules {
 public:
  /// No patch is larger than `most`, and each matrix has `row_stride`.
  ScoreRules(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, Shape most, int64_t row_stride,
             Arena& thread_arena);

  Lengths lengths(Arguments arguments, int64_t batch_idx) const;
  /// From the first key that the band shows to any of the queries, to the last.
  Range band(Lengths lengths, Range queries) const;
  /// The patch's keys, without those at either end that none of its queries sees.
  Range seen_keys(Arguments arguments, const Patch& patch) const;

  bool has_modifier() const { return score_modifier_.has_value(); }
  bool has_gradient_modifier() const { return gradient_modifier_.has_value(); }
  bool has_dropout() const { return dropout_mask_ || dropout_probability_ > 0; }

  /// From scaled products to scores, minus infinity where a key is not visible. Without a modifier the two matrices
  /// must be the same.
  void make_scores(Arguments arguments, const Patch& patch, const Matrix& products, const Matrix& scores,
                   std::byte* scratch) const;
  /// From dS to G, which is 0 where a key is not visible.
  void modify_gradient(Arguments arguments, const Patch& patch, const Matrix& products, const Matrix& ds,
                       const Matrix& g, std::byte* scratch) const;
  /// Z for these weights, in a matrix that the next call of any method may overwrite.
  Matrix dropout_factors(Arguments arguments, const Patch& patch, const Matrix& weights, std::byte* scratch) const;
  /// Writes whole rows of RNG_DUMP, if there is one.
  void dump_dropout(Arguments arguments, Head head, Range queries, std::byte* scratch) const;

 private:
  void run_modifier(const Pass& pass, Arguments arguments, const Patch& patch,
                    std::array<float*, ops::kFirstCapture> matrices, std::byte* scratch) const;
  void hide(Arguments arguments, const Patch& patch, const Matrix& x, float value) const;
  bool is_block_kept(Arguments arguments, Head head, int64_t query_idx, int64_t key_idx) const;
  void draw(Arguments arguments, const Patch& patch, const Matrix& to, float kept_value) const;
  Matrix spare(std::byte* scratch) const { return {at<float>(scratch, spare_byte_off_), row_stride_}; }

  ops::AttentionSizes sizes_;
  Port q_lengths_, kv_lengths_, bias_, slopes_, block_mask_;
  Port seed_, offset_, dropout_mask_, dropout_scale_, rng_dump_;
  int64_t left_bound_;
  int64_t right_bound_;
  bool is_bottom_right_;
  double dropout_probability_;

  std::optional<Pass> score_modifier_;
  std::optional<Pass> gradient_modifier_;
  std::vector<int> captures_;  ///< their arguments, or -1 for a constant

  Shape most_;
  int64_t row_stride_;
  int64_t spare_byte_off_ = 0;
  int64_t table_byte_off_ = 0;
  int64_t frame_byte_off_ = 0;
};

}  // namespace opgraph::simd
