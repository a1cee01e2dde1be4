#include "engines/simd/attention/scores.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "engines/simd/families.h"
#include "engines/simd/random_stream.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

using ops::kMaskBlockSize;

/// A bound that is not set, or is beyond every key, becomes one that can be added to without overflow.
int64_t bound(const ir::Node& node, std::string_view name, const ops::AttentionSizes& sizes) {
  const int64_t reach = 2 * (sizes.q_row_size + sizes.kv_row_size);
  return std::clamp(node.get_or(name, reach), -reach, reach);
}

/// A bias or a modifier that hides a key leaves 0 in `weights`. What the caller's mask or derivative makes of it then
/// does not count.
void clear_where_hidden(const Matrix& x, const Matrix& weights, Shape shape) {
  for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
    float* x_ptr = x.row(row_idx);
    const float* weight_ptr = weights.row(row_idx);
    for (int64_t i = 0; i < shape.col_size; ++i)
      x_ptr[i] = weight_ptr[i] == 0 && !std::isfinite(x_ptr[i]) ? 0 : x_ptr[i];
  }
}

/// The pass that stores `result`, with the scores and gradients in matrices that hold one patch.
std::optional<Pass> modifier_pass(fusion::Loop loop, ops::ModifierUid result, Shape most, int64_t row_stride) {
  for (fusion::Instruction& instruction : loop.body) {
    if (instruction.argument >= 0 && instruction.argument < ops::kFirstCapture)
      instruction.strides = {0, 0, row_stride, 1};
  }
  std::vector<int> stores = stores_of(loop);
  std::erase_if(stores, [&](int id) { return loop.body[id].argument != result; });
  if (stores.empty()) return std::nullopt;
  return make_pass(loop, stores, {1, 1, most.row_size, most.col_size},
                   {ops::kScoreIn, ops::kScoreOut, ops::kGradientIn, ops::kGradientOut});
}

}  // namespace

plan::Offer offer_attention(const ir::Graph& piece, const ir::Node& node, const Device& device) {
  decline_unless(piece.nodes.size() == 1, node.label(), " takes in no other node");
  decline_unless(arithmetic_type(node.compute_type) == DataType::FLOAT, node.label(), " computes in ",
                 node.compute_type, "; the tiled kernel computes in FLOAT");
  double time = plan::estimate(piece, device, {.arithmetic = 0.8});
  if (node.subgraph) time += arithmetic_time(fusion::make_loop(ops::placed_modifier(piece, node))) / device.core_count;
  return {.label = "tiled attention", .time = time};
}

ScoreRules::ScoreRules(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, Shape most, int64_t row_stride,
                       Arena& thread_arena)
    : sizes_(ops::attention_sizes(piece, node)),
      q_lengths_(sequence, piece, node, "SEQ_LEN_Q"),
      kv_lengths_(sequence, piece, node, "SEQ_LEN_KV"),
      bias_(sequence, piece, node, "BIAS"),
      slopes_(sequence, piece, node, "SLOPES"),
      block_mask_(sequence, piece, node, "BLOCK_MASK"),
      seed_(sequence, piece, node, "SEED"),
      offset_(sequence, piece, node, "OFFSET"),
      dropout_mask_(sequence, piece, node, "DROPOUT_MASK"),
      dropout_scale_(sequence, piece, node, "DROPOUT_SCALE"),
      rng_dump_(sequence, piece, node, "RNG_DUMP"),
      left_bound_(bound(node, "left_bound", sizes_)),
      right_bound_(bound(node, "right_bound", sizes_)),
      is_bottom_right_(node.get<bool>("is_bottom_right")),
      dropout_probability_(node.get<double>("dropout_probability")),
      most_(most),
      row_stride_(row_stride),
      spare_byte_off_(thread_arena.add_floats(most.row_size * row_stride)) {
  if (!node.subgraph) return;
  const fusion::Loop loop = fusion::make_loop(ops::placed_modifier(piece, node));
  score_modifier_ = modifier_pass(loop, ops::kScoreOut, most, row_stride);
  gradient_modifier_ = modifier_pass(loop, ops::kGradientOut, most, row_stride);
  for (const ir::ValueId id : node.extra_inputs()) captures_.push_back(static_cast<int>(piece[id].uid.value_or(-1)));
  table_byte_off_ = thread_arena.add_table(ops::kFirstCapture + captures_.size());
  const auto frame_byte_size = [](const std::optional<Pass>& pass) { return pass ? pass->frame_byte_size() : 0; };
  frame_byte_off_ = thread_arena.add(std::max(frame_byte_size(score_modifier_), frame_byte_size(gradient_modifier_)));
}

Lengths ScoreRules::lengths(Arguments arguments, int64_t batch_idx) const {
  const auto length = [&](const Port& port, int64_t size) {
    return port ? std::clamp<int64_t>(port.matrix(arguments, {batch_idx, 0}).first().as_integer(), 0, size) : size;
  };
  return {length(q_lengths_, sizes_.q_row_size), length(kv_lengths_, sizes_.kv_row_size)};
}

Range ScoreRules::band(Lengths lengths, Range queries) const {
  const int64_t shift = is_bottom_right_ ? lengths.kv_size - lengths.q_size : 0;
  return Range{queries.begin + shift - left_bound_ + 1, queries.end + shift + right_bound_}.within(
      {0, lengths.kv_size});
}

bool ScoreRules::is_block_kept(Arguments arguments, Head head, int64_t query_idx, int64_t key_idx) const {
  const int64_t block_idx = key_idx / kMaskBlockSize;
  const Scalar byte = block_mask_.matrix(arguments, head).from(query_idx / kMaskBlockSize, block_idx / 8).first();
  return ((byte.bits >> (block_idx % 8)) & 1) != 0;
}

Range ScoreRules::seen_keys(Arguments arguments, const Patch& patch) const {
  Range keys = patch.keys.within(band(patch.lengths, patch.queries));
  if (!block_mask_) return keys;
  const auto is_seen = [&](int64_t key_idx) {
    for (int64_t i = patch.queries.begin; i < patch.queries.end; i = round_up(i + 1, kMaskBlockSize)) {
      if (is_block_kept(arguments, patch.head, i, key_idx)) return true;
    }
    return false;
  };
  while (keys.size() > 0 && !is_seen(keys.begin)) keys.begin = round_up(keys.begin + 1, kMaskBlockSize);
  while (keys.size() > 0 && !is_seen(keys.end - 1)) keys.end = (keys.end - 1) / kMaskBlockSize * kMaskBlockSize;
  return keys;
}

void ScoreRules::hide(Arguments arguments, const Patch& patch, const Matrix& x, float value) const {
  for (int64_t i = patch.queries.begin; i < patch.queries.end; ++i) {
    const auto hide_keys = [&](Range keys) {
      keys = keys.within(patch.keys);
      if (keys.size() > 0)
        std::fill_n(x.row(i - patch.queries.begin) + (keys.begin - patch.keys.begin), keys.size(), value);
    };
    const Range visible = band(patch.lengths, {i, i + 1});
    hide_keys({patch.keys.begin, visible.begin});
    hide_keys({visible.end, patch.keys.end});
    for (int64_t j = patch.keys.begin; block_mask_ && j < patch.keys.end; j = round_up(j + 1, kMaskBlockSize)) {
      if (!is_block_kept(arguments, patch.head, i, j)) hide_keys({j, round_up(j + 1, kMaskBlockSize)});
    }
  }
}

void ScoreRules::run_modifier(const Pass& pass, Arguments arguments, const Patch& patch,
                              std::array<float*, ops::kFirstCapture> matrices, std::byte* scratch) const {
  void** table = at<void*>(scratch, table_byte_off_);
  std::ranges::transform(captures_, std::ranges::copy(matrices, table).out,
                         [&](int argument) { return argument < 0 ? nullptr : arguments[argument]; });
  const Box box = {{patch.head.batch_idx, patch.head.head_idx, patch.queries.begin, patch.keys.begin},
                   {1, 1, patch.queries.size(), patch.keys.size()}};
  pass.run(box, table, scratch + frame_byte_off_);
}

void ScoreRules::make_scores(Arguments arguments, const Patch& patch, const Matrix& products, const Matrix& scores,
                             std::byte* scratch) const {
  const Shape shape = patch.shape();
  if (score_modifier_) run_modifier(*score_modifier_, arguments, patch, {products.ptr, scores.ptr}, scratch);
  if (bias_) {
    transfer(spare(scratch).view(), bias_.matrix(arguments, patch.head).from(patch.queries.begin, patch.keys.begin),
             shape);
    combine(PointwiseMode::ADD, scores, spare(scratch).tile(), shape);
  }
  if (slopes_) {
    const float slope = slopes_.number(arguments, 0, patch.head);
    for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
      const int64_t distance = patch.keys.begin - patch.queries.begin - row_idx;
      for (int64_t i = 0; i < shape.col_size; ++i) scores.row(row_idx)[i] += slope * static_cast<float>(distance + i);
    }
  }
  hide(arguments, patch, scores, -INFINITY);
}

void ScoreRules::modify_gradient(Arguments arguments, const Patch& patch, const Matrix& products, const Matrix& ds,
                                 const Matrix& g, std::byte* scratch) const {
  run_modifier(*gradient_modifier_, arguments, patch, {products.ptr, nullptr, ds.ptr, g.ptr}, scratch);
  clear_where_hidden(g, ds, patch.shape());
  hide(arguments, patch, g, 0);
}

void ScoreRules::draw(Arguments arguments, const Patch& patch, const Matrix& to, float kept_value) const {
  const auto integer = [&](const Port& port) { return port ? port.matrix(arguments, {0, 0}).first().as_integer() : 0; };
  const int64_t seed = integer(seed_);
  const int64_t offset = integer(offset_);
  const auto threshold = static_cast<float>(dropout_probability_);
  const int64_t first_row_idx = (patch.head.batch_idx * sizes_.q_head_size + patch.head.head_idx) * sizes_.q_row_size;
  RandomStream stream;
  for (int64_t i = patch.queries.begin; i < patch.queries.end; ++i) {
    float* to_ptr = to.row(i - patch.queries.begin);
    for (int64_t j = patch.keys.begin; j < patch.keys.end; ++j) {
      const bool is_kept = stream.uniform(seed, offset, (first_row_idx + i) * sizes_.kv_row_size + j) >= threshold;
      *to_ptr++ = is_kept ? kept_value : 0;
    }
  }
}

Matrix ScoreRules::dropout_factors(Arguments arguments, const Patch& patch, const Matrix& weights,
                                   std::byte* scratch) const {
  const Matrix factors = spare(scratch);
  if (dropout_mask_) {
    const View mask = dropout_mask_.matrix(arguments, patch.head);
    transfer(factors.view(), mask.from(patch.queries.begin, patch.keys.begin), patch.shape());
    scale(factors, dropout_scale_.number(arguments, 1), patch.shape());
    clear_where_hidden(factors, weights, patch.shape());
  } else {
    draw(arguments, patch, factors, static_cast<float>(1 / (1 - dropout_probability_)));
  }
  return factors;
}

void ScoreRules::dump_dropout(Arguments arguments, Head head, Range queries, std::byte* scratch) const {
  for (int64_t i = queries.begin; rng_dump_ && i < queries.end; ++i) {
    for (int64_t j = 0; j < sizes_.kv_row_size; j += most_.col_size) {
      const Patch patch = {head, {}, {i, i + 1}, {j, std::min(j + most_.col_size, sizes_.kv_row_size)}};
      draw(arguments, patch, spare(scratch), 1);
      transfer(rng_dump_.matrix(arguments, head).from(i, j), spare(scratch).view(), patch.shape());
    }
  }
}

}  // namespace opgraph::simd
