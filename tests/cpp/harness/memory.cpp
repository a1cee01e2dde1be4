#include "harness/memory.h"

#include <algorithm>
#include <stdexcept>

namespace opgraph::testing {

Memory::Memory(const Handle& handle, const std::vector<Image>& images, int64_t workspace_byte_size, bool has_guards)
    : queue_{handle.is_cuda() ? DeviceKind::CUDA : DeviceKind::CPU, handle.device_index(), handle.get_stream()},
      workspace_byte_size_(workspace_byte_size) {
  const int64_t guard_cut = has_guards ? 0 : kGuardByteSize;
  host_bytes_.reserve(images.size());
  for (const Image& image : images) {
    std::vector<uint8_t>& bytes =
        host_bytes_.emplace_back(image.bytes().begin() + guard_cut, image.bytes().end() - guard_cut);
    void* device_ptr = allocations_.emplace_back(queue_, std::ssize(bytes)).data();
    runtime::copy_bytes(queue_, device_ptr, bytes.data(), std::ssize(bytes));
    uint8_t* base_ptr = image.argument().is_on_host ? bytes.data() : static_cast<uint8_t*>(device_ptr);
    pack_[image.argument().uid] = base_ptr + (image.byte_off() - guard_cut);
  }
  const int64_t byte_size = workspace_byte_size + kGuardByteSize - guard_cut;
  runtime::fill_bytes(queue_, allocations_.emplace_back(queue_, byte_size).data(), kPoison, byte_size);
}

void Memory::poison() {
  for (size_t idx = 0; idx < host_bytes_.size(); ++idx) {
    runtime::fill_bytes(queue_, allocations_[idx].data(), kPoison, std::ssize(host_bytes_[idx]));
  }
}

Snapshot Memory::download() const {
  Snapshot snapshot = host_bytes_;
  for (size_t idx = 0; idx < snapshot.size(); ++idx) {
    runtime::copy_bytes(queue_, snapshot[idx].data(), allocations_[idx].data(), std::ssize(snapshot[idx]));
  }
  std::vector<uint8_t> guard(kGuardByteSize);
  runtime::copy_bytes(queue_, guard.data(), static_cast<uint8_t*>(workspace()) + workspace_byte_size_, kGuardByteSize);
  runtime::synchronize(queue_);
  if (guard != std::vector<uint8_t>(kGuardByteSize, kPoison)) throw std::runtime_error("the workspace was overrun");
  return snapshot;
}

}  // namespace opgraph::testing
