// The interpreter of loop bodies. It runs one instruction at a time over a tile that stays in the first-level cache.
#pragma once

#include <vector>

#include "engines/simd/tiling.h"
#include "engines/simd/view.h"
#include "fusion/loop.h"

namespace opgraph::simd {

/// Where the elements of a value lie.
struct Slot {
  enum class Home {
    FRAME,     ///< a tile, `byte_off` into the frame
    CONSTANT,  ///< `bits`
    ARGUMENT,
    LOCAL,  ///< an argument that holds the box alone, so that positions count from the box's corner
    NONE,   ///< the position itself is the value
  };

  Home home = Home::FRAME;
  DataType type = DataType::FLOAT;
  int64_t element_byte_size = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  int argument = -1;
  int64_t offset = 0;
  Dims strides = {};
  int64_t byte_off = 0;
  uint64_t bits = 0;
};

/// What a slot means during one run. A frame ends with one for each slot.
struct Binding {
  std::byte* base;
  int64_t offset;  ///< at the first tile of the current rows and columns
  int64_t row_step;
  int64_t col_step;
};

/// One of `part_count` parts, of equal bytes, of each row of a slot.
struct Prefetch {
  int slot;
  int part_idx;
  int part_count;
};

struct Step {
  enum class Kind { FUNCTION, CHAIN, TRANSFER, INDEX, GATHER, RANDOM };

  Kind kind = Kind::FUNCTION;
  /// The step is repeated only when a tile moves along one of these.
  fusion::AxisSet axes = 0;
  std::vector<int> slots = {};  ///< the result, then the operands; in a chain, one for each link but a FETCH
  TileFunction function = nullptr;
  /// Of a chain, with a FETCH among them for each prefetch. Any other step has one if it could be part of a chain.
  std::vector<Link> links = {};
  std::vector<Prefetch> prefetches = {};  ///< at most two, except in a chain
};

/// One sweep over a box of a loop's indices, in which later axes are the faster ones.
struct Pass {
  /// The axes along which it moves. Of those it takes tiles along two, which are `kMaxRank` where there is none.
  fusion::AxisSet axes = 0;
  size_t row_axis = kMaxRank;
  size_t col_axis = kMaxRank;
  std::vector<size_t> outer_axes;
  Shape tile = {1, 1};

  std::vector<Slot> slots;
  std::vector<Step> steps;
  int64_t tiles_byte_size = 0;

  int64_t frame_byte_size() const { return tiles_byte_size + static_cast<int64_t>(slots.size() * sizeof(Binding)); }

  /// `frame` is scratch, aligned to a cache line.
  void run(const Box& box, void* const* arguments, std::byte* frame) const;
};

/// The pass that carries out `sinks` on boxes no larger than `block`. A sink is a STORE, or a REDUCE that has been
/// given an argument and strides, into which it then accumulates; none depends on a REDUCE.
Pass make_pass(const fusion::Loop& loop, const std::vector<int>& sinks, const Dims& block,
               const std::vector<int>& local_arguments);

/// Turns each run of steps that could be a chain into one.
void join_light_steps(Pass& pass);

std::vector<int> stores_of(const fusion::Loop& loop);

/// Shares out among the steps of some passes the prefetching of what any of them will stream through, `distance`
/// further along each axis. The passes take tiles of one shape.
void add_prefetches(const std::vector<Pass*>& passes, const Position& distance);
/// The same within one pass, a tile ahead.
void add_prefetches(Pass& pass, const Dims& block);

/// The axes along which a sink must be run.
inline fusion::AxisSet domain_of(const fusion::Instruction& sink) { return sink.axes | sink.reduced_axes; }

/// The axis along which an access is contiguous, if that is not `col_axis` though it moves along that too.
size_t crossing_axis(const fusion::Instruction& access, size_t col_axis);

/// Microseconds that one core takes over the whole loop, leaving memory aside.
double arithmetic_time(const fusion::Loop& loop);

}  // namespace opgraph::simd
