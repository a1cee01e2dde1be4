#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "engines/nvrtc/attention/generators.h"
#include "engines/nvrtc/attention/tiling.h"
#include "ops/attention_band.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace attention {
namespace {

constexpr size_t kForwardOfferCount = 4;
constexpr double kMergeTimePerSplit = 0.06;

constexpr std::array<TileShape, 17> kForwardShapes = {{
    // Many queries.
    {1, 4, 64, 2, 1, 1, true},
    {1, 4, 128, 2, 1, 1, true},
    {1, 8, 64, 2, 1, 1, true},
    {1, 8, 128, 2, 1, 1, true},
    {2, 4, 64, 2},
    {2, 4, 32, 2},
    {1, 4, 64, 2},
    {1, 4, 32, 2},
    {1, 4, 16, 2},
    // Few queries.
    {1, 1, 16, 3, 4},
    {1, 1, 16, 3, 8},
    {1, 1, 16, 2, 4},
    {2, 1, 16, 3, 4},
    // Wide heads.
    {1, 2, 16, 2},
    {1, 2, 8, 2},
    {1, 1, 16, 1},
    {1, 1, 8, 1},
}};

/// Of the floats or doubles that a query leaves in scratch for each split: see `Splits`.
int64_t split_stride(const Tiling& tiling) { return tiling.chunks.total_width() + 4; }

Tiling forward_tiling(const Problem& problem, const TileShape& shape) {
  const ops::AttentionSizes& sizes = problem.sizes;
  Tiling tiling{.shape = shape, .chunks = Chunks(problem, shape, sizes.v_col_size)};
  tiling.qk_width = shape.padded_width(sizes.qk_col_size);
  tiling.v_width = tiling.chunks.width;
  if (!problem.node.has_input("BLOCK_MASK")) {
    tiling.head_count = std::gcd(sizes.q_head_size / sizes.k_head_size, sizes.q_head_size / sizes.v_head_size);
  }
  tiling.tile_count = ceil_div(sizes.q_row_size * tiling.head_count, shape.kept_count());
  tiling.block_count =
      sizes.batch_size * (sizes.q_head_size / tiling.head_count) * tiling.tile_count * shape.split_count;
  tiling.register_count = sum_register_count(problem, shape, tiling.v_width) + weight_register_count(problem, shape);
  if (shape.uses_groups) tiling.register_count += shape.streamed_per_warp / 4;  // the weights of the tile before

  const int64_t stage_byte_size = shape.streamed_count() * (row_byte_size(problem, shape, tiling.qk_width) +
                                                            row_byte_size(problem, shape, tiling.v_width));
  // See `merge_warps`: a thread has its sums, a softmax of three numbers for each of its rows, and one number more.
  const int64_t slot_byte_size = byte_size(problem.real_type(), shape.band_count * (tiling.v_width / 2 + 2 * 3) + 1);
  tiling.tile_byte_size =
      shape.kept_count() * row_byte_size(problem, shape, tiling.qk_width) +
      std::max(shape.stage_count * stage_byte_size, 32 * (shape.key_warp_count - 1) * slot_byte_size);
  return tiling;
}

double forward_time(const Problem& problem, const Tiling& tiling) {
  const double key_count =
      ops::visited_key_count(problem.node, problem.sizes, ceil_div(tiling.shape.kept_count(), tiling.head_count));
  const Device& device = problem.device;
  const double core_time = kernel_time(problem, tiling, key_count, tiling.qk_width + tiling.v_width);
  const double memory_time = device.launch_time + plan::byte_count(problem.piece) / device.bytes_per_time;
  // The lesser of the two does not hide entirely behind the other.
  double time = std::max(core_time, memory_time) + 0.03 * std::min(core_time, memory_time);
  // A block that has its multiprocessor to itself keeps the next kernel from starting early.
  if (2 * tiling.tile_byte_size > device.shared_memory_byte_size) time += device.launch_time / 2;
  const auto split_count = static_cast<double>(tiling.shape.split_count);
  return split_count > 1 ? time + device.launch_time + kMergeTimePerSplit * split_count : time;
}

/// The shape as it is, and with the keys divided among as many blocks as fill the device once and twice.
std::vector<TileShape> with_splits(const Problem& problem, const TileShape& shape) {
  const int64_t block_count = forward_tiling(problem, shape).block_count;
  std::vector<TileShape> shapes = {shape};
  for (const int64_t blocks_per_core : {1, 2}) {
    const int64_t split_count = std::min(blocks_per_core * problem.device.core_count / block_count,
                                         problem.sizes.kv_row_size / shape.streamed_count());
    if (split_count <= shapes.back().split_count) continue;
    shapes.push_back(shape);
    shapes.back().split_count = split_count;
  }
  return shapes;
}

void add_offer(std::vector<plan::Offer>& offers, const Problem& problem, const TileShape& shape) {
  const Tiling tiling = forward_tiling(problem, shape);
  if (!tiling.fits(problem)) return;
  offers.push_back({.label = concat("tiled attention, ", shape.kept_count(), " queries by ", shape.streamed_count(),
                                    " keys in ", shape.stage_count, " stages",
                                    shape.split_count > 1 ? concat(", ", shape.split_count, " splits") : ""),
                    .knobs = shape.knobs(),
                    .time = forward_time(problem, tiling),
                    .numerical_notes = problem.notes(),
                    .shared_memory_byte_size = tiling.grid(problem).shared_memory_byte_size});
}

/// The source tells whether the keys are split, but not among how many blocks.
std::vector<plan::Offer> refit_forward(const ir::Graph& piece, std::span<const plan::Knobs> earlier,
                                       const plan::Target& target) {
  const Problem problem(piece, target);
  std::vector<plan::Offer> offers;
  for (const plan::Knobs& knobs : earlier) {
    TileShape whole = TileShape::from(knobs);
    if (std::exchange(whole.split_count, 1) == 1) {
      add_offer(offers, problem, whole);
      continue;
    }
    std::vector<TileShape> shapes = with_splits(problem, whole);
    shapes.front().split_count = 2;
    for (const TileShape& shape : shapes) add_offer(offers, problem, shape);
  }
  return offers;
}

std::vector<plan::Offer> propose_forward(const ir::Graph& piece, const plan::Target& target) {
  const Problem problem(piece, target);
  std::vector<plan::Offer> offers;
  for (const TileShape& whole : kForwardShapes) {
    for (const TileShape& shape : with_splits(problem, whole)) add_offer(offers, problem, shape);
  }
  decline_unless(!offers.empty(), "heads of size ", problem.sizes.qk_col_size, " do not fit in shared memory");
  std::ranges::stable_sort(offers, {}, &plan::Offer::time);
  offers.resize(std::min(offers.size(), kForwardOfferCount));
  return offers;
}

Program generate_forward(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const Problem problem(piece, target);
  const TileShape shape = TileShape::from(knobs);
  const Tiling tiling = forward_tiling(problem, shape);
  ProgramWriter writer(problem, {"attention_forward.cuh", shape.header()});
  tiling.write(writer.source(), problem, "Tiling");
  Sizes& sizes = writer.sizes();
  sizes.define("last_q_tile_idx", tiling.tile_count - 1);
  sizes.define_divisor("q_tile_divisor", tiling.tile_count);
  if (shape.split_count == 1) {
    sizes.define_constant("split_count", 1);
    sizes.define_constant("split_divisor", 1);
  } else {
    sizes.define("split_count", shape.split_count);
    sizes.define_divisor("split_divisor", shape.split_count);
  }
  writer.add_entry("attention", "attend<Tiling>", tiling.grid(problem));
  if (shape.split_count == 1) return std::move(writer).finish(0);
  writer.add_query_entry("attention_merge", "merge_splits<Tiling>");
  return std::move(writer).finish(
      byte_size(problem.real_type(), problem.query_count() * shape.split_count * split_stride(tiling)));
}

}  // namespace
}  // namespace attention

const Generator kTiledAttention = {
    .name = "tiled attention",
    .is_for = [](const ir::Graph& piece) { return piece.nodes.front().is(ops::kAttention); },
    .propose = attention::propose_forward,
    .generate = attention::generate_forward,
    .refit = attention::refit_forward,
};

}  // namespace opgraph::nvrtc
