// Where a graph runs, and what it is planned for.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/communicator.h"
#include "graph/status.h"

// What cudnnHandle_t, cudaStream_t and cudaGraph_t point to.
struct cudnnContext;  // NOLINT(readability-identifier-naming)
struct CUstream_st;   // NOLINT(readability-identifier-naming)
struct CUgraph_st;    // NOLINT(readability-identifier-naming)

namespace opgraph {

struct Device;

/// A device, on a GPU the stream on which work is queued, and perhaps a communicator. It is cheap to copy.
class Handle {
 public:
  /// The thread's current GPU if there is a GPU, else the CPU.
  Handle();
  /// The thread's current GPU, and whichever stream the caller's cuDNN handle has at the time of each call. Null
  /// gives the default handle.
  Handle(cudnnContext* cudnn_handle);
  /// The same, for a caller's class that converts to cudnnHandle_t.
  template <class Owner, class = std::enable_if_t<std::is_class_v<std::decay_t<Owner>> &&
                                                  std::is_convertible_v<Owner, cudnnContext*>>>
  Handle(Owner&& owner) : Handle(static_cast<cudnnContext*>(owner)) {}

  /// Buffers are host memory, and a call returns when its work is done.
  static Handle cpu() { return {kCpu, nullptr}; }
  static Handle cuda(int device_index = 0, CUstream_st* stream = nullptr);

  /// Fails if the device is not there, or the communicator could not be made.
  Status status() const;
  bool is_cuda() const { return device_index_ != kCpu; }
  /// 0 for the CPU.
  int device_index() const;

  /// Null is the default stream. The handle no longer follows a cuDNN handle.
  Handle& set_stream(CUstream_st* stream);
  CUstream_st* get_stream() const;
  /// Waits for the work that has been queued.
  Status synchronize() const;

  /// The ranks that the collectives of a graph span.
  Handle& set_communicator(const Communicator& communicator);
  const Communicator& get_communicator() const { return communicator_; }

 private:
  friend struct HandleAccess;
  static constexpr int kCpu = -1;
  static constexpr int kCurrentGpu = -2;
  static constexpr int kInvalidGpu = -3;

  Handle(int device_index, CUstream_st* stream) : device_index_(device_index), stream_(stream) {}

  int device_index_;
  CUstream_st* stream_ = nullptr;
  cudnnContext* cudnn_handle_ = nullptr;
  Communicator communicator_;
};

/// What planning needs to know of a device. With it a graph is built and serialized where that device is absent.
class DeviceProperties {
 public:
  DeviceProperties& set_device_id(int32_t device_index);
  DeviceProperties& set_handle(const Handle& handle);
  /// Asks the device.
  Status build();

  /// As JSON text.
  Status serialize(std::vector<uint8_t>& data) const;
  /// Only for properties that are still empty.
  Status deserialize(const std::vector<uint8_t>& data);

  /// Good once built or deserialized.
  Status status() const;
  std::string describe() const;

 private:
  friend struct HandleAccess;

  Handle handle_ = Handle::cuda(0);
  std::shared_ptr<const Device> device_;
};

}  // namespace opgraph
