// Cuts a loop into the phases and passes of a Program.
#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <tuple>

#include "core/parallel.h"
#include "engines/simd/program.h"
#include "engines/simd/widening.h"

namespace opgraph::simd {
namespace {

using fusion::AxisSet;
using fusion::has_axis;
using fusion::Instruction;
using fusion::Opcode;

/// Elements in a block of rows, which should stay in the cache from pass to pass.
constexpr int64_t kRowBlockSize = 16 * 1024;
/// Up to this size, the whole of the next block is prefetched during this one.
constexpr int64_t kMostPrefetchedSize = 16 * 1024;
/// A block is made larger than that until this many of its elements are adjacent in memory.
constexpr int64_t kLeastRunSize = 1024;
constexpr int64_t kLeastCrossingSize = 32;
/// Within a larger block, a value is computed again rather than kept.
constexpr int64_t kMostKeptSize = 256 * 1024;
/// Blocks for each task, so that the tasks come out nearly equal.
constexpr int64_t kBlocksPerTask = 8;

}  // namespace

class Scheduler {
 public:
  Scheduler(const fusion::Loop& loop, Program& program)
      : loop_(widen_short_rows(fusion::merge_axes(loop))), program_(program) {
    for (const Instruction& instruction : loop_.body) {
      program_.first_buffer_ = std::max(program_.first_buffer_, instruction.argument + 1);
    }
  }

  void schedule() {
    time_ = arithmetic_time(loop_) + fusion::traffic(loop_) / kBytesPerTime;
    const Tiling rows = blocks_of(loop_.all_axes(), loop_.row_axes, kRowBlockSize);
    const int64_t threads = std::min<int64_t>(thread_count(), task_count_for(INT64_MAX, time_));
    has_row_phase_ = loop_.row_axes != 0 && rows.count() * 10 >= round_up(rows.count(), threads) * 7;
    find_levels();
    const std::vector<Group> groups = make_groups(has_row_phase_ && volume(rows.block) <= kMostKeptSize);

    if (has_row_phase_) add_phase(rows, time_);
    for (const auto& [key, members] : groups) {
      if (!is_in_row_phase(key)) {
        const int64_t size = loop_.size(key.domain);
        const double time = time_ * static_cast<double>(size) / static_cast<double>(volume(loop_.extents));
        const int64_t task_count = task_count_for(size, time);
        add_phase(blocks_of(key.domain, 0, task_count == 1 ? size : size / task_count / kBlocksPerTask), time);
      }
      add_stage(key, members);
    }
    for (Program::Phase& phase : program_.phases_) prefetch_in(phase);
    lay_out_scratch();
  }

 private:
  using Buffer = Program::Buffer;

  /// Sinks with equal keys share a pass, and passes run in the order of their keys.
  struct Key {
    bool is_late;  ///< whether it follows a reduction that is not over rows
    int level;     ///< the most reductions on a path to it
    int rank;
    AxisSet domain;
    AxisSet once_along;

    auto operator<=>(const Key&) const = default;
  };
  using Group = std::pair<Key, std::vector<int>>;

  bool is_in_row_phase(const Key& key) const { return has_row_phase_ && !key.is_late; }
  bool is_row_reduction(const Instruction& value) const { return value.reduced_axes == loop_.row_axes; }

  /// Blocks of about `size` elements within `domain`, that are not cut along `whole_axes`.
  Tiling blocks_of(AxisSet domain, AxisSet whole_axes, int64_t size) const {
    const size_t rank = loop_.extents.size();
    Tiling tiling = {Dims(rank), Dims(rank, 1)};
    for (size_t axis = 0; axis < rank; ++axis) {
      tiling.extents[axis] = has_axis(domain, axis) ? loop_.extents[axis] : 1;
      if (has_axis(whole_axes, axis)) tiling.block[axis] = tiling.extents[axis];
    }
    for (const Instruction& instruction : loop_.body) {
      const size_t axis = crossing_axis(instruction, rank - 1);
      if (axis < rank)
        tiling.block[axis] = std::max(tiling.block[axis], std::min(tiling.extents[axis], kLeastCrossingSize));
    }
    int64_t run_size = 1;
    for (size_t axis = rank; axis-- > 0;) {
      const int64_t least = tiling.block[axis];
      const int64_t most = std::max({least, size / (volume(tiling.block) / least), ceil_div(kLeastRunSize, run_size)});
      if (!has_axis(whole_axes, axis)) {
        tiling.block[axis] = even_part(tiling.extents[axis], most, axis == rank - 1 || least > 1 ? 16 : 1);
      }
      run_size *= tiling.block[axis];
    }
    return tiling;
  }

  /// The level of a REDUCE is that of the pass that accumulates it.
  void find_levels() {
    for (const Instruction& instruction : loop_.body) {
      int level = 0;
      bool is_late = false;
      for (const int operand : instruction.operands) {
        const bool is_reduced = loop_.body[operand].opcode == Opcode::REDUCE;
        level = std::max(level, levels_[operand] + (is_reduced ? 1 : 0));
        is_late = is_late || is_late_[operand] || (is_reduced && !is_row_reduction(loop_.body[operand]));
      }
      levels_.push_back(level);
      is_late_.push_back(is_late);
    }
  }

  Key key_of(int id, int level) const {
    const Instruction& sink = loop_.body[id];
    const AxisSet domain = domain_of(sink);
    const bool leaves_block =
        sink.opcode == Opcode::STORE || (sink.opcode == Opcode::REDUCE && !is_row_reduction(sink));
    return {is_late_[id], level, std::popcount(domain), domain,
            leaves_block ? loop_.all_axes() & ~loop_.row_axes & ~domain : 0};
  }

  /// Whether to compute a value again costs no more than to write it and read it back.
  bool is_cheap(const Instruction& value) const {
    const auto is_at_hand = [](const Instruction& source) {
      return source.operands.empty() && (source.opcode != Opcode::LOAD || source.type == source.element_type);
    };
    return is_at_hand(value) || (is_light(value.pointwise) && std::ranges::all_of(value.operands, [&](int id) {
                                   return is_at_hand(loop_.body[id]) || loop_.body[id].axes != value.axes;
                                 }));
  }

  /// Besides stores and reductions, the sinks are the values worth keeping for later passes: a row's statistics, and if
  /// `should_keep_rows` what more than one level needs.
  std::vector<Group> make_groups(bool should_keep_rows) const {
    std::map<Key, std::vector<int>> groups;
    std::vector<std::set<int>> needed_at(loop_.body.size());
    std::vector<bool> has_wider_user(loop_.body.size());
    for (int id = static_cast<int>(loop_.body.size()) - 1; id >= 0; --id) {
      const Instruction& value = loop_.body[id];

      const bool is_statistic =
          levels_[id] > 0 && (value.axes & loop_.row_axes) == 0 && has_wider_user[id] && !is_late_[id];
      const bool is_shared =
          should_keep_rows && needed_at[id].size() > 1 && value.axes == loop_.all_axes() && !is_cheap(value);
      const bool is_sink = value.opcode == Opcode::STORE || value.opcode == Opcode::REDUCE || is_statistic;
      if (is_sink || is_shared) {
        needed_at[id] = {is_sink ? levels_[id] : *needed_at[id].begin()};
        groups[key_of(id, *needed_at[id].begin())].push_back(id);
      }
      for (const int operand : value.operands) {
        needed_at[operand].insert(needed_at[id].begin(), needed_at[id].end());
        if (domain_of(value) != loop_.body[operand].axes) has_wider_user[operand] = true;
      }
    }
    return {groups.begin(), groups.end()};
  }

  void add_phase(const Tiling& blocks, double time) {
    program_.phases_.push_back({.blocks = blocks, .work = {blocks.count(), task_count_for(blocks.count(), time)}});
  }

  /// A LOAD of a new buffer for `value`.
  Instruction add_buffer(const Instruction& value, bool is_in_row_phase) {
    const bool is_reduced = value.opcode == Opcode::REDUCE;
    const bool is_local = is_in_row_phase && (!is_reduced || is_row_reduction(value));
    Dims dims = is_local ? program_.phases_.back().blocks.block : loop_.extents;
    for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = has_axis(value.axes, axis) ? dims[axis] : 1;
    Dims strides = row_major_strides(dims);
    for (size_t axis = 0; axis < dims.size(); ++axis) strides[axis] = dims[axis] > 1 ? strides[axis] : 0;

    const int argument = program_.first_buffer_ + static_cast<int>(program_.buffers_.size());
    if (is_local) local_arguments_.push_back(argument);
    const Buffer::Scope scope = is_local     ? Buffer::Scope::BLOCK
                                : is_reduced ? Buffer::Scope::TASKS
                                             : Buffer::Scope::LOOP;
    program_.buffers_.push_back({scope, value.type, volume(dims), value.reduction, program_.phases_.size() - 1});
    return {.opcode = Opcode::LOAD,
            .type = value.type,
            .element_type = value.type,
            .axes = value.axes,
            .argument = argument,
            .strides = std::move(strides)};
  }

  /// Afterwards, what the stage leaves in memory is a LOAD in the loop.
  void add_stage(const Key& key, const std::vector<int>& members) {
    fusion::Loop stage = loop_;
    std::vector<int> sinks;
    std::set<int> stored;
    for (const int id : members) {  // descending, so that a value comes after its stores
      const Instruction& value = loop_.body[id];
      if (value.opcode == Opcode::STORE) {
        sinks.push_back(id);
        if (reload(value)) stored.insert(value.operands[0]);
      } else if (!stored.contains(id)) {
        sinks.push_back(keep(id, stage, is_in_row_phase(key)));
      }
    }
    Program::Phase& phase = program_.phases_.back();
    phase.stages.push_back({make_pass(stage, sinks, phase.blocks.block, local_arguments_), key.once_along});
  }

  /// Has later passes read a value back from where it is stored, if that loses nothing.
  bool reload(const Instruction& store) {
    Instruction& value = loop_.body[store.operands[0]];
    if (value.type != store.element_type || value.axes != loop_.all_axes() || store.strides.back() != 1) return false;
    value = store;
    value.opcode = Opcode::LOAD;
    value.operands.clear();
    return true;
  }

  /// Gives a value a buffer, and returns the sink of `stage` that fills it.
  int keep(int id, fusion::Loop& stage, bool is_in_row_phase) {
    Instruction access = add_buffer(loop_.body[id], is_in_row_phase);
    loop_.body[id] = access;
    if (Instruction& value = stage.body[id]; value.opcode == Opcode::REDUCE) {
      std::tie(value.element_type, value.argument, value.strides) =
          std::tie(access.type, access.argument, access.strides);
      return id;
    }
    access.opcode = Opcode::STORE;
    access.operands = {id};
    stage.body.push_back(std::move(access));
    return static_cast<int>(stage.body.size()) - 1;
  }

  void prefetch_in(Program::Phase& phase) const {
    const Dims& block = phase.blocks.block;
    if (phase.stages.size() == 1 || volume(block) > kMostPrefetchedSize) {
      for (Program::Stage& stage : phase.stages) add_prefetches(stage.pass, block);
      return;
    }
    std::vector<Pass*> passes;
    for (Program::Stage& stage : phase.stages) {
      if (stage.pass.axes == loop_.all_axes()) passes.push_back(&stage.pass);
    }
    add_prefetches(passes, phase.blocks.box(1).begin);
  }

  void lay_out_scratch() {
    for (Buffer& buffer : program_.buffers_) {
      Work& work = program_.phases_[buffer.phase_idx].work;
      Arena& arena = buffer.scope == Buffer::Scope::BLOCK ? work.thread_arena : program_.shared_arena_;
      buffer.byte_off =
          arena.add(buffer.copy_byte_size() * (buffer.scope == Buffer::Scope::TASKS ? work.task_count : 1));
    }
    for (Program::Phase& phase : program_.phases_) {
      int64_t frame_byte_size = 0;
      for (const Program::Stage& stage : phase.stages)
        frame_byte_size = std::max(frame_byte_size, stage.pass.frame_byte_size());
      phase.table_byte_off = phase.work.thread_arena.add_table(program_.first_buffer_ + program_.buffers_.size());
      phase.frame_byte_off = phase.work.thread_arena.add(frame_byte_size);
    }
  }

  fusion::Loop loop_;
  Program& program_;
  double time_ = 0;  ///< of one core
  bool has_row_phase_ = false;
  std::vector<int> levels_;
  std::vector<bool> is_late_;
  std::vector<int> local_arguments_;
};

Program::Program(const fusion::Loop& loop) { Scheduler(loop, *this).schedule(); }

}  // namespace opgraph::simd
