#include "engines/simd/program.h"

#include <algorithm>
#include <limits>

namespace opgraph::simd {

int64_t Program::Buffer::copy_byte_size() const { return round_up(byte_size(type, count), kCacheLineByteSize); }

void Program::Buffer::reset(void* ptr) const {
  with_arithmetic_type(type, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    T identity = reduction == ReductionMode::MUL ? 1 : 0;
    if (reduction == ReductionMode::MIN) identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (reduction == ReductionMode::MAX) identity = Limits::has_infinity ? -Limits::infinity() : Limits::min();
    std::fill_n(static_cast<T*>(ptr), count, identity);
  });
}

int64_t Program::scratch_byte_size() const {
  int64_t most = 0;
  for (const Phase& phase : phases_) most = std::max(most, phase.work.scratch_byte_size());
  return shared_arena_.byte_size() + most;
}

void Program::run(Arguments arguments, std::byte* scratch) const {
  for (size_t phase_idx = 0; phase_idx < phases_.size(); ++phase_idx) {
    const auto body = [&](const Task& task) { run_task(phase_idx, task, arguments, scratch); };
    phases_[phase_idx].work.run(scratch + shared_arena_.byte_size(), std::cref(body));
    add_up_copies(phase_idx, scratch);
  }
}

void Program::run_task(size_t phase_idx, const Task& task, Arguments arguments, std::byte* shared) const {
  const Phase& phase = phases_[phase_idx];
  void** table = at<void*>(task.scratch, phase.table_byte_off);
  void** buffer_ptrs = std::copy_n(arguments.begin(), first_buffer_, table);
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    const bool is_own_copy = buffer.scope == Buffer::Scope::TASKS && buffer.phase_idx == phase_idx;
    buffer_ptrs[i] = (buffer.scope == Buffer::Scope::BLOCK ? task.scratch : shared) + buffer.byte_off +
                     (is_own_copy ? task.index * buffer.copy_byte_size() : 0);
    if (is_own_copy) buffer.reset(buffer_ptrs[i]);
  }

  for (int64_t block_idx = task.begin; block_idx < task.end; ++block_idx) {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = buffers_[i];
      const bool accumulates = buffer.reduction != ReductionMode::NOT_SET && buffer.phase_idx == phase_idx;
      if (accumulates && buffer.scope == Buffer::Scope::BLOCK) buffer.reset(buffer_ptrs[i]);
    }
    const Box box = phase.blocks.box(block_idx);
    fusion::AxisSet later_along = 0;
    for (size_t axis = 0; axis < phase.blocks.extents.size(); ++axis)
      later_along |= box.begin[axis] > 0 ? 1U << axis : 0;
    for (const Stage& stage : phase.stages) {
      if ((stage.once_along & later_along) == 0) stage.pass.run(box, table, task.scratch + phase.frame_byte_off);
    }
  }
}

void Program::add_up_copies(size_t phase_idx, std::byte* shared) const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.scope != Buffer::Scope::TASKS || buffer.phase_idx != phase_idx) continue;
    std::byte* total_ptr = shared + buffer.byte_off;
    const int64_t copy_stride = buffer.copy_byte_size() / byte_size(buffer.type);
    const Tile tiles[] = {{total_ptr, 0, 1}, {total_ptr + buffer.copy_byte_size(), copy_stride, 1}};
    primitives().reduction(buffer.type, buffer.reduction)(tiles, {phases_[phase_idx].work.task_count - 1, buffer.count},
                                                          nullptr);
  }
}

}  // namespace opgraph::simd
