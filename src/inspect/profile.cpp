#include "inspect/profile.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "inspect/words.h"
#include "ops/ops.h"
#include "plan/cost.h"
#include "runtime/collectives.h"
#include "runtime/platform.h"
#include "runtime/program.h"

namespace opgraph::inspect {
namespace {

constexpr double kTimeBudget = 3e5;  // microseconds
constexpr double kLeastRuns = 3;
constexpr double kMostRuns = 31;

/// A gather reads no more of its table than it delivers.
double moved_byte_count(const ir::Graph& piece) {
  const ir::Uses uses(piece);
  double count = plan::byte_count(piece);
  for (const ir::Node& node : piece.nodes) {
    const ir::ValueId table = node.is(ops::kGather) ? node.inputs[0] : ir::kNone;
    if (table == ir::kNone || uses.consumers[table].size() > 1 || piece[table].storage != ir::Storage::DEVICE) continue;
    const int64_t held_count = std::min(volume(piece[table].dims), extent(piece[table].dims, piece[table].strides));
    const int64_t unread_count = std::max<int64_t>(held_count - volume(piece[node.outputs[0]].dims), 0);
    count -= static_cast<double>(byte_size(piece[table].type, unread_count));
  }
  return count;
}

double arithmetic_time(const ir::Graph& piece, const plan::Offer& offer, const Device& device) {
  const auto anchor = std::ranges::find_if(piece.nodes, [](const auto& node) { return node.op->operation_count; });
  if (anchor == piece.nodes.end()) return 0;
  const DataType type = piece[anchor->inputs[0]].type;
  const bool is_tf32 = type == DataType::FLOAT && offer.numerical_notes.contains(NumericalNote::TENSOR_CORE);
  return plan::operation_count(piece) /
         (is_tf32 ? device.tensor_operations_per_time / 2 : plan::matrix_rate(device, type));
}

KernelProfile count_work(const plan::Plan& plan, size_t step) {
  const ir::Piece piece = plan.piece(plan.steps[step]);
  const plan::Offer& offer = plan.steps[step].bid.offer;
  const Device& device = plan.target.device;
  KernelProfile kernel{describe_kernel(plan, step, piece)};
  kernel.estimated_time = offer.time;
  kernel.byte_count = moved_byte_count(piece.graph);
  kernel.operation_count = plan::operation_count(piece.graph);
  kernel.floor_time = std::max(kernel.byte_count / device.bytes_per_time, arithmetic_time(piece.graph, offer, device));
  return kernel;
}

/// Runs the call once, which also warms it up, and lists the kernels that it launches.
Profile list_kernels(const runtime::Executable& executable, runtime::Call call) {
  const Device& device = executable.program().plan().target.device;
  Profile result{.device = device.is_cuda() ? concat(device.label(), " (", device.name, ')')
                                            : concat("cpu (", counted(device.core_count, "thread"), ')')};
  std::unordered_map<uint64_t, int64_t> first_indices;
  const runtime::Observer observer = [&](const runtime::Program& program, size_t step, const plan::Launch& launch) {
    program.kernel(step).launch(launch);
    KernelProfile& kernel = result.kernels.emplace_back(count_work(program.plan(), step));
    kernel.first_equal_index = first_indices.try_emplace(program.plan().steps[step].bid.id, step).first->second;
    result.floor_time += kernel.floor_time;
  };
  call.observer = &observer;
  executable.execute(call);
  return result;
}

/// The median time of each launch.
std::vector<double> time_launches(const runtime::Executable& executable, const runtime::Call& call, int run_count) {
  const auto work = [&](void* stream, const std::function<void()>& mark) {
    const runtime::Observer observer = [&](const runtime::Program& program, size_t step, const plan::Launch& launch) {
      mark();
      program.kernel(step).launch(launch);
    };
    runtime::Call marked = call;
    marked.queue.stream = stream;
    marked.observer = &observer;
    executable.execute(marked);
    mark();
  };
  const auto runs = runtime::DeviceScope(call.queue)->measure_laps(call.queue.stream, work, run_count);

  std::vector<double> medians(runs.front().size());
  std::vector<double> samples(runs.size());
  for (size_t lap = 0; lap < medians.size(); ++lap) {
    std::ranges::transform(runs, samples.begin(), [&](const std::vector<double>& laps) { return laps[lap]; });
    std::ranges::sort(samples);
    medians[lap] = samples[samples.size() / 2];
  }
  return medians;
}

double total_of(const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

/// On a GPU each mark adds about the same delay. This takes it off again, so that the times add up to `unmarked_time`.
void discount_marks(std::vector<double>& times, double unmarked_time) {
  constexpr double kLeastShareKept = 0.1;
  const double delay = (total_of(times) - unmarked_time) / static_cast<double>(times.size());
  for (double& time : times) time = std::max(time - delay, kLeastShareKept * time);
  const double scale = unmarked_time / total_of(times);
  for (double& time : times) time *= scale;
}

}  // namespace

Profile profile(const runtime::Executable& executable, runtime::Call call) {
  call.queue = runtime::rehearsal(call.queue);
  Profile result = list_kernels(executable, call);
  if (result.kernels.empty()) return result;

  const double rough_time = total_of(time_launches(executable, call, 1));
  const auto run_count = static_cast<int>(std::clamp(kTimeBudget / rough_time, kLeastRuns, kMostRuns));
  std::vector<double> times = time_launches(executable, call, run_count);
  if (call.queue.kind == DeviceKind::CUDA) discount_marks(times, executable.measure(call));
  for (size_t i = 0; i < times.size(); ++i) result.kernels[i].time = times[i];
  result.time = total_of(times);
  return result;
}

}  // namespace opgraph::inspect
