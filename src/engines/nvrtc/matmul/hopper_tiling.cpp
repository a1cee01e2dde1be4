#include "engines/nvrtc/matmul/hopper_tiling.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>

#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kMostStages = 12;
constexpr int64_t kBarriersByteSize = 16;
constexpr int64_t kReservedByteSize = 1024;  // of shared memory, for each block

// Measured on an H100, for one multiprocessor in a microsecond.
constexpr double kCopiedBytesPerTime = 83e3;
constexpr double kEpilogueBytesPerTime = 35e3;
constexpr double kInstructionsPerTime = 128 * 1750;
constexpr double kLeastTileTime = 0.5;

/// Shuffling the columns of B takes every axis of its tensor map, and whole runs.
bool can_shuffle_columns(const MatmulShape& shape, int64_t run_size) {
  return shape.b[0].is_along_depth() && shape.col_size() % run_size == 0 &&
         std::ranges::count(shape.b[0].batch_strides, 0) == std::ssize(shape.b[0].batch_strides);
}

bool is_practical(const HopperTiling& tiling, const HopperProblem& problem) {
  const int64_t most_sums = tiling.teamwork == Teamwork::ALONE ? 64 : (tiling.is_direct ? 192 : 128);
  return tiling.sum_count <= most_sums && tiling.col_size * std::ssize(problem.shape.b) <= 256 &&
         tiling.stage_count >= std::min<int64_t>(problem.step_count(), tiling.blocks_per_core > 1 ? 2 : 4);
}

/// The bytes that copying one step of a line is worth. One that straddles two of the cache's costs nearly double.
double line_cost(const Matrix& matrix) {
  const int64_t stride = matrix.is_along_depth() ? matrix.outer_stride : matrix.depth_stride;
  return 128 * (stride % kHopperStepSize == 0 || stride < kHopperStepSize ? 1 : 1.7);
}

double estimate_time(const HopperTiling& tiling, const HopperProblem& problem, double memory_time,
                     const Device& device) {
  const auto area = static_cast<double>(tiling.row_size * tiling.col_size);
  const MatmulShape& shape = problem.shape;
  const double copied_byte_size = line_cost(shape.a) * static_cast<double>(tiling.row_size) +
                                  line_cost(shape.b[0]) * static_cast<double>(tiling.col_size * std::ssize(shape.b));
  // A small tile has a deep ring if it has its multiprocessor to itself, and a shallow one if it shares it.
  const double copy_rate =
      kCopiedBytesPerTime * (tiling.teamwork != Teamwork::ALONE ? 1 : (tiling.blocks_per_core == 1 ? 1.2 : 0.9));
  const double core_rate = 1.055 * device.tensor_operations_per_time / device.core_count;
  const double step_time =
      std::max(2 * kHopperStepSize * area * static_cast<double>(problem.shape.b.size()) / core_rate,
               copied_byte_size / copy_rate);
  const double main_time = static_cast<double>(problem.step_count()) * step_time * (tiling.cluster_size > 1 ? 1 : 1.03);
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
  return device.launch_time + std::max(busy_time, memory_time / memory_share + stall_time);
}

plan::Offer as_offer(const HopperTiling& tiling, double time) {
  return {.label = concat("Hopper tiles of ", tiling.row_size, " x ", tiling.col_size,
                          tiling.teamwork == Teamwork::IN_TURNS ? ", in turns" : "",
                          tiling.cluster_size > 1 ? ", in pairs" : ""),
          .knobs = {static_cast<int64_t>(tiling.teamwork), tiling.group_row_size, tiling.col_size, tiling.cluster_size},
          .time = time,
          .numerical_notes = {NumericalNote::TENSOR_CORE},
          .shared_memory_byte_size = tiling.shared_memory_byte_size};
}

}  // namespace

HopperTiling::HopperTiling(const HopperChoice& choice, const HopperProblem& problem, const Device& device)
    : HopperChoice(choice),
      group_count(teamwork == Teamwork::ALONE ? 1 : 2),
      row_size(group_row_size * (teamwork == Teamwork::SHARED ? 2 : 1)),
      width(problem.width) {
  const MatmulShape& shape = problem.shape;
  const int64_t line_count = col_size * std::ssize(shape.b);
  sum_count = group_row_size * line_count / 128;
  patch_count =
      shape.batch_size() * ceil_div(shape.row_size(), row_size * cluster_size) * ceil_div(shape.col_size(), col_size);
  cluster_count = patch_count;
  if (teamwork == Teamwork::ALONE) {
    blocks_per_core = std::min<int64_t>(ceil_div(patch_count, device.core_count), sum_count <= 32 ? 4 : 2);
  } else {
    cluster_count = std::clamp<int64_t>(device.core_count / cluster_size, 1, patch_count);
  }

  if (width == 8 && col_size == 16) width = 4;
  is_direct = width >= 4 && col_size % (4 * width) == 0 && can_shuffle_columns(shape, 4 * width);
  if (is_direct) {
    // Besides the operands that are as large as the result, there is room for a 16-bit bias.
    const int64_t col_byte_size = 2 + static_cast<int64_t>(problem.fetched_byte_size) * group_row_size / 32;
    const int64_t spare_register_count = teamwork == Teamwork::ALONE ? 32 : std::min<int64_t>(212 - sum_count, 80);
    early_run_count =
        std::clamp<int64_t>(4 * spare_register_count / (width * col_byte_size), 1, col_size / (4 * width));
  }
  chunk_col_size = line_count > 128 && width >= 4 ? col_size / 2 : col_size;

  const int64_t way_byte_size =
      is_direct ? 0 : byte_size(DataType::FLOAT, 8 * std::ssize(shape.b) * (chunk_col_size + 8));
  const int64_t room = (device.shared_memory_byte_size + kReservedByteSize) / blocks_per_core - kReservedByteSize -
                       4 * group_count * way_byte_size;
  stage_byte_size = byte_size(shape.a.type, (row_size + line_count) * kHopperStepSize);
  stage_count = std::min({room / (stage_byte_size + kBarriersByteSize), kMostStages,
                          ceil_div(patch_count, cluster_count) * problem.step_count()});
  shared_memory_byte_size = stage_count * (stage_byte_size + kBarriersByteSize) + 4 * group_count * way_byte_size;
}

HopperTiling HopperTiling::from_knobs(const plan::Knobs& knobs, const HopperProblem& problem, const Device& device) {
  return {{static_cast<Teamwork>(knobs.at(0)), knobs.at(1), knobs.at(2), knobs.at(3)}, problem, device};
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
        if (is_practical(tiling, problem) && (!best || time < best->time)) best = as_offer(tiling, time);
      }
    }
    if (best) offers.push_back(*best);
  }
  std::ranges::stable_sort(offers, {}, &plan::Offer::time);
  offers.resize(std::min(offers.size(), kMostOffers));
  return offers;
}

}  // namespace opgraph::nvrtc
