#include "core/device.h"

#include <utility>

#include "core/parallel.h"
#include "core/text.h"

namespace opgraph {
namespace {

constexpr int64_t kKibibyte = 1024;
constexpr int64_t kMebibyte = kKibibyte * kKibibyte;

/// Sustained 16-bit operations of one multiprocessor in a microsecond.
double tensor_rate(int sm_version) {
  switch (sm_version / 10) {
    case 9:
      return 6.0e6;
    case 10:
      return 11.0e6;
    default:
      return sm_version == 80 ? 2.6e6 : 1.2e6;
  }
}

}  // namespace

std::string Device::label() const { return is_cuda() ? concat("cuda:", index) : "cpu"; }

Device Device::cpu() {
  const int cores = thread_count();
  return {.kind = DeviceKind::CPU,
          .name = "CPU",
          .core_count = cores,
          .cache_byte_size = 32 * kMebibyte,
          .launch_time = 2,
          .bytes_per_time = 1.0e4 * cores,
          .float_operations_per_time = 8.0e4 * cores,
          .tensor_operations_per_time = 8.0e4 * cores};
}

Device Device::cuda(std::string name, int sm_version, int core_count, int64_t shared_memory_byte_size,
                    int64_t cache_byte_size, double peak_bytes_per_time) {
  return {.kind = DeviceKind::CUDA,
          .name = std::move(name),
          .sm_version = sm_version,
          .core_count = core_count,
          .shared_memory_byte_size = shared_memory_byte_size,
          .cache_byte_size = cache_byte_size,
          .launch_time = 2,
          .bytes_per_time = 0.9 * peak_bytes_per_time,
          .float_operations_per_time = (sm_version == 80 ? 0.18e6 : 0.45e6) * core_count,
          .tensor_operations_per_time = tensor_rate(sm_version) * core_count};
}

Device Device::typical_cuda(int sm_version) {
  if (sm_version / 10 == 10) return cuda("NVIDIA B200", sm_version, 148, 227 * kKibibyte, 126 * kMebibyte, 8.0e6);
  if (sm_version == 90) return cuda("NVIDIA H100", sm_version, 132, 227 * kKibibyte, 50 * kMebibyte, 3.35e6);
  if (sm_version == 80) return cuda("NVIDIA A100", sm_version, 108, 163 * kKibibyte, 40 * kMebibyte, 2.0e6);
  return cuda("NVIDIA GPU", sm_version, 80, (sm_version < 80 ? 64 : 99) * kKibibyte, 6 * kMebibyte, 0.8e6);
}

}  // namespace opgraph
