// How the Hopper matmul divides its work.
#pragma once

#include <cstdint>

#include "engines/nvrtc/matmul/hopper_problem.h"

namespace opgraph::nvrtc {

/// A block of two warpgroups stays on its multiprocessor for tile after tile. A block of one takes a single tile.
enum class Teamwork : int64_t { ALONE, SHARED, IN_TURNS };

struct HopperChoice {
  Teamwork teamwork = Teamwork::ALONE;
  int64_t group_row_size = 64;  ///< rows that one warpgroup multiplies
  int64_t col_size = 64;        ///< of a tile, in each product
  int64_t cluster_size = 1;
};

/// A choice, and all that follows from it.
struct HopperTiling : HopperChoice {
  HopperTiling(const HopperChoice& choice, const HopperProblem& problem, const Device& device);

  int64_t group_count = 1;
  int64_t row_size = 0;         ///< of a tile
  int64_t copied_row_size = 0;  ///< fewer, if the whole result is known to lack some
  int64_t line_count = 0;       ///< of B in a tile, in all the products
  int64_t sum_count = 0;        ///< of a thread
  int64_t patch_row_count = 0;  ///< in each of the batch
  int64_t patch_col_count = 0;
  int64_t patch_count = 0;
  int64_t cluster_count = 0;
  int64_t blocks_per_core = 1;
  PartCounts part_counts;  ///< one for each warp, and one for each warp of each tile down a column

  int width = 1;  ///< of the epilogue's vectors
  /// The way from the sums to the epilogue: see kernels/hopper_epilogue.cuh.
  bool is_direct = false;
  int64_t early_run_count = 0;
  int64_t chunk_col_size = 0;

  int64_t stage_count = 0;
  int64_t shared_memory_byte_size = 0;

 private:
  void deal_tiles(const MatmulShape& shape, const Device& device);
  void choose_way(const HopperProblem& problem);
  void fill_shared_memory(const HopperProblem& problem, const Device& device);
};

}  // namespace opgraph::nvrtc
