// What matmuls and convolutions share: their operands, and the loop that finishes each tile of their sums.
#pragma once

#include <array>
#include <vector>

#include "engines/simd/forecast.h"
#include "engines/simd/pass.h"
#include "engines/simd/sequence.h"

namespace opgraph::simd {

/// In an epilogue, the argument from which the sums are loaded.
inline constexpr int kSumsArgument = 1 << 30;

struct Anchor {
  const ir::Node* node;
  DataType type;  ///< of the arithmetic
  /// A cast that changes no value is left out, since operands are converted as they are packed.
  std::array<const ir::Value*, 2> operands;
  /// From the sums to the piece's outputs, over the dims of the anchor's result.
  fusion::Loop epilogue;
};

/// Declines a piece with several anchors, with any other prologue, or with a reduction.
Anchor dissect(const ir::Graph& piece, const ir::Node& node);

/// Some of the indices along an axis of a loop: `size` of them, `step` apart.
struct SubAxis {
  size_t axis;
  int64_t size;
  int64_t step = 1;
  int64_t begin = 0;
};

/// The loop over those sub-axes. The indices of several on one axis add up.
fusion::Loop restated(const fusion::Loop& loop, const std::vector<SubAxis>& sub_axes);

/// Runs an epilogue on a tile of sums that is still in the cache.
class Epilogue {
 public:
  /// Who prefetches its operands and outputs.
  enum class Fetching { OWN, FORECAST };

  Epilogue() = default;
  /// A tile is no larger than `block`. Its sums are row-major, with its last axis padded to `col_capacity`.
  Epilogue(fusion::Loop loop, DataType type, const Dims& block, int64_t col_capacity, Arena& thread_arena,
           Fetching fetching);

  const Dims& sums_strides() const { return sums_strides_; }
  void* sums(const Task& task) const { return task.scratch + sums_byte_off_; }
  void forecast(const Box& tile, Arguments arguments, Forecaster& forecaster) const;
  void run(const Box& tile, Arguments arguments, const Task& task) const;

 private:
  /// An argument in which a tile's rows, along all axes but the last, are evenly spaced.
  struct Stream : Array {
    int64_t row_stride;
  };

  Pass pass_;
  std::vector<Stream> streams_;
  Dims sums_strides_;
  int argument_count_ = 0;
  int64_t sums_byte_off_ = 0;
  int64_t table_byte_off_ = 0;
  int64_t frame_byte_off_ = 0;
};

}  // namespace opgraph::simd
