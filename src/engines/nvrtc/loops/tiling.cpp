#include "engines/nvrtc/loops/tiling.h"

#include <algorithm>

#include "core/error.h"

namespace opgraph::nvrtc::loops {

int64_t Teams::part_count() const {
  const int64_t outer_lane_count = std::max<int64_t>(kWarpSize / (inner_count * row_count), 1);
  return member_count() / (std::min(inner_count, kWarpSize) * outer_lane_count);
}

int64_t Tiling::step_count(const fusion::Loop& loop) const {
  return ceil_div(col_count(loop) / chunk_col_size * chunk_col_size, step_col_size());
}

plan::Knobs Tiling::to_knobs() const {
  return {
      col_axes,           chunk_row_size,       chunk_col_size,    aligned_access,      static_cast<int64_t>(staging),
      teams.inner_count,  teams.row_count,      teams.outer_count, chunk_count,         split_count,
      is_cluster ? 1 : 0, stays_packed ? 1 : 0, row_block_count,   resident_block_count};
}

Tiling Tiling::from_knobs(const plan::Knobs& knobs) {
  decline_unless(knobs.size() >= Tiling().to_knobs().size(), "the knobs ", knobs, " are not those of a loop");
  auto next = knobs.begin();
  return {.col_axes = static_cast<fusion::AxisSet>(*next++),
          .chunk_row_size = *next++,
          .chunk_col_size = *next++,
          .aligned_access = static_cast<int>(*next++),
          .staging = static_cast<Staging>(*next++),
          .teams = {*next++, *next++, *next++},
          .chunk_count = *next++,
          .split_count = *next++,
          .is_cluster = *next++ != 0,
          .stays_packed = *next++ != 0,
          .row_block_count = *next++,
          .resident_block_count = *next};
}

}  // namespace opgraph::nvrtc::loops
