#include "engines/nvrtc/loops/estimate.h"

#include <algorithm>
#include <cmath>

#include "engines/nvrtc/emitter.h"
#include "engines/nvrtc/loops/chunkings.h"
#include "engines/nvrtc/loops/pass.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::Instruction;
using enum fusion::Opcode;

// Times are in microseconds.
constexpr double kMemoryLatency = 0.7;
constexpr double kBarrierLatency = 0.15;
constexpr double kClusterLatency = 0.6;
constexpr double kBlockStartTime = 0.0006;
constexpr double kLaterPassTime = 1.6;
constexpr double kCoreBytesPerTime = 60e3;
constexpr double kCachedReadCost = 0.5;

constexpr double kRegistersPerCore = 65536;
constexpr double kThreadsPerCore = 2048;
constexpr double kBlocksPerCore = 32;

double real(int64_t count) { return static_cast<double>(count); }

double formula_cost(PointwiseMode mode) {
  using enum PointwiseMode;
  switch (mode) {
    case ADD:
    case SUB:
    case MUL:
    case MAX:
    case MIN:
    case ABS:
    case NEG:
    case ADD_SQUARE:
      return 0.8;
    case DIV:
    case RECIPROCAL:
    case EXP:
    case RSQRT:
    case SIGMOID_FWD:
    case SWISH_FWD:
      return 6;
    case SQRT:
    case SIGMOID_BWD:
    case SWISH_BWD:
    case SOFTPLUS_BWD:
    case ELU_BWD:
    case GELU_FWD:
    case GELU_APPROX_TANH_FWD:
    case GELU_APPROX_TANH_BWD:
      return 12;
    case LOG:
    case ERF:
    case TANH_FWD:
    case TANH_BWD:
    case ELU_FWD:
    case GELU_BWD:
      return 20;
    case POW:
    case MOD:
    case SIN:
    case COS:
    case TAN:
    case SOFTPLUS_FWD:
      return 45;
    default:
      return 2;
  }
}

/// Machine instructions for one element.
double cost(const Work& work, const Tiling& chunking, int idx) {
  const Instruction& instruction = work[idx];
  const double width = bit_size(instruction.type) == 64 ? 4 : 1;
  if (work.is(idx, REDUCE)) return work.methods[idx] == Method::PLAIN ? width : 6;
  if ((instruction.axes & chunking.col_axes) == 0) return 0;
  if (work.is(idx, APPLY)) return width * formula_cost(instruction.pointwise);
  if (!work.is(idx, LOAD) && !work.is(idx, STORE)) return work.is(idx, RANDOM) ? 50 : 2;

  const Runs runs = runs_of(work.loop, chunking, instruction);
  const double access_count = (runs.row == Run::SCATTERED ? 1 : 1 / real(chunking.chunk_row_size)) *
                              (runs.col == Run::SCATTERED ? 1 : 1 / real(chunking.chunk_col_size));
  const double digit_count = real(std::ssize(digits(work.loop, chunking.col_axes, instruction.strides)));
  return 1 + access_count * (2 + 4 * digit_count);
}

/// The cost of a byte, for a warp whose accesses cover runs of that many bytes.
double run_cost(double run_byte_size, bool is_store) {
  if (run_byte_size < 32) return (is_store ? 1.5 : 1.2) * std::sqrt(32 / run_byte_size);
  return 1 + (run_byte_size < 64 ? 0.25 : 0) + (run_byte_size < 128 ? 0.06 : 0);
}

}  // namespace

Estimator::Estimator(const fusion::Loop& loop, const Tiling& chunking, const Device& device)
    : loop_(loop),
      device_(device),
      light_byte_count_(fusion::traffic(loop)),
      has_totals_(chunking.row_axes(loop) != 0 && reduces_over(loop, loop.all_axes())),
      held_(effort(chunking, false)),
      reread_(effort(chunking, true)) {
  const auto fastest = [&](fusion::AxisSet axes, const Dims& strides) {
    return axes == 0 ? Digit{1, 1, 0} : digits(loop, axes, strides).front();
  };
  for (const Instruction& instruction : loop.body) {
    if (instruction.opcode == REDUCE && instruction.reduced_axes == chunking.row_axes(loop)) {
      column_state_size_ += bit_size(instruction.type) / 32.0;
    }
    if (!is_heavy(loop, instruction) || (instruction.axes & chunking.col_axes) == 0) continue;
    const double size = bit_size(instruction.element_type) / 8.0;
    streams_.push_back({size * real(loop.size(instruction.axes)), size, instruction.opcode == STORE,
                        fastest(chunking.row_axes(loop), instruction.strides),
                        fastest(chunking.col_axes, instruction.strides)});
    light_byte_count_ -= streams_.back().byte_count;
    if (instruction.opcode == STORE) continue;
    const Runs runs = runs_of(loop, chunking, instruction);
    load_count_ += 1;
    load_word_count_ += runs.row == Run::VECTOR || runs.col == Run::VECTOR ? size / 4 : std::max(size / 4, 1.0);
  }
}

Estimator::Effort Estimator::effort(const Tiling& chunking, bool rereads) const {
  const Work work(loop_, rereads);
  Effort effort;
  std::vector<bool> is_counted(loop_.body.size());
  for (const std::vector<int>& sweep : work.sweeps(chunking.col_axes)) {
    const double state_size = effort.row_state_size;
    for (const int idx : sweep) {
      if (work[idx].reduced_axes == chunking.col_axes) effort.row_state_size += real(work.state_byte_size(idx)) / 4;
    }
    effort.ends_in_exchange = effort.row_state_size > state_size;
    effort.exchange_count += effort.ends_in_exchange ? 1 : 0;
    effort.sweep_count += 1;
    for (const int idx : dependencies(work.loop, sweep)) {
      if (!is_counted[idx]) effort.instruction_count += cost(work, chunking, idx);
      is_counted[idx] = !rereads || work.is(idx, REDUCE);
    }
  }
  return effort;
}

double Estimator::memory_time(const Tiling& tiling, const Effort& effort) const {
  const int64_t inner_lane_count = std::min(tiling.teams.inner_count, kWarpSize);
  const int64_t row_lane_count = std::min(tiling.teams.row_count, kWarpSize / inner_lane_count);
  const int64_t outer_lane_count = kWarpSize / (inner_lane_count * row_lane_count);
  double read_bytes = 0;
  double written_bytes = 0;
  for (const Stream& stream : streams_) {
    int64_t run_size =
        stream.col.stride == 1 ? std::min(stream.col.extent, inner_lane_count * tiling.chunk_col_size) : 1;
    if (stream.row.stride == run_size) run_size *= std::min(stream.row.extent, row_lane_count * tiling.chunk_row_size);
    if (stream.col.stride == run_size && run_size > 1) run_size *= outer_lane_count;
    (stream.is_store ? written_bytes : read_bytes) +=
        stream.byte_count * run_cost(real(run_size) * stream.element_byte_size, stream.is_store);
  }
  if (rereads(loop_, tiling) && effort.sweep_count > 1) {
    const double share_at_once = tiling.is_cluster || tiling.split_count == 1
                                     ? std::min(1.0, device_.core_count * kThreadsPerCore / 2 /
                                                         real(tiling.block_count() * tiling.teams.thread_count()))
                                     : 1;
    const double cached_share = std::min(1.0, real(device_.cache_byte_size) / 2 / (share_at_once * read_bytes + 1));
    read_bytes *= 1 + (effort.sweep_count - 1) * (1 - cached_share * (1 - kCachedReadCost));
  }
  return (read_bytes + written_bytes + light_byte_count_) / device_.bytes_per_time;
}

double Estimator::register_count(const Tiling& tiling, const Effort& effort) const {
  const double cols = real(tiling.chunk_count * tiling.chunk_col_size);
  const double rows = real(tiling.chunk_row_size);
  const bool keeps_values = effort.sweep_count > 1 && !rereads(loop_, tiling);
  return 22 + rows * cols * (keeps_values ? std::max(load_count_, load_word_count_) : load_word_count_) +
         cols * column_state_size_ + rows * effort.row_state_size;
}

double Estimator::block_latency(const Tiling& tiling, const Effort& effort) const {
  const double read_count = rereads(loop_, tiling) ? effort.sweep_count * real(tiling.step_count(loop_)) : 1;
  const double exchange_latency =
      (tiling.teams.part_count() > 1 ? 2 : 1) * kBarrierLatency + (tiling.is_cluster ? kClusterLatency : 0);
  const double tile_count = real(ceil_div(tiling.row_tile_count(loop_), tiling.row_block_count));
  return tile_count * (read_count * kMemoryLatency + effort.exchange_count * exchange_latency);
}

double Estimator::thread_instruction_count(const Tiling& tiling, const Effort& effort) const {
  const double element_count =
      real(tiling.step_count(loop_) * tiling.chunk_count * tiling.chunk_row_size * tiling.chunk_col_size);
  const double exchange_step_count =
      std::log2(real(tiling.teams.member_count())) + (tiling.teams.part_count() > 1 ? 5 : 0);
  const double tile_count = real(ceil_div(tiling.row_tile_count(loop_), tiling.row_block_count));
  return 20 + tile_count * (10 + (element_count + (tiling.has_edges() ? 2 : 0)) * effort.instruction_count +
                            real(tiling.chunk_row_size) * effort.row_state_size * (10 + 3 * exchange_step_count));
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
  return pass_count * kLaterPassTime + 4 * word_count / device_.bytes_per_time;
}

double Estimator::time(const Tiling& tiling) const {
  const Effort& effort = rereads(loop_, tiling) ? reread_ : held_;
  const double thread_count = real(tiling.teams.thread_count());
  const double block_count = real(tiling.block_count());
  const double wanted_registers = register_count(tiling, effort);
  const double registers =
      std::min({wanted_registers, 255.0, kRegistersPerCore / thread_count / real(tiling.resident_block_count)});
  const double resident_count = std::floor(
      std::min({kBlocksPerCore, kThreadsPerCore / thread_count, kRegistersPerCore / thread_count / registers}) + 1e-6);
  const double core_block_count = std::ceil(block_count / device_.core_count);

  const double memory = memory_time(tiling, effort) * wanted_registers / registers;
  const double core_memory = memory * device_.bytes_per_time / block_count * core_block_count / kCoreBytesPerTime;
  const double latency = std::ceil(core_block_count / resident_count) * block_latency(tiling, effort);
  const double issue = core_block_count * std::max(thread_count, 128 / core_block_count) *
                       thread_instruction_count(tiling, effort) /
                       (device_.float_operations_per_time / 2 / device_.core_count);
  // The limits overlap well unless they are close to each other.
  const auto fourth = [](double time) { return time * time * time * time; };
  const double busy = std::sqrt(std::sqrt(fourth(std::max(memory, core_memory)) + fourth(latency) + fourth(issue) +
                                          fourth(block_count * kBlockStartTime)));
  return device_.launch_time - kMemoryLatency + busy + later_passes_time(tiling, effort);
}

}  // namespace opgraph::nvrtc::loops
