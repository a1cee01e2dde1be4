// How a contraction is cut up to suit the caches and the threads.
#pragma once

#include "engines/simd/contraction.h"

namespace opgraph::simd {

/// The result is cut into tiles, and each tile is a sum over blocks of the depth.
struct Blocking {
  enum class Method {
    PACKED,
    STREAMED,  ///< B has adjacent columns, and is read where it lies
    DOTS,      ///< B has a contiguous depth, and is read where it lies
  };

  Method method;
  Tiling depth;  ///< of the runs, and of the elements in a run
  Tiling cols;   ///< of the batches and columns
  Tiling rows;
  Dims block;  ///< of a tile
  bool is_worth_threads;

  int64_t tile_count() const { return cols.count() * rows.count(); }
};

/// The last axis of the contraction's depth is the run.
Blocking choose_blocking(const Contraction& contraction);

}  // namespace opgraph::simd
