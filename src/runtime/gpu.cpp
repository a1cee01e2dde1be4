// The runtime's side of CUDA, and what stands in for it in a build without.
#include "core/error.h"
#include "runtime/device.h"
#include "runtime/platform.h"

#ifdef OPGRAPH_HAS_NVRTC

#include <array>
#include <iterator>
#include <vector>

#include "cuda/graphs.h"
#include "cuda/retention.h"

namespace opgraph::runtime {
namespace {

using cuda::check;
using cuda::driver;

Device describe(int index) {
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, index), "find a device");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "describe a device");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), handle), "describe a device");
  // Two transfers in each cycle; the clock is in kilohertz and the bus width in bits.
  const double peak_bytes_per_time = 2e-3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                                     attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  Device device = Device::cuda(name.data(),
                               10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                               attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                               attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                               attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE), peak_bytes_per_time);
  device.index = index;
  return device;
}

const std::vector<Device>& devices() {
  static const std::vector<Device>& all = *new std::vector<Device>([] {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the devices");
    std::vector<Device> found;
    for (int index = 0; index < count; ++index) found.push_back(describe(index));
    return found;
  }());
  return all;
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUstream as_stream(void* stream) { return static_cast<CUstream>(stream); }

class CudaPlatform final : public Platform {
 public:
  // A thread with no context keeps the device's primary one, as it would under the CUDA runtime.
  void* enter(int device_index) const override {
    CUcontext previous = nullptr;
    CUdevice current = -1;
    check(driver().cuCtxGetCurrent(&previous), "find the current context");
    if (previous != nullptr) check(driver().cuCtxGetDevice(&current), "find the current device");
    if (current == device_index) return nullptr;
    CUcontext primary = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&primary, cuda_device(device_index).index), "open the device");
    check(driver().cuCtxSetCurrent(primary), "open the device");
    return previous;
  }

  void leave(void* previous) const noexcept override {
    if (previous != nullptr) api_.cuCtxSetCurrent(static_cast<CUcontext>(previous));
  }

  void* allocate(void* stream, int64_t byte_size) const override {
    const cuda::RelaxedCapture relaxed;
    void* data = nullptr;
    check(api_.cuMemAllocAsync(reinterpret_cast<CUdeviceptr*>(&data), byte_size, as_stream(stream)), "allocate memory");
    return data;
  }

  void release(void* stream, void* data) const noexcept override {
    const cuda::RelaxedCapture relaxed;
    api_.cuMemFreeAsync(address(data), as_stream(stream));
  }

  void* allocate_lasting(int64_t byte_size) const override {
    const cuda::RelaxedCapture relaxed;
    void* data = nullptr;
    check(api_.cuMemAlloc(reinterpret_cast<CUdeviceptr*>(&data), byte_size), "allocate memory");
    return data;
  }

  void release_lasting(void* data) const noexcept override {
    const cuda::RelaxedCapture relaxed;
    api_.cuMemFree(address(data));
  }

  void copy(void* stream, void* to, const void* from, int64_t byte_size) const override {
    const cuda::RelaxedCapture relaxed;
    check(api_.cuMemcpyAsync(address(to), address(from), byte_size, as_stream(stream)), "copy memory");
  }

  void fill(void* stream, void* to, uint8_t byte, int64_t byte_size) const override {
    check(api_.cuMemsetD8Async(address(to), byte, byte_size, as_stream(stream)), "fill memory");
  }

  void synchronize(void* stream) const override {
    const cuda::RelaxedCapture relaxed;
    check(api_.cuStreamSynchronize(as_stream(stream)), "finish its work");
  }

  void* capturing_graph(void* stream) const override { return cuda::capturing_graph(as_stream(stream)); }
  Retainer make_retainer(const std::shared_ptr<const void>& resources) const override {
    return cuda::make_retainer(resources);
  }

  double measure(void* stream, const Work& work) const override { return cuda::measure(as_stream(stream), work); }
  std::vector<std::vector<double>> measure_laps(void* stream, const MarkedWork& work, int run_count) const override {
    return cuda::measure_laps(as_stream(stream), work, run_count);
  }
  void populate_graph(void* graph, const Work& work) const override {
    cuda::populate_graph(static_cast<CUgraph>(graph), work);
  }
  void update_graph(void* graph, const Work& work) const override {
    cuda::update_graph(static_cast<CUgraph>(graph), work);
  }

 private:
  const cuda::Driver& api_ = driver();
};

}  // namespace

int cuda_device_count() {
  try {
    return static_cast<int>(devices().size());
  } catch (const Error&) {
    return 0;
  }
}

int current_cuda_device() {
  CUdevice device = 0;
  return cuda_device_count() > 0 && driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

const Device& cuda_device(int index) {
  require(index >= 0 && index < std::ssize(devices()), ErrorCode::INVALID_CUDA_DEVICE, "there is no CUDA device ",
          index, "; this machine has ", devices().size());
  return devices()[index];
}

const Platform& cuda_platform() {
  static const Platform& cuda = *new CudaPlatform;  // outlives the static objects that hold memory
  return cuda;
}

}  // namespace opgraph::runtime

#else

namespace opgraph::runtime {
namespace {

[[noreturn]] void fail_without_cuda() { fail(ErrorCode::INVALID_CUDA_DEVICE, "opgraph was built without CUDA"); }

}  // namespace

int cuda_device_count() { return 0; }
int current_cuda_device() { return 0; }
const Device& cuda_device(int /*index*/) { fail_without_cuda(); }
const Platform& cuda_platform() { fail_without_cuda(); }

}  // namespace opgraph::runtime

#endif
