// How a kernel of attention cuts up its work, and how long it then takes.
//
// A block keeps some rows in shared memory (queries, or keys for DK and DV) and streams the others past them.
#pragma once

#include <cstdint>
#include <string_view>

#include "engines/nvrtc/attention/problem.h"

namespace opgraph::nvrtc::attention {

/// The free choices. They are an offer's knobs.
struct TileShape {
  int64_t band_count = 1;  ///< a warp keeps 16 rows for each
  int64_t row_warp_count = 1;
  int64_t streamed_per_warp = 16;
  int64_t stage_count = 2;
  int64_t key_warp_count = 1;  ///< warps that keep the same rows
  int64_t split_count = 1;     ///< blocks that do
  bool uses_groups = false;    ///< whether four warps multiply together, by Hopper's instructions

  int64_t kept_count() const { return 16 * band_count * row_warp_count; }
  int64_t streamed_count() const { return streamed_per_warp * key_warp_count; }
  int64_t warp_count() const { return row_warp_count * key_warp_count; }

  /// The columns of a tile in shared memory for a head size.
  int64_t padded_width(int64_t col_size) const { return round_up(col_size, uses_groups ? 64 : 16); }
  /// The file of kernels/ with the tiling's `Products`.
  std::string_view header() const { return uses_groups ? "attention_group_products.cuh" : "attention_products.cuh"; }

  plan::Knobs knobs() const;
  static TileShape from(const plan::Knobs& knobs);
};

/// A head's columns, cut into chunks whose sums fit in registers.
struct Chunks {
  int64_t count = 1;
  int64_t width = 0;

  Chunks(const Problem& problem, const TileShape& shape, int64_t col_size);
  int64_t total_width() const { return count * width; }
};

/// One kernel's tiling: the `Tiling` of kernels/attention_*.cuh.
struct Tiling {
  TileShape shape;
  Chunks chunks;
  int64_t qk_width = 0;    ///< of a tile's rows in shared memory
  int64_t v_width = 0;     ///< likewise
  int64_t head_count = 1;  ///< query heads in one tile
  int64_t tile_count = 0;  ///< of kept rows, in a head or a group of heads
  int64_t block_count = 0;
  int64_t tile_byte_size = 0;  ///< of all the tiles in shared memory
  int64_t register_count = 0;  ///< of a thread, for its fragments alone

  bool fits(const Problem& problem) const;
  Grid grid(const Problem& problem) const;
  void write(Source& source, const Problem& problem, std::string_view name) const;
};

/// Bytes of one row of a tile.
int64_t row_byte_size(const Problem& problem, const TileShape& shape, int64_t width);
/// The registers of a thread for a warp's fragment of `col_size` columns. Weights are also converted for a product.
int64_t sum_register_count(const Problem& problem, const TileShape& shape, int64_t col_size);
int64_t weight_register_count(const Problem& problem, const TileShape& shape);

/// Microseconds for a kernel whose blocks each see `streamed_size` rows on average, and for every pair of a kept and a
/// streamed row do `term_count` multiply-adds.
double kernel_time(const Problem& problem, const Tiling& tiling, double streamed_size, int64_t term_count);

}  // namespace opgraph::nvrtc::attention
