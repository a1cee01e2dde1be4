// How the Hopper matmul divides its work, and how long that takes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engines/nvrtc/matmul/shape.h"

namespace opgraph::nvrtc {

/// Of one step through the depth; also the rows of one warpgroup instruction.
constexpr int64_t kHopperStepSize = 64;

struct HopperTiling {
  int64_t group_row_size = 64;  ///< rows that one warpgroup multiplies
  int64_t col_size = 64;        ///< of a tile, in each product
  int64_t group_count = 1;
  int64_t takes_turns = 0;  ///< whether two groups take tiles in turns, or else share each one
  int64_t cluster_row_count = 1;
  int64_t cluster_col_count = 1;
  int64_t stage_count = 2;
  int64_t blocks_per_core = 1;
  int64_t ahead_count = 1;
  int64_t unroll_count = 1;
  int64_t prefetch_mode = 1;
  int64_t prefetch_step_count = 0;
  int64_t split_count = 1;
  int64_t round_count = 1;

  static HopperTiling from_knobs(const plan::Knobs& knobs);
  plan::Knobs knobs() const;
  std::string label() const;

  int64_t row_size() const { return group_row_size * (takes_turns != 0 ? 1 : group_count); }
  int64_t cluster_size() const { return cluster_row_count * cluster_col_count; }
  /// Columns that pass through shared memory together on their way to the epilogue.
  int64_t chunk_col_size() const;
  int64_t chunk_count() const { return group_row_size / 32 * ceil_div(col_size, chunk_col_size()); }
  int widest_vector() const { return chunk_col_size() < 32 ? 4 : 8; }
  int64_t patch_count(const MatmulShape& shape) const;
  int64_t cluster_count(const MatmulShape& shape, const Device& device) const;
  int64_t sum_count(const MatmulShape& shape) const;
  int64_t stage_byte_size(const MatmulShape& shape) const;
  int64_t shared_memory_byte_size(const MatmulShape& shape) const;
  /// Whether the producer's warpgroup must give its registers to the others.
  bool moves_registers(const MatmulShape& shape) const { return group_count == 2 && sum_count(shape) > 64; }
};

/// The few tilings that are estimated to be the fastest.
std::vector<plan::Offer> hopper_offers(const ir::Graph& piece, const MatmulShape& shape, const Epilogue& epilogue,
                                       const Device& device);

}  // namespace opgraph::nvrtc
