#include "engines/nvrtc/matmul/hopper_offers.h"

#include <algorithm>
#include <array>
#include <optional>

#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr double kLineByteSize = 2 * kHopperStepSize;
constexpr int64_t kMostPartialSums = int64_t{1} << 30;  // an int may count them

// Measured on an H100, for one multiprocessor, in microseconds.
constexpr double kCopiedBytesPerTime = 83e3;
constexpr double kEpilogueBytesPerTime = 35e3;
constexpr double kInstructionsPerTime = 128 * 1750;
constexpr double kLeastTileTime = 0.5;

bool is_practical(const HopperTiling& tiling, const HopperProblem& problem) {
  const int64_t most_sums = tiling.teamwork == Teamwork::ALONE ? 64 : (tiling.is_direct ? 192 : 128);
  // To reduce them, a lane must keep to the same columns through a chunk.
  const bool keeps_columns = tiling.is_direct || tiling.chunk_col_size <= int64_t{32} * tiling.width;
  const bool can_reduce_columns =
      keeps_columns && tiling.part_counts.column * std::max<int64_t>(problem.shape.col_size(), 64) <= kMostPartialSums;
  // Narrowed, a store of bits would be less than a byte.
  const bool has_whole_stores = tiling.width == problem.width || problem.epilogue.width(tiling.width) == tiling.width;
  return (can_reduce_columns || !problem.epilogue.reductions().has_columns()) && has_whole_stores &&
         tiling.sum_count <= most_sums && tiling.line_count <= 256 &&
         tiling.stage_count >= std::min<int64_t>(problem.step_count(), tiling.blocks_per_core > 1 ? 2 : 4);
}

/// The bytes that copying one step of a line is worth. A step that straddles two cache lines costs nearly double.
double line_cost(const Matrix& matrix) {
  const int64_t stride = matrix.is_along_depth() ? matrix.outer_stride : matrix.depth_stride;
  return kLineByteSize * (stride % kHopperStepSize == 0 || stride < kHopperStepSize ? 1 : 1.7);
}

/// Of the products of one tile: the tensor cores or the copy engine set the pace.
double products_time(const HopperTiling& tiling, const HopperProblem& problem, const Device& device) {
  const MatmulShape& shape = problem.shape;
  const auto row_size = static_cast<double>(tiling.row_size);
  const auto col_size = static_cast<double>(tiling.line_count);
  const double core_rate = 1.055 * device.tensor_operations_per_time / device.core_count;
  double copy_rate = kCopiedBytesPerTime;
  // A small tile has a deep ring if it has its multiprocessor to itself, and a shallow one if it shares it.
  if (tiling.teamwork == Teamwork::ALONE) copy_rate *= tiling.blocks_per_core == 1 ? 1.2 : 0.9;
  const double b_line_cost = tiling.cluster_size > 1 ? kLineByteSize : line_cost(shape.b[0]);
  const double step_time = std::max(2 * kHopperStepSize * row_size * col_size / core_rate,
                                    (line_cost(shape.a) * row_size + b_line_cost * col_size) / copy_rate);
  return static_cast<double>(problem.step_count()) * step_time * (tiling.cluster_size > 1 ? 1 : 1.03);
}

double estimate_time(const HopperTiling& tiling, const HopperProblem& problem, double memory_time,
                     const Device& device) {
  const auto area = static_cast<double>(tiling.row_size * tiling.col_size);
  const double main_time = products_time(tiling, problem, device);
  const double instruction_count = problem.instruction_count + (tiling.is_direct ? 0 : 12.0 / tiling.width);
  const double issue_time = area * instruction_count / kInstructionsPerTime;
  const double epilogue_time =
      std::max(issue_time * (tiling.teamwork == Teamwork::SHARED ? 1.1 : 1.8),
               area * (problem.fetched_byte_size + problem.stored_byte_size) / kEpilogueBytesPerTime);

  // An epilogue that runs beside the products still slows them, and one that does not leaves the memory idle.
  const bool overlaps = tiling.teamwork != Teamwork::SHARED;
  const double tile_time =
      overlaps ? std::max(main_time + 0.5 * issue_time, (main_time + epilogue_time) / 2) : main_time + epilogue_time;
  const auto wave_count = static_cast<double>(ceil_div(tiling.patch_count * tiling.cluster_size, device.core_count));
  const double busy_time = main_time + epilogue_time + (wave_count - 1) * std::max(tile_time, kLeastTileTime) +
                           (tiling.cluster_size > 1 ? 0.7 : 0);
  const double stall_time = 0.12 * wave_count * (overlaps ? main_time : tile_time) + epilogue_time;
  // Blocks that the device deals out as multiprocessors fall idle share the memory's rate best.
  const double memory_share = tiling.teamwork == Teamwork::ALONE ? 1.02 : 0.98;
  return device.launch_time + std::max(busy_time, memory_time / memory_share + stall_time) +
         problem.epilogue.reductions().combination_time(tiling.part_counts, device);
}

/// On a dynamic target they end with what else of the shape the source depends on.
plan::Knobs knobs_of(const HopperTiling& tiling, const HopperProblem& problem) {
  plan::Knobs knobs = {static_cast<int64_t>(tiling.teamwork), tiling.group_row_size, tiling.col_size,
                       tiling.cluster_size};
  if (!problem.is_dynamic) return knobs;
  const MatmulShape& shape = problem.shape;
  knobs.insert(knobs.end(), {tiling.blocks_per_core, tiling.width, tiling.is_direct ? 1 : 0,
                             shape.col_size() % tiling.col_size == 0 ? 1 : 0, shape.a.is_along_depth() ? 1 : 0,
                             shape.b[0].is_along_depth() ? 1 : 0});
  return knobs;
}

plan::Offer as_offer(const HopperTiling& tiling, const HopperProblem& problem, double time) {
  return {.label = concat("Hopper tiles of ", tiling.row_size, " x ", tiling.col_size,
                          tiling.teamwork == Teamwork::IN_TURNS ? ", in turns" : "",
                          tiling.cluster_size > 1 ? ", in pairs" : ""),
          .knobs = knobs_of(tiling, problem),
          .time = time,
          .numerical_notes = {NumericalNote::TENSOR_CORE},
          .shared_memory_byte_size = tiling.shared_memory_byte_size};
}

}  // namespace

HopperChoice hopper_choice(const plan::Knobs& knobs) {
  return {static_cast<Teamwork>(knobs.at(0)), knobs.at(1), knobs.at(2), knobs.at(3)};
}

std::vector<plan::Offer> hopper_offers(const ir::Graph& piece, const HopperProblem& problem, const Device& device) {
  using enum Teamwork;
  constexpr std::array<HopperChoice, 5> kKinds = {{{ALONE}, {SHARED}, {SHARED, 128}, {IN_TURNS}, {IN_TURNS, 128}}};
  constexpr size_t kMostOffers = 4;
  const double memory_time = plan::byte_count(piece) / device.bytes_per_time;
  const int64_t col_step = problem.shape.b[0].is_along_depth() ? 16 : 64;
  const int64_t most_cols = round_up(std::min<int64_t>(problem.shape.col_size(), 256), col_step);
  std::vector<plan::Offer> offers;
  for (HopperChoice choice : kKinds) {
    std::optional<plan::Offer> best;
    for (choice.cluster_size = 1; choice.cluster_size <= (choice.teamwork == ALONE ? 1 : 2); ++choice.cluster_size) {
      for (choice.col_size = col_step; choice.col_size <= most_cols; choice.col_size += col_step) {
        const HopperTiling tiling(choice, problem, device);
        const double time = estimate_time(tiling, problem, memory_time, device);
        if (is_practical(tiling, problem) && (!best || time < best->time)) best = as_offer(tiling, problem, time);
      }
    }
    if (best) offers.push_back(*best);
  }
  std::ranges::stable_sort(offers, {}, &plan::Offer::time);
  offers.resize(std::min(offers.size(), kMostOffers));
  return offers;
}

std::vector<plan::Offer> refitted_hopper_offers(const ir::Graph& piece, const HopperProblem& problem,
                                                std::span<const plan::Knobs> earlier, const Device& device) {
  const double memory_time = plan::byte_count(piece) / device.bytes_per_time;
  std::vector<plan::Offer> offers;
  for (const plan::Knobs& knobs : earlier) {
    const HopperTiling tiling(hopper_choice(knobs), problem, device);
    if (knobs_of(tiling, problem) != knobs || !is_practical(tiling, problem)) continue;
    offers.push_back(as_offer(tiling, problem, estimate_time(tiling, problem, memory_time, device)));
  }
  return offers;
}

}  // namespace opgraph::nvrtc
