#pragma once

#include <cstdint>
#include <memory>

#include "graph/handle.h"
#include "graph/status.h"

namespace opgraph {

/// Owns memory on a handle's device, so that a program can run on a GPU or a CPU without the CUDA runtime.
class Buffer {
 public:
  Buffer();
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  /// Replaces the memory with new memory, aligned to 256 bytes and holding junk. On a GPU it is allocated, filled,
  /// copied and freed in the order of the handle's stream, which must outlive it.
  Status allocate(const Handle& handle, int64_t byte_size);

  void* data() const;
  int64_t byte_size() const;

  Status fill(uint8_t byte);
  /// Both copy `byte_size()` bytes, and wait until they have.
  Status copy_from_host(const void* host_ptr);
  Status copy_to_host(void* host_ptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opgraph
