#include "engines/nvrtc/matmul/hopper_tiling.h"

#include <algorithm>
#include <iterator>

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kMostStages = 12;
constexpr int64_t kBarriersByteSize = 16;
constexpr int64_t kReservedByteSize = 1024;  // of shared memory, for each block

/// Shuffling the columns of B takes every axis of its tensor map, and whole runs.
bool can_shuffle_columns(const MatmulShape& shape, int64_t run_size) {
  return shape.b[0].is_along_depth() && !shape.b[0].unrolling && shape.col_size() % run_size == 0 &&
         std::ranges::count(shape.b[0].batch_strides, 0) == std::ssize(shape.b[0].batch_strides);
}

}  // namespace

HopperTiling::HopperTiling(const HopperChoice& choice, const HopperProblem& problem, const Device& device)
    : HopperChoice(choice),
      group_count(teamwork == Teamwork::ALONE ? 1 : 2),
      row_size(group_row_size * (teamwork == Teamwork::SHARED ? 2 : 1)),
      copied_row_size(problem.is_dynamic ? row_size : std::min(row_size, problem.shape.row_size())),
      line_count(col_size * std::ssize(problem.shape.b)),
      sum_count(group_row_size * line_count / 128) {
  deal_tiles(problem.shape, device);
  choose_way(problem);
  fill_shared_memory(problem, device);
}

void HopperTiling::deal_tiles(const MatmulShape& shape, const Device& device) {
  patch_row_count = ceil_div(shape.row_size(), row_size * cluster_size);
  patch_col_count = ceil_div(shape.col_size(), col_size);
  patch_count = shape.batch_size() * patch_row_count * patch_col_count;
  cluster_count = patch_count;
  if (teamwork == Teamwork::ALONE) {
    blocks_per_core = std::min<int64_t>(ceil_div(patch_count, device.core_count), sum_count <= 32 ? 4 : 2);
  } else {
    cluster_count = std::clamp<int64_t>(device.core_count / cluster_size, 1, patch_count);
  }
  part_counts.total = 4 * group_count * cluster_size * cluster_count;
  part_counts.column = 4 * shape.batch_size() * round_up(shape.row_size(), row_size * cluster_size) / group_row_size;
}

void HopperTiling::choose_way(const HopperProblem& problem) {
  width = std::min(problem.width, static_cast<int>(col_size / 4));
  is_direct = width >= 4 && col_size % (4 * width) == 0 && can_shuffle_columns(problem.shape, 4 * width);
  if (is_direct) {
    // Besides the operands that are as large as the result, there is room for a 16-bit bias.
    const int64_t col_byte_size = 2 + static_cast<int64_t>(problem.fetched_byte_size) * group_row_size / 32;
    const int64_t spare_register_count = teamwork == Teamwork::ALONE ? 32 : std::min<int64_t>(212 - sum_count, 80);
    early_run_count =
        std::clamp<int64_t>(4 * spare_register_count / (width * col_byte_size), 1, col_size / (4 * width));
  }
  chunk_col_size = line_count > 128 && width >= 4 ? col_size / 2 : col_size;
}

void HopperTiling::fill_shared_memory(const HopperProblem& problem, const Device& device) {
  const int64_t staging_size = is_direct ? 0 : 8 * std::ssize(problem.shape.b) * (chunk_col_size + 8);
  const int64_t way_byte_size = byte_size(DataType::FLOAT, 4 * group_count * staging_size);
  const int64_t room = (device.shared_memory_byte_size + kReservedByteSize) / blocks_per_core - kReservedByteSize;
  const int64_t stage_byte_size =
      byte_size(problem.shape.a.type, (row_size + line_count) * kHopperStepSize) + kBarriersByteSize;
  const int64_t step_count = ceil_div(patch_count, cluster_count) * problem.step_count();
  stage_count =
      std::min({(room - way_byte_size) / stage_byte_size, kMostStages, problem.is_dynamic ? kMostStages : step_count});
  shared_memory_byte_size = stage_count * stage_byte_size + way_byte_size;
}

}  // namespace opgraph::nvrtc
