#include "engines/nvrtc/loops/estimate.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engines/nvrtc/emitter.h"
#include "engines/nvrtc/loops/chunkings.h"
#include "engines/nvrtc/loops/pass.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::Instruction;
using enum fusion::Opcode;

constexpr int64_t kRegistersPerCore = 65536;
constexpr int64_t kThreadsPerCore = 2048;
constexpr int64_t kBlocksPerCore = 32;
constexpr int64_t kLanesPerCore = 128;
constexpr int64_t kMaxUnrolledCount = 3000;  // instructions; more take too long to compile
constexpr int64_t kBaseRegisters = 24;
constexpr int64_t kReservedSharedByteSize = 1024;

// The other constants were fitted together, so none is a measurement by itself.

// Times, in microseconds.
constexpr double kMemoryLatency = 0.85;
constexpr double kOperandLatency = 0.21;  // of light loads that wait until they are used
constexpr double kShuffleLatency = 0.014;
constexpr double kBarrierLatency = 0.026;
constexpr double kClusterLatency = 0.67;
constexpr double kLaterPassTime = 1.1;
constexpr double kBlockStartTime = 0.0007;

// What a byte costs, against one that is streamed at full speed.
constexpr double kReadOnlyCost = 0.94;  // with no writes to turn the bus around
constexpr double kCachedReadCost = 0.65;
constexpr double kPartialCost = 1.6;    // of partial states
constexpr double kSplitLoadCost = 1.7;  // in runs shorter than a sector
constexpr double kSplitStoreCost = 1.5;

// Surcharges on the time for memory.
constexpr double kHalfLineCost = 0.054;
constexpr double kSectorCost = 0.45;
constexpr double kWaveCost = 0.068;      // on the first and last wave
constexpr double kLockstepCost = 0.012;  // of having few blocks on a multiprocessor to take turns
constexpr double kSpillCost = 0.64;
constexpr double kChunkCost = 0.0057;  // for each chunk past two, as are the next two
constexpr double kGuardedChunkCost = 0.0036;
constexpr double kPassingOperandCost = 0.036;
constexpr double kUnevenBlockCost = 0.018;  // if the warps do not divide among the schedulers
constexpr double kPrefetchCost = 1.9;

// Instructions of a thread.
constexpr double kAccessInstructions = 5;
constexpr double kEdgeInstructions = 2.6;
constexpr double kRowInstructions = 3.6;
constexpr double kExchangeInstructions = 2.9;

// How much of the hardware is of use.
constexpr double kCoreBytesPerTime = 110000;
constexpr double kIssueSlowdown = 1.1;
constexpr double kCacheShare = 0.64;
constexpr double kClusterCoreShare = 0.63;  // large clusters leave multiprocessors empty
constexpr double kExposedShare = 0.2;       // of one wave's computing, which no other wave hides
constexpr double kOperandRegisters = 0.36;  // for each word of a light load

double real(int64_t count) { return static_cast<double>(count); }

double formula_instruction_count(PointwiseMode mode) {
  using enum PointwiseMode;
  const auto is_one_of = [&](std::initializer_list<PointwiseMode> modes) {
    return std::ranges::count(modes, mode) > 0;
  };
  if (is_one_of({ADD, SUB, MUL, MAX, MIN, ABS, NEG, ADD_SQUARE})) return 0.8;
  if (is_one_of({DIV, RECIPROCAL, EXP, RSQRT, SIGMOID_FWD, SWISH_FWD})) return 6;
  if (is_one_of(
          {SQRT, SIGMOID_BWD, SWISH_BWD, SOFTPLUS_BWD, ELU_BWD, GELU_FWD, GELU_APPROX_TANH_FWD, GELU_APPROX_TANH_BWD}))
    return 12;
  if (is_one_of({LOG, ERF, TANH_FWD, TANH_BWD, ELU_FWD, GELU_BWD})) return 20;
  return is_one_of({POW, MOD, SIN, COS, TAN, SOFTPLUS_FWD}) ? 45 : 2;
}

/// Machine instructions for one element.
double instruction_count(const Work& work, const Tiling& chunking, int idx) {
  const Instruction& instruction = work[idx];
  const double width = bit_size(instruction.type) == 64 ? 4 : 1;
  if (work.is(idx, REDUCE)) return work.methods[idx] == Method::PLAIN ? width : 4 + 6 / real(chunking.chunk_col_size);
  if ((instruction.axes & chunking.col_axes) == 0) return 0;
  if (work.is(idx, APPLY)) return width * formula_instruction_count(instruction.pointwise);
  if (!work.is(idx, LOAD) && !work.is(idx, STORE)) return work.is(idx, RANDOM) ? 50 : 2;

  const Runs runs = runs_of(work.loop, chunking, instruction);
  const int64_t served_count = (runs.row == Run::SCATTERED ? 1 : chunking.chunk_row_size) *
                               (runs.col == Run::SCATTERED ? 1 : chunking.chunk_col_size);
  const double digit_count = real(std::ssize(digits(work.loop, chunking.col_axes, instruction.strides)));
  return 1 + kAccessInstructions * (2 * digit_count - 1) / real(served_count);
}

/// For a warp whose accesses cover runs of that many bytes. A cache line is four sectors of 32.
double byte_cost(double run_byte_size, bool is_store) {
  if (run_byte_size < 32) return (is_store ? kSplitStoreCost : kSplitLoadCost) * std::sqrt(32 / run_byte_size);
  return 1 + (run_byte_size < 64 ? kSectorCost : 0) + (run_byte_size < 128 ? kHalfLineCost : 0);
}

/// Limits overlap well unless they are close to each other.
double smooth_maximum(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

Estimator::Estimator(const fusion::Loop& loop, const Tiling& chunking, const Device& device)
    : loop_(loop),
      device_(device),
      light_byte_count_(fusion::traffic(loop)),
      has_totals_(chunking.row_axes(loop) != 0 && reduces_over(loop, loop.all_axes())),
      plain_(effort(chunking, false)),
      one_pass_(effort(chunking, true)) {
  const auto fastest = [&](fusion::AxisSet axes, const Dims& strides) {
    return axes == 0 ? Digit{1, 1, 0} : digits(loop, axes, strides).front();
  };
  for (const Instruction& step : loop.body) {
    if (step.opcode == REDUCE && step.reduced_axes == chunking.row_axes(loop))
      column_state_size_ += bit_size(step.type) / 32.0;
    if ((step.opcode != LOAD && step.opcode != STORE) || (step.axes & chunking.col_axes) == 0) continue;
    const double size = bit_size(step.element_type) / 8.0;
    const Runs runs = runs_of(loop, chunking, step);
    const double word_count = runs.row == Run::VECTOR || runs.col == Run::VECTOR ? size / 4 : std::max(size / 4, 1.0);
    if (!is_heavy(loop, step)) {
      operand_word_count_ += word_count;
      has_passing_operands_ = has_passing_operands_ || is_passing_operand(loop, chunking, step);
      continue;
    }
    streams_.push_back({size * real(loop.size(step.axes)), size, step.opcode == STORE, is_staged(loop, chunking, step),
                        runs.row == Run::SCATTERED, fastest(chunking.row_axes(loop), step.strides),
                        fastest(chunking.col_axes, step.strides)});
    light_byte_count_ -= streams_.back().byte_count;
    if (streams_.back().is_staged)
      staged_byte_size_ += chunking.staging == Staging::TRANSPOSED ? 2 * 4 * word_count : size;
    load_count_ += step.opcode == LOAD ? 1 : 0;
    load_word_count_ += step.opcode == LOAD ? word_count : 0;
  }
}

Estimator::Effort Estimator::effort(const Tiling& chunking, bool is_one_pass) const {
  const Work work(loop_, is_one_pass);
  Effort effort;
  std::vector<bool> is_counted(loop_.body.size());
  for (const std::vector<int>& sweep : work.sweeps(chunking.col_axes)) {
    const double earlier_size = effort.row_state_size;
    for (const int idx : sweep) {
      if (work[idx].reduced_axes == chunking.col_axes) effort.row_state_size += real(work.state_byte_size(idx)) / 4;
    }
    effort.exchange_count += effort.row_state_size > earlier_size ? 1 : 0;
    effort.sweep_count += 1;
    for (const int idx : dependencies(work.loop, sweep)) {
      if (!is_counted[idx]) effort.instruction_count += instruction_count(work, chunking, idx);
      is_counted[idx] = !is_one_pass || work.is(idx, REDUCE);
    }
  }
  return effort;
}

double Estimator::memory_time(const Tiling& tiling, const Effort& effort, double wave_count) const {
  const int64_t inner_lane_count = std::min(tiling.teams.inner_count, kWarpSize);
  const int64_t row_lane_count = std::min(tiling.teams.row_count, kWarpSize / inner_lane_count);
  const int64_t outer_lane_count = kWarpSize / (inner_lane_count * row_lane_count);
  double read_bytes = 0;
  double written_bytes = 0;
  for (const Stream& stream : streams_) {
    int64_t run_size =
        stream.col.stride == 1 ? std::min(stream.col.extent, inner_lane_count * tiling.chunk_col_size) : 1;
    if (stream.row.stride == run_size && !stream.skips_rows)
      run_size *= std::min(stream.row.extent, row_lane_count * tiling.chunk_row_size);
    if (stream.col.stride == run_size && run_size > 1) run_size *= outer_lane_count;
    if (stream.is_staged) run_size = tiling.teams.row_count;
    (stream.is_store ? written_bytes : read_bytes) +=
        stream.byte_count * byte_cost(real(run_size) * stream.element_byte_size, stream.is_store);
  }
  if (written_bytes == 0) read_bytes *= kReadOnlyCost;
  if (rereads(loop_, tiling) && effort.sweep_count > 1) {
    const double bytes_between = tiling.is_cluster || tiling.split_count == 1 ? read_bytes / wave_count : read_bytes;
    const double cached_share = std::min(1.0, kCacheShare * real(device_.cache_byte_size) / (bytes_between + 1));
    read_bytes *= 1 + (effort.sweep_count - 1) * (1 - cached_share * (1 - kCachedReadCost));
  }
  return (read_bytes + written_bytes + light_byte_count_) * (1 + kWaveCost / wave_count) / device_.bytes_per_time;
}

double Estimator::register_count(const Tiling& tiling, const Effort& effort) const {
  const double cols = real(tiling.chunk_count * tiling.chunk_col_size);
  const double rows = real(tiling.chunk_row_size);
  const bool keeps_values = effort.sweep_count > 1 && !rereads(loop_, tiling) && !tiling.stays_packed;
  const double element_size = keeps_values ? std::max(load_count_, load_word_count_) : load_word_count_;
  const double operand_size = tiling.chunk_count > kMaxEagerChunkCount ? 0 : kOperandRegisters * operand_word_count_;
  return kBaseRegisters + cols * (rows * element_size + operand_size + column_state_size_) +
         rows * effort.row_state_size;
}

/// Small losses that were measured, and that the rest of the model does not explain.
double Estimator::shape_cost(const Tiling& tiling) const {
  const double many_chunks = std::max(real(tiling.chunk_count) - 2, 0.0);
  const bool has_guards = tiling.col_count(loop_) % tiling.step_col_size() != 0;
  const bool loops = tiling.row_block_count < tiling.row_tile_count(loop_);
  const double prefetched_share =
      loops ? real(tiling.block_count() * loaded_byte_size(loop_, tiling)) / real(device_.cache_byte_size) : 0;
  return 1 +
         many_chunks *
             (kChunkCost + (has_passing_operands_ ? kPassingOperandCost : 0) + (has_guards ? kGuardedChunkCost : 0)) +
         (tiling.teams.thread_count() % kLanesPerCore != 0 ? kUnevenBlockCost : 0) +
         kPrefetchCost * prefetched_share * prefetched_share;
}

/// An upper bound.
double Estimator::shared_memory_byte_size(const Tiling& tiling, const Effort& effort) const {
  const int64_t source_count =
      (tiling.teams.part_count() > 1 ? tiling.teams.part_count() : 0) + (tiling.is_cluster ? tiling.split_count : 0);
  const int64_t slot_count = tiling.chunk_count * tiling.teams.member_count() * (tiling.teams.row_count + 1);
  const double row_words = 2 * effort.row_state_size * real(source_count * tiling.tile_row_size()) +
                           staged_byte_size_ / 4 * real(slot_count);
  const double column_words =
      column_state_size_ * real(tiling.teams.thread_count() * tiling.chunk_count * tiling.chunk_col_size);
  return 4 * std::max(row_words, tiling.teams.row_count > 1 ? column_words : 0) + kReservedSharedByteSize;
}

double Estimator::block_latency(const Tiling& tiling, const Effort& effort) const {
  const double read_count = rereads(loop_, tiling) ? effort.sweep_count * real(tiling.step_count(loop_)) : 1;
  const double exchange_latency = kShuffleLatency + (tiling.teams.part_count() > 1 ? kBarrierLatency : 0) +
                                  (tiling.is_cluster ? kClusterLatency : 0);
  const double operand_latency =
      operand_word_count_ > 0 && tiling.chunk_count > kMaxEagerChunkCount ? kOperandLatency : 0;
  return read_count * kMemoryLatency + effort.exchange_count * exchange_latency + operand_latency;
}

double Estimator::thread_instruction_count(const Tiling& tiling, const Effort& effort) const {
  const int64_t col_count = tiling.step_count(loop_) * tiling.chunk_count * tiling.chunk_col_size;
  const double edge_count =
      tiling.has_edges() ? kEdgeInstructions * real(ceil_div(2 * tiling.chunk_col_size, tiling.teams.member_count()))
                         : 0;
  const double exchange_step_count =
      std::log2(real(tiling.teams.member_count() * (tiling.is_cluster ? tiling.split_count : 1)));
  return kRowInstructions +
         real(tiling.chunk_row_size) *
             ((real(col_count) + edge_count) * effort.instruction_count +
              effort.row_state_size * (kRowInstructions + kExchangeInstructions * exchange_step_count));
}

double Estimator::later_passes_time(const Tiling& tiling, const Effort& effort) const {
  double pass_count = (column_state_size_ > 0 ? 1 : 0) + (has_totals_ ? 1 : 0);
  double word_count = 2 * column_state_size_ * real(tiling.row_block_count * tiling.col_count(loop_));
  if (tiling.split_count > 1 && !tiling.is_cluster && effort.exchange_count > 0) {
    pass_count += effort.exchange_count + (has_relays(tiling) ? effort.sweep_count - 1 : 0);
    const double reader_count =
        effort.sweep_count > 1 && !has_relays(tiling) ? real(tiling.split_count) * kCachedReadCost : 1;
    word_count += (1 + reader_count) * effort.row_state_size * real(tiling.split_count * tiling.row_count(loop_));
  }
  return pass_count * kLaterPassTime + kPartialCost * 4 * word_count / device_.bytes_per_time;
}

double Estimator::time(const Tiling& tiling) const {
  const Effort& effort = prefers_one_pass(loop_, tiling) ? one_pass_ : plain_;
  const int64_t thread_count = tiling.teams.thread_count();
  const double block_count = real(tiling.block_count());
  const double tile_count = real(ceil_div(tiling.row_tile_count(loop_), tiling.row_block_count));

  const double wanted_registers = register_count(tiling, effort);
  const int64_t registers = std::min<int64_t>({round_up(std::lround(wanted_registers), 8), 256,
                                               kRegistersPerCore / thread_count / tiling.resident_block_count});
  const double spill_cost = 1 + kSpillCost * std::max(wanted_registers / real(registers) - 1, 0.0);
  const auto fitting_count =
      static_cast<int64_t>(real(device_.shared_memory_byte_size) / shared_memory_byte_size(tiling, effort));
  const double unrolled_count =
      real(tiling.chunk_count * tiling.chunk_row_size * tiling.chunk_col_size) * effort.instruction_count;
  if (fitting_count == 0 || (tiling.chunk_count > 1 && unrolled_count > kMaxUnrolledCount))
    return std::numeric_limits<double>::infinity();
  const double resident_count = real(std::min(
      {kBlocksPerCore, fitting_count, kThreadsPerCore / thread_count, kRegistersPerCore / thread_count / registers}));
  const double core_count = device_.core_count * (tiling.is_cluster && tiling.split_count > 2 ? kClusterCoreShare : 1);
  const double core_block_count = std::ceil(block_count / core_count);
  const double wave_count = std::ceil(core_block_count / resident_count);

  const double lockstep_cost = 1 + kLockstepCost * effort.exchange_count / resident_count;
  const double memory = memory_time(tiling, effort, wave_count) * spill_cost * lockstep_cost * shape_cost(tiling);
  const double core_memory = memory * device_.bytes_per_time / block_count * core_block_count / kCoreBytesPerTime;

  const double issue = kIssueSlowdown * std::max(core_block_count * real(thread_count), real(2 * kLanesPerCore)) *
                       tile_count * thread_instruction_count(tiling, effort) /
                       (device_.float_operations_per_time / 2 / device_.core_count);
  const double latency = wave_count * (tile_count * block_latency(tiling, effort) + issue / core_block_count);
  const double exposed = kExposedShare * issue / (wave_count * tile_count * real(tiling.step_count(loop_)));
  return device_.launch_time - kMemoryLatency +
         smooth_maximum({std::max(memory, core_memory), latency, issue, block_count * kBlockStartTime}) + exposed +
         later_passes_time(tiling, effort);
}

}  // namespace opgraph::nvrtc::loops
