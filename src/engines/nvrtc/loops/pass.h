// A tiled loop as a sequence of kernels. Blocks never wait for each other across the grid: a reduction that spans them
// is saved as partial states in scratch, and the next kernel combines those in a fixed order.
#pragma once

#include <cstdint>
#include <vector>

#include "engines/nvrtc/loops/reductions.h"
#include "engines/nvrtc/loops/tiling.h"

namespace opgraph::nvrtc::loops {

/// `count` states for each result of a REDUCE; the results are the faster axis.
struct Partials {
  int reduce = 0;
  int64_t count = 0;
  int64_t byte_offset = 0;
};

/// What one kernel does, in this order.
struct Pass {
  Tiling tiling;
  std::vector<Partials> inherited = {};
  std::vector<std::vector<int>> sweeps = {};  ///< see Work::sweeps
  std::vector<int> row_stores = {};           ///< those that do not vary along the columns
  std::vector<Partials> saved = {};
  bool is_reversed = false;  ///< whether it starts with the columns that the kernel before left in the cache
};

struct Passes {
  std::vector<Pass> list;
  int64_t scratch_byte_size = 0;
};

/// Whether each sweep reads its inputs anew, so that it pays to need fewer of them.
bool rereads(const fusion::Loop& loop, const Tiling& tiling);

inline bool prefers_one_pass(const fusion::Loop& loop, const Tiling& tiling) {
  return rereads(loop, tiling) || tiling.is_cluster || tiling.stays_packed;
}

/// Whether the partial states between two sweeps are combined by a small kernel of their own. If not, each block of
/// the later sweep combines them.
inline bool has_relays(const Tiling& tiling) {
  return tiling.chunk_row_size > 1 || tiling.split_count > 4 * tiling.teams.member_count();
}

Passes make_passes(const Work& work, const Tiling& tiling, const plan::Target& target);

}  // namespace opgraph::nvrtc::loops
