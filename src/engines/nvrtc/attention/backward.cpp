#include <algorithm>
#include <array>

#include "core/error.h"
#include "engines/nvrtc/attention/generators.h"
#include "engines/nvrtc/attention/tiling.h"
#include "ops/attention_band.h"

namespace opgraph::nvrtc {
namespace attention {
namespace {

constexpr size_t kBackwardOfferCount = 2;

constexpr std::array<TileShape, 11> kBackwardShapes = {{
    {1, 8, 64, 2, 1, 1, true},
    {1, 4, 64, 2, 1, 1, true},
    {2, 4, 32, 2},
    {1, 4, 64, 2},
    {1, 4, 32, 2},
    {1, 4, 16, 2},
    {1, 4, 8, 2},
    {1, 2, 16, 1},
    {1, 2, 8, 1},
    {1, 1, 16, 1},
    {1, 1, 8, 1},
}};

enum class Gradient { DQ, DK, DV, DK_AND_DV };

/// One of the kernels.
struct Pass {
  Gradient gradient;
  Tiling tiling;
};

Pass make_pass(const Problem& problem, const TileShape& shape, Gradient gradient) {
  const ops::AttentionSizes& sizes = problem.sizes;
  const bool sums_qk = gradient != Gradient::DV;
  const bool sums_v = gradient == Gradient::DV || gradient == Gradient::DK_AND_DV;
  Tiling tiling{.shape = shape, .chunks = Chunks(problem, shape, sums_qk ? sizes.qk_col_size : sizes.v_col_size)};
  tiling.qk_width = sums_qk ? tiling.chunks.total_width() : shape.padded_width(sizes.qk_col_size);
  tiling.v_width = sums_v ? tiling.chunks.total_width() : shape.padded_width(sizes.v_col_size);
  const int64_t kv_head_size = sums_qk ? sizes.k_head_size : sizes.v_head_size;
  tiling.tile_count = ceil_div(gradient == Gradient::DQ ? sizes.q_row_size : sizes.kv_row_size, shape.kept_count());
  tiling.block_count =
      sizes.batch_size * (gradient == Gradient::DQ ? sizes.q_head_size : kv_head_size) * tiling.tile_count;
  tiling.tile_byte_size =
      (shape.kept_count() + shape.stage_count * shape.streamed_count()) *
      (row_byte_size(problem, shape, tiling.qk_width) + row_byte_size(problem, shape, tiling.v_width));
  tiling.register_count = sum_register_count(problem, shape, tiling.chunks.width) * (sums_qk && sums_v ? 2 : 1) +
                          2 * weight_register_count(problem, shape);
  return {gradient, tiling};
}

std::vector<Pass> make_passes(const Problem& problem, const TileShape& shape) {
  const ops::AttentionSizes& sizes = problem.sizes;
  const auto pass = [&](Gradient gradient) { return make_pass(problem, shape, gradient); };
  const bool may_share = sizes.k_head_size == sizes.v_head_size &&
                         shape.padded_width(sizes.qk_col_size) == shape.padded_width(sizes.v_col_size) &&
                         pass(Gradient::DK_AND_DV).tiling.fits(problem);
  if (may_share) return {pass(Gradient::DQ), pass(Gradient::DK_AND_DV)};
  return {pass(Gradient::DQ), pass(Gradient::DK), pass(Gradient::DV)};
}

double pass_time(const Problem& problem, const Pass& pass) {
  const ops::AttentionSizes& sizes = problem.sizes;
  const Tiling& tiling = pass.tiling;
  double streamed_size = ops::visited_key_count(problem.node, sizes, tiling.shape.kept_count());
  if (pass.gradient != Gradient::DQ) {
    const int64_t head_size = pass.gradient == Gradient::DV ? sizes.v_head_size : sizes.k_head_size;
    streamed_size *=
        static_cast<double>(sizes.q_row_size * sizes.q_head_size) / static_cast<double>(sizes.kv_row_size * head_size);
  }
  const int64_t term_count = tiling.qk_width + (pass.gradient == Gradient::DV ? 0 : tiling.v_width) +
                             tiling.chunks.width * (pass.gradient == Gradient::DK_AND_DV ? 2 : 1);
  constexpr double kDropoutTime = 0.45e-3;  // for one score on one multiprocessor; each pass draws the mask anew
  const double score_count = static_cast<double>(tiling.block_count * tiling.shape.kept_count()) * streamed_size;
  const bool has_dropout = problem.node.get<double>("dropout_probability") > 0;
  return kernel_time(problem, tiling, streamed_size, term_count) +
         (has_dropout ? kDropoutTime * score_count / problem.device.core_count : 0);
}

void add_backward_offer(std::vector<plan::Offer>& offers, const Problem& problem, const TileShape& shape) {
  const std::vector<Pass> passes = make_passes(problem, shape);
  if (!std::ranges::all_of(passes, [&](const Pass& pass) { return pass.tiling.fits(problem); })) return;
  plan::Offer& offer = offers.emplace_back(
      plan::Offer{.label = concat("tiled attention backward, ", shape.kept_count(), " by ", shape.streamed_count()),
                  .knobs = shape.knobs(),
                  .time = problem.device.launch_time,
                  .numerical_notes = problem.notes()});
  for (const Pass& pass : passes) {
    offer.time += pass_time(problem, pass);
    offer.shared_memory_byte_size =
        std::max(offer.shared_memory_byte_size, pass.tiling.grid(problem).shared_memory_byte_size);
  }
}

std::vector<plan::Offer> refit_backward(const ir::Graph& piece, std::span<const plan::Knobs> earlier,
                                        const plan::Target& target) {
  const Problem problem(piece, target);
  std::vector<plan::Offer> offers;
  for (const plan::Knobs& knobs : earlier) add_backward_offer(offers, problem, TileShape::from(knobs));
  return offers;
}

std::vector<plan::Offer> propose_backward(const ir::Graph& piece, const plan::Target& target) {
  const Problem problem(piece, target);
  std::vector<plan::Offer> offers;
  for (const TileShape& shape : kBackwardShapes) add_backward_offer(offers, problem, shape);
  decline_unless(!offers.empty(), "heads of sizes ", problem.sizes.qk_col_size, " and ", problem.sizes.v_col_size,
                 " do not fit in shared memory");
  std::ranges::stable_sort(offers, {}, &plan::Offer::time);
  offers.resize(std::min(offers.size(), kBackwardOfferCount));
  return offers;
}

void write_pass(ProgramWriter& writer, const Problem& problem, const Pass& pass) {
  struct Names {
    std::string_view entry, tiling, function, flags;
  };
  constexpr std::array<Names, 4> kNames = {{
      {"attention_dq", "DqTiling", "differentiate_queries", ""},
      {"attention_dk", "DkTiling", "differentiate_keys", ", true, false"},
      {"attention_dv", "DvTiling", "differentiate_keys", ", false, true"},
      {"attention_dk_dv", "DkDvTiling", "differentiate_keys", ", true, true"},
  }};
  const Names& names = kNames.at(static_cast<size_t>(pass.gradient));
  pass.tiling.write(writer.source(), problem, names.tiling);
  writer.add_entry(names.entry, concat(names.function, '<', names.tiling, names.flags, '>'), pass.tiling.grid(problem));
}

Program generate_backward(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const Problem problem(piece, target);
  const TileShape shape = TileShape::from(knobs);
  ProgramWriter writer(problem, {"attention_key_gradient.cuh", "attention_query_gradient.cuh", shape.header()});
  writer.add_query_entry("attention_delta", "prepare_queries");
  const std::vector<Pass> passes = make_passes(problem, shape);
  writer.sizes().define("last_q_tile_idx", passes.front().tiling.tile_count - 1);
  writer.sizes().define_divisor("q_tile_divisor", passes.front().tiling.tile_count);
  writer.sizes().define_divisor("kv_tile_divisor", passes.back().tiling.tile_count);
  for (const Pass& pass : passes) write_pass(writer, problem, pass);
  return std::move(writer).finish(byte_size(problem.real_type(), 2 * problem.query_count()));  // the QueryTerms
}

}  // namespace
}  // namespace attention

const Generator kTiledAttentionBackward = {
    .name = "tiled attention backward",
    .is_for = [](const ir::Graph& piece) { return piece.nodes.front().is(ops::kAttentionBackward); },
    .propose = attention::propose_backward,
    .generate = attention::generate_backward,
    .refit = attention::refit_backward,
};

}  // namespace opgraph::nvrtc
