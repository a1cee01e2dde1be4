#include "engines/nvrtc/loops/refitting.h"

#include <algorithm>
#include <optional>

#include "core/hash.h"
#include "core/text.h"
#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/chunkings.h"

namespace opgraph::nvrtc::loops {
namespace {

/// How a kernel goes through its loop. These follow a tiling's own knobs.
struct Manner {
  int64_t structure = 0;  ///< a hash of the loop's axes and of how each access moves
  bool has_steps = false;
  bool loops_over_rows = false;

  bool operator==(const Manner&) const = default;
};

Manner manner_of(const fusion::Loop& loop, const Tiling& tiling) {
  Dims structure = {std::ssize(loop.extents), loop.row_axes};
  for (const fusion::Instruction& instruction : loop.body) {
    structure.insert(structure.end(), {instruction.axes, instruction.reduced_axes});
    if (instruction.opcode != fusion::Opcode::LOAD && instruction.opcode != fusion::Opcode::STORE) continue;
    const Runs runs = runs_of(loop, tiling, instruction);
    structure.insert(structure.end(), {static_cast<int64_t>(runs.row), static_cast<int64_t>(runs.col)});
  }
  return {static_cast<int64_t>(hash_bytes(concat(structure))), tiling.step_count(loop) > 1,
          tiling.row_block_count < tiling.row_tile_count(loop)};
}

/// Chunks that are narrower than the loop allows are right too, and so are edges that it could do without.
bool can_take_chunks(const fusion::Loop& loop, const Tiling& tiling, const std::vector<Tiling>& chunkings) {
  const auto is_alike = [&](const Tiling& chunking) {
    return chunking.col_axes == tiling.col_axes && chunking.staging == tiling.staging;
  };
  if (std::ranges::none_of(chunkings, is_alike) || tiling.aligned_access >= std::ssize(loop.body)) return false;
  const int64_t col_count = tiling.col_count(loop);
  if (tiling.staging == Staging::WHOLE_ROWS) return col_count == tiling.chunk_count;
  if (tiling.has_edges()) {
    return col_count >= 2 * tiling.chunk_col_size && !loop.body[tiling.aligned_access].strides.empty();
  }
  return tiling.row_count(loop) % tiling.chunk_row_size == 0 && col_count % tiling.chunk_col_size == 0;
}

std::optional<Tiling> refit_tiling(const fusion::Loop& loop, Tiling tiling, const Manner& manner) {
  // Whether a row's reductions span blocks is part of the source. Otherwise the number of blocks is not.
  const bool reduces_rows = reduces_over(loop, tiling.col_axes);
  if (!manner.has_steps && !tiling.is_cluster && (!reduces_rows || tiling.split_count > 1)) {
    tiling.split_count = 1;
    tiling.split_count = std::max<int64_t>(tiling.step_count(loop), reduces_rows ? 2 : 1);
  }
  if (!manner.loops_over_rows) tiling.row_block_count = tiling.row_tile_count(loop);
  return manner_of(loop, tiling) == manner ? std::optional(tiling) : std::nullopt;
}

}  // namespace

plan::Knobs dynamic_knobs(const fusion::Loop& loop, const Tiling& tiling) {
  const Manner manner = manner_of(loop, tiling);
  plan::Knobs knobs = tiling.to_knobs();
  knobs.insert(knobs.end(), {manner.structure, manner.has_steps ? 1 : 0, manner.loops_over_rows ? 1 : 0});
  return knobs;
}

std::vector<Tiling> refitted(const fusion::Loop& loop, std::span<const plan::Knobs> earlier) {
  const std::vector<Tiling> possible = chunkings(loop);
  std::vector<Tiling> tilings;
  for (const plan::Knobs& knobs : earlier) {
    const Tiling tiling = Tiling::from_knobs(knobs);
    if (!can_take_chunks(loop, tiling, possible)) continue;
    const auto tail = std::span(knobs).last<3>();
    if (const auto fitted = refit_tiling(loop, tiling, {tail[0], tail[1] != 0, tail[2] != 0}))
      tilings.push_back(*fitted);
  }
  return tilings;
}

}  // namespace opgraph::nvrtc::loops
