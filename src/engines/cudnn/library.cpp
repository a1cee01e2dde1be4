#include "engines/cudnn/library.h"

#include <array>
#include <map>

#include "core/error.h"
#include "cuda/driver.h"
#include "graph/version.h"

namespace opgraph::cudnn {
namespace {

/// The oldest release with which the patterns of this engine have been tested.
constexpr size_t kOldestVersion = 91400;

/// Creating a handle allocates, which a capture on this thread would otherwise forbid.
cudnnHandle_t create_handle() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cudnnHandle_t handle = nullptr;
  cuda::driver().cuThreadExchangeStreamCaptureMode(&mode);
  const cudnnStatus_t status = library().cudnnCreate(&handle);
  cuda::driver().cuThreadExchangeStreamCaptureMode(&mode);
  check(status, "create a handle");
  return handle;
}

}  // namespace

const Library& library() {
  // Never destroyed: kernels in other static objects still need it at exit.
  static const Library& opened = *[] {
    const Library api;
    decline_unless(api.cudnnGetVersion() >= kOldestVersion, "cuDNN is at ", version_text(api.cudnnGetVersion()),
                   "; it must be ", version_text(kOldestVersion), " or later");
    return new Library(api);
  }();
  return opened;
}

std::string library_version() { return version_text(library().cudnnGetVersion()); }

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> reason{};
  library().cudnnGetLastErrorString(reason.data(), reason.size());
  fail(ErrorCode::CUDNN_BACKEND_API_FAILED, "cuDNN could not ", action, ": ", library().cudnnGetErrorString(status),
       ' ', reason.data());
}

Handle& current_handle() {
  static std::mutex mutex;
  static auto& handles = *new std::map<CUcontext, Handle>;
  CUcontext context = nullptr;
  cuda::check(cuda::driver().cuCtxGetCurrent(&context), "find the current context");
  const std::lock_guard lock(mutex);
  Handle& handle = handles[context];
  if (handle.raw == nullptr) handle.raw = create_handle();
  return handle;
}

}  // namespace opgraph::cudnn
