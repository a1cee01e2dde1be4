#include "runtime/device.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <new>
#include <optional>

#include "core/error.h"
#include "plan/memory_planner.h"
#include "runtime/platform.h"

namespace opgraph::runtime {
namespace {

class CpuPlatform final : public Platform {
 public:
  void* enter(int /*device_index*/) const override { return nullptr; }
  void leave(void* /*previous*/) const noexcept override {}

  void* allocate(void* /*stream*/, int64_t byte_size) const override {
    void* const data = operator new(byte_size, kAlignment, std::nothrow);
    if (data == nullptr)
      fail(ErrorCode::GRAPH_EXECUTION_FAILED, "the host is out of memory: ", byte_size, " bytes were needed");
    return data;
  }
  void release(void* /*stream*/, void* data) const noexcept override { operator delete(data, kAlignment); }

  void copy(void* /*stream*/, void* to, const void* from, int64_t byte_size) const override {
    std::memcpy(to, from, byte_size);
  }

  void fill(void* /*stream*/, void* to, uint8_t byte, int64_t byte_size) const override {
    std::memset(to, byte, byte_size);
  }

  void synchronize(void* /*stream*/) const override {}

  double measure(void* stream, const Work& work) const override {
    double best = std::numeric_limits<double>::infinity();
    for (int run = 0; run < kTimedRuns; ++run) {
      const auto start = std::chrono::steady_clock::now();
      work(stream);
      best =
          std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
  }

  std::vector<std::vector<double>> measure_laps(void* stream, const MarkedWork& work, int run_count) const override {
    std::vector<std::vector<double>> runs(run_count);
    for (std::vector<double>& laps : runs) {
      std::optional<std::chrono::steady_clock::time_point> last;
      work(stream, [&] {
        const auto now = std::chrono::steady_clock::now();
        if (last) laps.push_back(std::chrono::duration<double, std::micro>(now - *last).count());
        last = now;
      });
    }
    return runs;
  }

  void populate_graph(void* /*graph*/, const Work& /*work*/) const override {
    fail(ErrorCode::GRAPH_NOT_SUPPORTED, "a plan for the CPU cannot be part of a CUDA graph");
  }

  void update_graph(void* graph, const Work& work) const override { populate_graph(graph, work); }

 private:
  static constexpr std::align_val_t kAlignment{plan::kWorkspaceAlignment};
  static constexpr int kTimedRuns = 3;
};

template <class Release>
void release_on(const Queue& queue, Release release) noexcept {
  try {
    release(DeviceScope(queue));
  } catch (const Error&) {
    return;  // the driver has shut down, and has taken its memory with it
  }
}

}  // namespace

const Platform& platform(DeviceKind kind) {
  static const Platform& cpu = *new CpuPlatform;  // outlives the static objects that hold memory
  return kind == DeviceKind::CUDA ? cuda_platform() : cpu;
}

bool is_present(const Device& device) {
  return !device.is_cuda() ||
         (device.index < cuda_device_count() && cuda_device(device.index).sm_version == device.sm_version);
}

Allocation::Allocation(const Queue& queue, int64_t byte_size) : queue_(queue) {
  require(byte_size >= 0, ErrorCode::INVALID_VALUE, "cannot allocate ", byte_size, " bytes");
  if (byte_size > 0) data_ = DeviceScope(queue)->allocate(queue.stream, byte_size);
}

Allocation::~Allocation() {
  if (data_ != nullptr) release_on(queue_, [&](const DeviceScope& scope) { scope->release(queue_.stream, data_); });
}

std::shared_ptr<void> lasting_memory(const Queue& queue, int64_t byte_size) {
  if (byte_size == 0) return nullptr;
  return {DeviceScope(queue)->allocate_lasting(byte_size),
          [queue](void* data) { release_on(queue, [&](const DeviceScope& scope) { scope->release_lasting(data); }); }};
}

void copy_bytes(const Queue& queue, void* to, const void* from, int64_t byte_size) {
  if (byte_size > 0) DeviceScope(queue)->copy(queue.stream, to, from, byte_size);
}

void fill_bytes(const Queue& queue, void* to, uint8_t byte, int64_t byte_size) {
  if (byte_size > 0) DeviceScope(queue)->fill(queue.stream, to, byte, byte_size);
}

void synchronize(const Queue& queue) { DeviceScope(queue)->synchronize(queue.stream); }

}  // namespace opgraph::runtime
