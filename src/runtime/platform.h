#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/device.h"

namespace opgraph::runtime {

/// Queues work on the stream that it is given.
using Work = std::function<void(void* stream)>;
/// The same, calling `mark` at each point of the stream that is to be timed.
using MarkedWork = std::function<void(void* stream, const std::function<void()>& mark)>;

/// Makes a CUDA graph, with its clones and instances, one of the owners of something.
using Retainer = std::function<void(void* graph)>;

/// What the runtime needs of a kind of device. A CPU ignores streams, and does everything at once.
class Platform {
 public:
  virtual ~Platform() = default;

  /// Makes a device the thread's current one, and returns what `leave` needs to undo that.
  virtual void* enter(int device_index) const = 0;
  virtual void leave(void* previous) const noexcept = 0;

  virtual void* allocate(void* stream, int64_t byte_size) const = 0;
  virtual void release(void* stream, void* data) const noexcept = 0;
  /// For memory that any stream may use. Releasing it waits for the work that is queued on the device.
  virtual void* allocate_lasting(int64_t byte_size) const { return allocate(nullptr, byte_size); }
  virtual void release_lasting(void* data) const noexcept { release(nullptr, data); }
  virtual void copy(void* stream, void* to, const void* from, int64_t byte_size) const = 0;
  virtual void fill(void* stream, void* to, uint8_t byte, int64_t byte_size) const = 0;
  virtual void synchronize(void* stream) const = 0;
  /// The CUDA graph into which work on the stream is being recorded; null if the work runs.
  virtual void* capturing_graph(void* /*stream*/) const { return nullptr; }
  virtual Retainer make_retainer(const std::shared_ptr<const void>& /*resources*/) const { return {}; }
  /// Microseconds for one run of the work, the best of a few.
  virtual double measure(void* stream, const Work& work) const = 0;
  /// For each of some runs of the work, the microseconds from each mark to the next.
  virtual std::vector<std::vector<double>> measure_laps(void* stream, const MarkedWork& work, int run_count) const = 0;

  /// Records the work as the nodes of an empty CUDA graph, or gives its arguments to the nodes that it once made.
  virtual void populate_graph(void* graph, const Work& work) const = 0;
  virtual void update_graph(void* graph, const Work& work) const = 0;
};

const Platform& platform(DeviceKind kind);
/// Fails with INVALID_CUDA_DEVICE in a build without CUDA.
const Platform& cuda_platform();

/// Keeps a queue's device current on this thread.
class DeviceScope {
 public:
  explicit DeviceScope(const Queue& queue)
      : platform_(platform(queue.kind)), previous_(platform_.enter(queue.device_index)) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { platform_.leave(previous_); }

  const Platform* operator->() const { return &platform_; }

 private:
  const Platform& platform_;
  void* previous_;
};

}  // namespace opgraph::runtime
