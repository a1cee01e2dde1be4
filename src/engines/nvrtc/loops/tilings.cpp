#include "engines/nvrtc/loops/tilings.h"

#include <algorithm>
#include <utility>

#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/chunkings.h"
#include "engines/nvrtc/loops/reductions.h"

namespace opgraph::nvrtc::loops {
namespace {

constexpr int64_t kMaxHeldCount = 64;  // elements of one input in a thread
constexpr int64_t kUsualThreadCount = 128;

/// How the lanes of a warp lie over a chunking. With no `row_count`, a team's members are all neighbours.
struct WarpShape {
  int64_t inner_count = 0;
  int64_t row_count = 0;
};

class Enumerator {
 public:
  Enumerator(const fusion::Loop& loop, const Tiling& chunking, const Device& device)
      : loop_(loop),
        chunking_(chunking),
        device_(device),
        row_chunk_count_(chunking.row_count(loop) / chunking.chunk_row_size),
        col_chunk_count_(chunking.col_count(loop) / chunking.chunk_col_size),
        chunk_size_(chunking.chunk_row_size * chunking.chunk_col_size),
        reduces_rows_(reduces_over(loop, chunking.col_axes)),
        reduces_columns_(reduces_over(loop, chunking.row_axes(loop))),
        has_totals_(chunking.row_axes(loop) != 0 && reduces_over(loop, loop.all_axes())),
        can_stay_packed_(spreads_a_reduction(loop) && loaded_byte_size(loop, chunking) <= 2 * chunk_size_ &&
                         chunk_size_ > 1) {}

  std::vector<Tiling> enumerate() && {
    if (chunking_.staging == Staging::TRANSPOSED) return transposing_tilings();
    if (chunking_.staging == Staging::WHOLE_ROWS) {
      return {make({.row_count = 128}, col_chunk_count_, 1, false),
              make({.row_count = 256}, col_chunk_count_, 1, false)};
    }
    for (const WarpShape& shape : warp_shapes()) {
      for (const int64_t chunk_count : {1, 2, 3, 4, 5, 6, 8, 16}) {
        if (chunk_count > 1 && (chunk_count * chunk_size_ > kMaxHeldCount || chunk_count > col_chunk_count_)) break;
        add_held(shape, chunk_count);
      }
      if (reduces_rows_ && !reduces_columns_) add_streamed(shape);
    }
    return std::move(found_);
  }

 private:
  /// The chunks of a row that are neighbours along the loop's fastest axes.
  int64_t inner_chunk_count() const {
    int64_t size = 1;
    for (size_t axis = loop_.extents.size(); axis > 0 && fusion::has_axis(chunking_.col_axes, axis - 1); --axis) {
      size *= loop_.extents[axis - 1];
    }
    return std::max<int64_t>(size / chunking_.chunk_col_size, 1);
  }

  std::vector<WarpShape> warp_shapes() const {
    if (reduces_columns_) return {{}};
    const int64_t inner_count = inner_chunk_count();
    const auto fitted = [&](int64_t inner, int64_t lane_count) {
      inner = std::min(inner, next_power_of_two(inner_count));
      return WarpShape{inner, std::clamp<int64_t>(lane_count / inner, 1, next_power_of_two(row_chunk_count_))};
    };
    if (inner_count == col_chunk_count_ || inner_count >= kWarpSize / 2) {
      if (!is_transposing(loop_, chunking_)) return {{}};
      return {fitted(4, kWarpSize), fitted(8, kWarpSize), fitted(8, 4 * kWarpSize)};
    }
    return {fitted(kWarpSize, 2), fitted(kWarpSize, 4), fitted(kWarpSize, 8), fitted(kWarpSize, kWarpSize)};
  }

  /// Teams of at least `member_count`, and as many of them as make about `thread_count`.
  Teams teams(const WarpShape& shape, int64_t member_count, int64_t thread_count) const {
    Teams result = {.inner_count = shape.inner_count, .row_count = std::max<int64_t>(shape.row_count, 1)};
    if (shape.row_count == 0) {
      result.inner_count =
          member_count <= kWarpSize ? next_power_of_two(member_count) : round_up(member_count, kWarpSize);
    } else {
      const int64_t outer_count = ceil_div(member_count, shape.inner_count);
      const int64_t warp_outer_count = std::max<int64_t>(kWarpSize / (shape.inner_count * shape.row_count), 1);
      result.outer_count =
          outer_count < warp_outer_count ? next_power_of_two(outer_count) : round_up(outer_count, warp_outer_count);
    }
    while (result.thread_count() < kWarpSize ||
           (2 * result.thread_count() <= thread_count && result.row_count < row_chunk_count_)) {
      result.row_count *= 2;
    }
    return result;
  }

  /// One team that, with those beside it in its warps, fills a block.
  Teams block_team(const WarpShape& shape, int64_t thread_count) const {
    return teams(shape, std::min(thread_count / std::max<int64_t>(shape.row_count, 1), col_chunk_count_), thread_count);
  }

  Tiling make(const Teams& teams, int64_t chunk_count, int64_t split_count, bool is_cluster) const {
    Tiling tiling = chunking_;
    tiling.teams = teams;
    tiling.chunk_count = chunk_count;
    tiling.split_count = split_count;
    tiling.is_cluster = is_cluster && split_count > 1;
    tiling.row_block_count = tiling.row_tile_count(loop_);
    return tiling;
  }

  std::vector<int64_t> cluster_sizes() const {
    if (!reduces_rows_ || device_.sm_version < 90) return {1};
    return {1, 2, 4, 8};
  }

  std::vector<Tiling> transposing_tilings() const {
    std::vector<Tiling> result;
    for (const Teams& tile : {Teams{16, 16}, Teams{16, 32}, Teams{32, 16}, Teams{32, 32}}) {
      for (const int64_t chunk_count : {2, 4, 8, 16}) {
        result.push_back(make(tile, chunk_count, ceil_div(col_chunk_count_, chunk_count * tile.member_count()), false));
      }
    }
    return result;
  }

  /// Each thread reads all its chunks of a row at once.
  void add_held(const WarpShape& shape, int64_t chunk_count) {
    for (const int64_t cluster_size : cluster_sizes()) {
      const int64_t member_count = ceil_div(col_chunk_count_, chunk_count * cluster_size);
      const Teams fewest = teams(shape, member_count, kUsualThreadCount);
      if (cluster_size > 1 && member_count * std::max<int64_t>(shape.row_count, 1) < kUsualThreadCount) break;
      if (fewest.thread_count() > kMaxThreadCount) continue;
      if (!reduces_columns_) add(make(fewest, chunk_count, cluster_size, true));
      if (can_stay_packed_ && !reduces_columns_ && chunk_count * chunk_size_ >= kMaxHeldCount / 2) {
        Tiling packed = make(fewest, chunk_count, cluster_size, true);
        packed.stays_packed = true;
        packed.resident_block_count = kMaxThreadCount / fewest.thread_count();
        add(packed);
      }
      if (reduces_columns_ || has_totals_) {
        for (const int64_t thread_count : {256, 512, 1024}) {
          add_persistent(make(teams(shape, member_count, thread_count), chunk_count, cluster_size, true));
        }
      }
    }
    if (chunk_count != next_power_of_two(chunk_count)) return;
    for (const int64_t thread_count : {128, 256}) {
      const Teams full = block_team(shape, thread_count);
      const int64_t split_count = ceil_div(col_chunk_count_, chunk_count * full.member_count());
      if (split_count == 1) continue;
      const Tiling tiling = make(full, chunk_count, split_count, false);
      reduces_columns_ ? add_persistent(tiling) : add(tiling);
    }
  }

  /// Each thread steps along its row, a few chunks at a time.
  void add_streamed(const WarpShape& shape) {
    const int64_t chunk_count = std::clamp<int64_t>(kMaxHeldCount / 2 / chunk_size_, 1, chunk_size_ < 4 ? 8 : 4);
    for (const int64_t thread_count : {256, 512, 1024}) {
      const Tiling whole = make(block_team(shape, thread_count), chunk_count, 1, false);
      const int64_t step_count = whole.step_count(loop_);
      const auto add_split = [&](int64_t split_count, bool is_cluster) {
        if (split_count == 0 || split_count >= step_count) return;
        Tiling tiling = make(whole.teams, chunk_count, split_count, is_cluster);
        tiling.resident_block_count = kMaxThreadCount / thread_count;
        add(tiling);
      };
      for (const int64_t cluster_size : cluster_sizes()) add_split(cluster_size, true);
      for (const int64_t resident_thread_count : {1024, 2048}) {
        add_split(device_.core_count * (resident_thread_count / thread_count) / whole.row_block_count, false);
      }
    }
  }

  /// As many blocks as run at once, so that there are few partial results.
  void add_persistent(Tiling tiling) {
    const int64_t tile_count = tiling.row_block_count;
    for (const int64_t resident_thread_count : {512, 1024}) {
      tiling.resident_block_count = std::max<int64_t>(resident_thread_count / tiling.teams.thread_count(), 1);
      tiling.row_block_count =
          std::clamp<int64_t>(device_.core_count * tiling.resident_block_count / tiling.split_count, 1, tile_count);
      if (tiling.row_block_count == tile_count) tiling.resident_block_count = 1;
      add(tiling);
    }
  }

  void add(const Tiling& tiling) {
    if (std::ranges::find(found_, tiling) == found_.end()) found_.push_back(tiling);
  }

  const fusion::Loop& loop_;
  const Tiling& chunking_;
  const Device& device_;
  int64_t row_chunk_count_;
  int64_t col_chunk_count_;
  int64_t chunk_size_;
  bool reduces_rows_;
  bool reduces_columns_;
  bool has_totals_;
  bool can_stay_packed_;
  std::vector<Tiling> found_;
};

}  // namespace

std::vector<Tiling> tilings(const fusion::Loop& loop, const Tiling& chunking, const Device& device) {
  return Enumerator(loop, chunking, device).enumerate();
}

}  // namespace opgraph::nvrtc::loops
