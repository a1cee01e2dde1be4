#include "api/handle.h"

#include "api/boundary.h"
#include "core/shared_library.h"

namespace opgraph {
namespace {

void* stream_of(cudnnContext* cudnn_handle) {
  using GetStream = int (*)(cudnnContext*, void**);
  static const auto get_stream =
      reinterpret_cast<GetStream>(SharedLibrary({"libcudnn.so.9", "libcudnn.so.8"}).symbol("cudnnGetStream"));
  void* stream = nullptr;
  const int status = get_stream(cudnn_handle, &stream);
  if (status != 0) fail(ErrorCode::HANDLE_ERROR, "cuDNN would not give the handle's stream: its status was ", status);
  return stream;
}

}  // namespace

Handle::Handle() : Handle(static_cast<cudnnContext*>(nullptr)) {}

Handle::Handle(cudnnContext* cudnn_handle)
    : device_index_(cudnn_handle != nullptr || runtime::cuda_device_count() > 0 ? kCurrentGpu : kCpu),
      cudnn_handle_(cudnn_handle) {}

Handle Handle::cuda(int device_index, CUstream_st* stream) {
  return {device_index >= 0 ? device_index : kInvalidGpu, stream};
}

Status Handle::status() const {
  return api::guarded(ErrorCode::HANDLE_ERROR, [&] {
    HandleAccess::device(*this);
    HandleAccess::queue(*this);
  });
}

int Handle::device_index() const {
  if (device_index_ == kInvalidGpu) return -1;
  if (device_index_ == kCurrentGpu && runtime::cuda_device_count() > 0) return runtime::current_cuda_device();
  return device_index_ >= 0 ? device_index_ : 0;
}

Handle& Handle::set_stream(CUstream_st* stream) {
  stream_ = stream;
  cudnn_handle_ = nullptr;
  return *this;
}

CUstream_st* Handle::get_stream() const {
  void* stream = nullptr;
  const Status status = api::guarded(ErrorCode::HANDLE_ERROR, [&] { stream = HandleAccess::queue(*this).stream; });
  return status.is_good() ? static_cast<CUstream_st*>(stream) : nullptr;
}

Status Handle::synchronize() const {
  return api::guarded(ErrorCode::CUDA_API_FAILED, [&] { runtime::synchronize(HandleAccess::queue(*this)); });
}

Handle& Handle::set_communicator(const Communicator& communicator) {
  communicator_ = communicator;
  return *this;
}

runtime::Queue HandleAccess::queue(const Handle& handle) {
  const ProcessGroup* const ranks = group(handle.communicator_);
  if (!handle.is_cuda()) return {.group = ranks};
  return {DeviceKind::CUDA, handle.device_index(),
          handle.cudnn_handle_ != nullptr ? stream_of(handle.cudnn_handle_) : handle.stream_, ranks};
}

Device HandleAccess::device(const Handle& handle) {
  return handle.is_cuda() ? runtime::cuda_device(handle.device_index()) : Device::cpu();
}

}  // namespace opgraph
