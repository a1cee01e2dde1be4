#include "graph/buffer.h"

#include "api/boundary.h"
#include "api/handle.h"

namespace opgraph {

struct Buffer::State {
  runtime::Queue queue;
  int64_t byte_size;
  runtime::Allocation allocation;

  Status copy(void* to, const void* from) const {
    return api::guarded(ErrorCode::CUDA_API_FAILED, [&] {
      require(to != nullptr && from != nullptr, ErrorCode::INVALID_VALUE, "the host address of a copy is null");
      runtime::copy_bytes(queue, to, from, byte_size);
      runtime::synchronize(queue);
    });
  }
};

Buffer::Buffer() = default;
Buffer::Buffer(Buffer&& other) noexcept = default;
Buffer& Buffer::operator=(Buffer&& other) noexcept = default;
Buffer::~Buffer() = default;

Status Buffer::allocate(const Handle& handle, int64_t byte_size) {
  state_.reset();
  return api::guarded(ErrorCode::INVALID_VALUE, [&] {
    require(byte_size >= 0, ErrorCode::INVALID_VALUE, "a buffer cannot have ", byte_size, " bytes");
    if (byte_size == 0) return;
    const runtime::Queue queue = HandleAccess::queue(handle);
    state_ = std::make_unique<State>(State{queue, byte_size, runtime::Allocation(queue, byte_size)});
  });
}

void* Buffer::data() const { return state_ ? state_->allocation.data() : nullptr; }
int64_t Buffer::byte_size() const { return state_ ? state_->byte_size : 0; }

Status Buffer::fill(uint8_t byte) {
  return api::guarded(ErrorCode::CUDA_API_FAILED, [&] {
    if (state_) runtime::fill_bytes(state_->queue, data(), byte, byte_size());
  });
}

Status Buffer::copy_from_host(const void* host_ptr) { return state_ ? state_->copy(data(), host_ptr) : Status(); }
Status Buffer::copy_to_host(void* host_ptr) const { return state_ ? state_->copy(host_ptr, data()) : Status(); }

}  // namespace opgraph
