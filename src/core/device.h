#pragma once

#include <cstdint>
#include <string>

namespace opgraph {

enum class DeviceKind { CPU, CUDA };

/// What planning knows of a device. It is a plain value, so a GPU can be planned for where there is none.
struct Device {
  DeviceKind kind = DeviceKind::CPU;
  int index = 0;
  std::string name;
  int sm_version = 0;                   ///< major * 10 + minor
  int core_count = 1;                   ///< multiprocessors, or CPU threads
  int64_t shared_memory_byte_size = 0;  ///< the most that one block may opt in to
  int64_t cache_byte_size = 0;          ///< of the last level

  // The cost model's rates. Times are in microseconds.
  double launch_time = 0;
  double bytes_per_time = 1;
  double float_operations_per_time = 1;   ///< float32, outside the tensor cores
  double tensor_operations_per_time = 1;  ///< 16-bit matrix products

  bool is_cuda() const { return kind == DeviceKind::CUDA; }
  /// "cpu" or "cuda:1".
  std::string label() const;
  bool operator==(const Device&) const = default;

  /// This machine's processor.
  static Device cpu();
  /// A GPU with the given hardware; its rates are estimated from it.
  static Device cuda(std::string name, int sm_version, int core_count, int64_t shared_memory_byte_size,
                     int64_t cache_byte_size, double peak_bytes_per_time);
  /// The data-centre GPU of a generation, such as the H100 for 90, for planning with no device.
  static Device typical_cuda(int sm_version);
};

}  // namespace opgraph
