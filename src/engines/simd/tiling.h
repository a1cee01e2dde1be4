// Cutting an index space into boxes, and sharing them out among threads.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "core/layout.h"

namespace opgraph::simd {

inline constexpr size_t kMaxRank = 32;
using Position = std::array<int64_t, kMaxRank>;

inline int64_t dot(const Position& position, const Dims& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

struct Box {
  Position begin = {};
  Position size = {};
};

/// Boxes of size `block`, or less at the far edges, that cover `extents` in row-major order.
struct Tiling {
  Dims extents;
  Dims block;

  int64_t count() const;
  Box box(int64_t index) const;
};

/// The least multiple of `multiple` that cuts `size` into as few parts as `most` does; `size` if that is one part.
int64_t even_part(int64_t size, int64_t most, int64_t multiple = 1);

/// A block of at most `most` indices that are consecutive in row-major order. A cut of the last axis is at a
/// `multiple`.
Dims consecutive_block(const Dims& extents, int64_t most, int64_t multiple);

/// `dot(position, strides)` for each position within `extents`, in row-major order.
Dims offset_table(const Dims& extents, const Dims& strides);

/// What one core does in a microsecond, roughly: enough to tell whether work is worth sharing out.
inline constexpr double kProductsPerTime = 4e4;
inline constexpr double kBytesPerTime = 3e4;

/// How many tasks to make of `item_count` equal items that would take one core `time` microseconds in all.
int64_t task_count_for(int64_t item_count, double time);

/// Consecutive items that one thread works through.
struct Task {
  int64_t index;
  int64_t begin;
  int64_t end;
  std::byte* scratch;     ///< of its thread
  bool follows_previous;  ///< whether the scratch is as task `index - 1` left it
};

/// A kernel's scratch, or a part of it, laid out ahead of the launch.
class Arena {
 public:
  /// The offset of that many more bytes, which start a cache line.
  int64_t add(int64_t byte_size);
  int64_t add_floats(int64_t count) { return add(count * int64_t{sizeof(float)}); }
  int64_t add_table(size_t address_count) { return add(static_cast<int64_t>(address_count * sizeof(void*))); }
  int64_t byte_size() const { return byte_size_; }

 private:
  int64_t byte_size_ = 0;
};

template <class T>
T* at(std::byte* scratch, int64_t byte_off) {
  return reinterpret_cast<T*>(scratch + byte_off);
}

/// Items dealt out evenly to tasks. With one task, no other thread is woken.
struct Work {
  int64_t item_count = 1;
  int64_t task_count = 1;
  Arena thread_arena = {};

  int64_t scratch_byte_size() const;
  void run(std::byte* scratch, const std::function<void(const Task&)>& body) const;
};

}  // namespace opgraph::simd
