#include "runtime/timing.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <unordered_set>
#include <utility>

#include "core/log.h"
#include "core/progress.h"
#include "runtime/disk_cache.h"
#include "runtime/kernel_cache.h"
#include "runtime/platform.h"

namespace opgraph::runtime {
namespace {

/// A normal number of modest size in every float type. Zeros would run faster than real data does.
constexpr uint8_t kFloatFill = 0x3C;

std::atomic<int64_t> tuning_hits = 0;
std::atomic<int64_t> tuning_misses = 0;

/// Lengths, offsets and tables decide how much attention does, and made-up ones would say nothing.
bool depends_on_data(const ir::Graph& piece) {
  const auto is_index = [&](ir::ValueId id) {
    return piece[id].storage == ir::Storage::DEVICE && is_integral(piece[id].type);
  };
  return std::ranges::any_of(piece.nodes, [&](const ir::Node& node) {
    return node.op->has_extra_inputs && std::ranges::any_of(ir::connected(node.inputs), is_index);
  });
}

double measure(const ir::Graph& piece, const plan::Bid& bid, const plan::Target& target) {
  const Queue queue{target.device.kind, target.device.index};
  const DeviceScope scope(queue);
  const auto kernel = obtain_kernel(piece, bid, target);
  kernel->load();

  std::vector<Allocation> buffers;
  std::vector<void*> arguments;
  for (const ir::ValueId id : piece.arguments()) {
    const Queue home = piece[id].storage == ir::Storage::HOST ? Queue{} : queue;
    arguments.push_back(buffers.emplace_back(home, piece[id].byte_extent()).data());
    fill_bytes(home, arguments.back(), is_float(piece[id].type) ? kFloatFill : 0, piece[id].byte_extent());
  }
  const Allocation scratch(queue, kernel->scratch_byte_size());
  return scope->measure(nullptr, [&](void* stream) { kernel->launch({arguments, scratch.data(), stream}); });
}

double time_of(const ir::Graph& piece, const plan::Bid& bid, const plan::Target& target) {
  if (bid.engine->runs_collectives() || depends_on_data(piece) || !is_present(target.device)) return bid.offer.time;
  const std::string key = concat("time;", target.device.name, ';', persistent_key(piece, bid, target));
  const std::string stored = read_cached(key);
  double time = 0;
  if (std::from_chars(stored.data(), stored.data() + stored.size(), time).ec == std::errc()) {
    ++tuning_hits;
    return time;
  }
  ++tuning_misses;
  time = measure(piece, bid, target);
  log_line(LogLevel::INFO, "timed ", bid.engine->name(), ' ', bid.offer.label, ": ", fixed(time, 1), " us, estimated ",
           fixed(bid.offer.time, 1));
  write_cached(key, concat(time));
  return time;
}

}  // namespace

plan::KernelTimes time_kernels(const std::vector<plan::Plan>& plans) {
  std::vector<std::pair<const plan::Plan*, const plan::Step*>> distinct;
  std::unordered_set<uint64_t> seen;
  for (const plan::Plan& plan : plans) {
    for (const plan::Step& step : plan.steps) {
      if (seen.insert(step.bid.id).second) distinct.emplace_back(&plan, &step);
    }
  }

  plan::KernelTimes times;
  Progress progress("timing kernels", distinct.size());
  for (const auto& [plan, step] : distinct) {
    try {
      times.emplace(step->bid.id, time_of(plan->piece(*step).graph, step->bid, plan->target));
    } catch (const Error& error) {
      log_line(LogLevel::INFO, "could not time ", step->bid.offer.label, ": ", error.what());
    }
    progress.advance();
  }
  return times;
}

std::pair<int64_t, int64_t> tuning_counts() { return {tuning_hits, tuning_misses}; }

}  // namespace opgraph::runtime
