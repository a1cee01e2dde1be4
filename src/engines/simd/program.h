#pragma once

#include <vector>

#include "engines/simd/pass.h"
#include "engines/simd/sequence.h"

namespace opgraph::simd {

/// A whole loop, as passes on all cores.
///
/// The loop is cut into a pass for each set of sinks that wait for the same reductions. Values go from one pass to a
/// later one through buffers, which the passes see as further arguments. Where there are enough rows to go round, a
/// thread takes a block of them through all the passes while it is in the cache. Otherwise the threads share each pass.
class Program final : public Job {
 public:
  explicit Program(const fusion::Loop& loop);

  int64_t scratch_byte_size() const override;
  void run(Arguments arguments, std::byte* scratch) const override;

 private:
  friend class Scheduler;

  struct Buffer {
    enum class Scope {
      BLOCK,  ///< in a thread's scratch
      LOOP,   ///< in the shared scratch
      TASKS,  ///< the same, with a copy for each task of the phase that fills it. The first copy gets the total.
    };

    Scope scope;
    DataType type;
    int64_t count;
    ReductionMode reduction;  ///< NOT_SET unless it accumulates
    size_t phase_idx;         ///< that writes it
    int64_t byte_off = 0;

    int64_t copy_byte_size() const;
    void reset(void* ptr) const;
  };

  struct Stage {
    Pass pass;
    /// The stage has effects outside its block, and is run only by the first block along these axes.
    fusion::AxisSet once_along = 0;
  };

  /// What is done between two barriers.
  struct Phase {
    Tiling blocks;
    std::vector<Stage> stages = {};
    Work work = {};
    int64_t table_byte_off = 0;
    int64_t frame_byte_off = 0;
  };

  void run_task(size_t phase_idx, const Task& task, Arguments arguments, std::byte* shared) const;
  void add_up_copies(size_t phase_idx, std::byte* shared) const;

  int first_buffer_ = 0;  ///< its position among the arguments
  std::vector<Buffer> buffers_;
  std::vector<Phase> phases_;
  Arena shared_arena_;
};

}  // namespace opgraph::simd
