#include "engines/simd/tiling.h"

#include <algorithm>
#include <utility>

#include "core/parallel.h"
#include "engines/simd/primitives.h"

namespace opgraph::simd {
namespace {

/// In microseconds. Waking the threads costs about this much.
constexpr double kLeastTaskTime = 4;
/// More tasks than threads, so that a thread that is held up does not hold up the rest.
constexpr int64_t kTasksPerThread = 4;

}  // namespace

int64_t Tiling::count() const {
  int64_t count = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) count *= ceil_div(extents[axis], block[axis]);
  return count;
}

Box Tiling::box(int64_t index) const {
  Box box;
  for (size_t axis = extents.size(); axis-- > 0;) {
    const int64_t count = ceil_div(extents[axis], block[axis]);
    box.begin[axis] = index % count * block[axis];
    box.size[axis] = std::min(block[axis], extents[axis] - box.begin[axis]);
    index /= count;
  }
  return box;
}

int64_t even_part(int64_t size, int64_t most, int64_t multiple) {
  const int64_t part_count = ceil_div(size, std::max(most / multiple, int64_t{1}) * multiple);
  return std::min(size, round_up(ceil_div(size, part_count), multiple));
}

Dims consecutive_block(const Dims& extents, int64_t most, int64_t multiple) {
  Dims block(extents.size(), 1);
  for (size_t axis = extents.size(); axis-- > 0;) {
    block[axis] = even_part(extents[axis], most / volume(block), axis + 1 == extents.size() ? multiple : 1);
    if (block[axis] < extents[axis]) break;
  }
  return block;
}

Dims offset_table(const Dims& extents, const Dims& strides) {
  Dims offsets = {0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Dims finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extents[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

int64_t task_count_for(int64_t item_count, double time) {
  const int64_t threads = thread_count();
  if (threads == 1) return 1;
  const auto worthwhile = static_cast<int64_t>(std::clamp<double>(time / kLeastTaskTime, 1, threads * kTasksPerThread));
  return std::min(item_count, worthwhile < threads ? worthwhile : worthwhile / threads * threads);
}

int64_t Arena::add(int64_t byte_size) {
  return std::exchange(byte_size_, byte_size_ + round_up(byte_size, kCacheLineByteSize));
}

// A thread's share of the scratch ends with a line that says which task would follow on from its last.
int64_t Work::scratch_byte_size() const {
  return (thread_arena.byte_size() + kCacheLineByteSize) * std::min<int64_t>(task_count, thread_count());
}

void Work::run(std::byte* scratch, const std::function<void(const Task&)>& body) const {
  const int64_t share_byte_size = thread_arena.byte_size() + kCacheLineByteSize;
  const bool is_share_per_task = task_count <= thread_count();
  const auto successor = [&](int64_t thread_idx) -> int64_t& {
    return *at<int64_t>(scratch, thread_idx * share_byte_size + thread_arena.byte_size());
  };
  for (int i = 0; !is_share_per_task && i < thread_count(); ++i) successor(i) = -1;
  const auto run_task = [&](int64_t task_idx, int thread_idx) {
    body({task_idx, task_idx * item_count / task_count, (task_idx + 1) * item_count / task_count,
          scratch + (is_share_per_task ? task_idx : thread_idx) * share_byte_size,
          !is_share_per_task && std::exchange(successor(thread_idx), task_idx + 1) == task_idx});
  };
  parallel_for(task_count, std::cref(run_task));
}

}  // namespace opgraph::simd
