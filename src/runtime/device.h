// Devices and their memory, for the layers above, which include no CUDA header.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/device.h"

namespace opgraph {
class ProcessGroup;
}

namespace opgraph::runtime {

/// A device, and on a GPU one of its streams (null for the default one).
struct Queue {
  DeviceKind kind = DeviceKind::CPU;
  int device_index = 0;
  void* stream = nullptr;
  const ProcessGroup* group = nullptr;  ///< the ranks that its collectives span
};

/// 0 if there is no driver or no GPU, or if opgraph was built without CUDA.
int cuda_device_count();
/// The device of the thread's CUDA context, or 0 if it has none.
int current_cuda_device();
/// Fails with INVALID_CUDA_DEVICE if there is no such device.
const Device& cuda_device(int index);
/// Whether this machine has the device, or one that runs the same code at the same index.
bool is_present(const Device& device);

/// opgraph, the library behind each engine (or why it is missing), and each device: a name and a text for each.
std::vector<std::pair<std::string, std::string>> versions();

/// Memory aligned to 256 bytes. On a GPU it is allocated and freed in the order of the queue's stream.
class Allocation {
 public:
  Allocation(const Queue& queue, int64_t byte_size);
  Allocation(Allocation&& other) noexcept : queue_(other.queue_), data_(std::exchange(other.data_, nullptr)) {}
  Allocation& operator=(Allocation&&) = delete;
  ~Allocation();

  void* data() const { return data_; }

 private:
  Queue queue_;
  void* data_ = nullptr;
};

/// Memory on the queue's device that any stream may use. Freeing it waits for the work that is queued there.
std::shared_ptr<void> lasting_memory(const Queue& queue, int64_t byte_size);

/// Queues a copy between any two of host memory and the queue's device.
void copy_bytes(const Queue& queue, void* to, const void* from, int64_t byte_size);
void fill_bytes(const Queue& queue, void* to, uint8_t byte, int64_t byte_size);
void synchronize(const Queue& queue);

}  // namespace opgraph::runtime
