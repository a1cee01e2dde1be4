// How a kernel's threads share the indices of a loop.
//
// The loop is seen as a matrix: some axes, flattened, number the columns and the others the rows. A chunk is the small
// block of neighbouring rows and columns that one thread moves with vector accesses. A team is the threads of a block
// that share their rows.
#pragma once

#include <bit>
#include <cstdint>

#include "fusion/loop.h"
#include "plan/engine.h"

namespace opgraph::nvrtc::loops {

constexpr int64_t kWarpSize = 32;
constexpr int64_t kMaxThreadCount = 1024;
/// With more chunks than this, a thread loads small operands as it uses them, to spare registers.
constexpr int64_t kMaxEagerChunkCount = 2;

constexpr int64_t next_power_of_two(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// The threads of a block, as `Team` of kernels/team.cuh arranges them.
struct Teams {
  int64_t inner_count = 1;  ///< members that are neighbours in the block
  int64_t row_count = 1;    ///< teams
  int64_t outer_count = 1;

  int64_t member_count() const { return inner_count * outer_count; }
  int64_t thread_count() const { return member_count() * row_count; }
  /// The warps that a team is spread over.
  int64_t part_count() const;
  bool operator==(const Teams&) const = default;
};

/// How shared memory stands between a thread and accesses that cannot be vectors. Chunks are then single elements.
enum class Staging {
  NONE,
  TRANSPOSED,  ///< loads that are contiguous along the rows are made in that order
  WHOLE_ROWS,  ///< a block's short rows are copied in and out as one run, and each thread has a row
};

struct Tiling {
  fusion::AxisSet col_axes = 0;
  int64_t chunk_row_size = 1;  ///< divides the number of rows
  int64_t chunk_col_size = 1;
  /// If not negative, rows may begin or end between vectors. Their chunks then start where this LOAD or STORE is
  /// aligned, and the elements left at the two edges are moved one by one.
  int aligned_access = -1;
  Staging staging = Staging::NONE;
  Teams teams = {};
  int64_t chunk_count = 1;  ///< that a thread has in flight
  int64_t split_count = 1;  ///< blocks that share the same rows
  /// Whether those blocks finish row reductions as a cluster. If not, each level of them ends a kernel.
  bool is_cluster = false;
  /// Whether a row in registers is kept as it was loaded, and what follows from it is computed anew in each sweep.
  bool stays_packed = false;
  int64_t row_block_count = 1;       ///< blocks with different rows; if too few to cover them, each loops
  int64_t resident_block_count = 1;  ///< that must fit on a multiprocessor together

  bool has_edges() const { return aligned_access >= 0; }
  int64_t block_count() const { return split_count * row_block_count; }
  bool operator==(const Tiling&) const = default;

  fusion::AxisSet row_axes(const fusion::Loop& loop) const { return loop.all_axes() & ~col_axes; }
  int64_t row_count(const fusion::Loop& loop) const { return loop.size(row_axes(loop)); }
  int64_t col_count(const fusion::Loop& loop) const { return loop.size(col_axes); }
  /// The rows of one block, and the number of such tiles.
  int64_t tile_row_size() const { return teams.row_count * chunk_row_size; }
  int64_t row_tile_count(const fusion::Loop& loop) const { return ceil_div(row_count(loop), tile_row_size()); }
  /// The columns that the blocks of a row have in flight, and the steps they take. With one step, a row stays in
  /// registers from one reduction to the next.
  int64_t step_col_size() const { return split_count * chunk_count * teams.member_count() * chunk_col_size; }
  int64_t step_count(const fusion::Loop& loop) const;

  plan::Knobs to_knobs() const;
  static Tiling from_knobs(const plan::Knobs& knobs);
};

}  // namespace opgraph::nvrtc::loops
