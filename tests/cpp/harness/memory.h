#pragma once

#include <cstdint>
#include <vector>

#include "harness/image.h"
#include "runtime/device.h"

namespace opgraph::testing {

/// The bytes of each argument, by ascending uid.
using Snapshot = std::vector<std::vector<uint8_t>>;

/// The buffers of one call: the images on a device, and a poisoned workspace.
class Memory {
 public:
  /// Without guards each allocation ends with its last element, so that a sanitizer sees any access past it.
  Memory(const Handle& handle, const std::vector<Image>& images, int64_t workspace_byte_size, bool has_guards = true);

  UidMap& pack() { return pack_; }
  void* workspace() const { return allocations_.back().data(); }

  /// Overwrites every argument on the device.
  void poison();
  /// Waits for the device. Throws if the memory past the workspace was written.
  Snapshot download() const;

 private:
  runtime::Queue queue_;
  int64_t workspace_byte_size_;
  Snapshot host_bytes_;
  std::vector<runtime::Allocation> allocations_;
  UidMap pack_;
};

}  // namespace opgraph::testing
