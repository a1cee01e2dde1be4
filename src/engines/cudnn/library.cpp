#include "engines/cudnn/library.h"

#include <array>
#include <map>
#include <thread>
#include <utility>

#include "core/error.h"
#include "cuda/driver.h"
#include "graph/version.h"

namespace opgraph::cudnn {
namespace {

/// The oldest release with which the patterns of this engine have been tested.
constexpr size_t kOldestVersion = 91400;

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

Handle& current_handle(bool is_capturing) {
  static std::mutex mutex;
  static auto& handles = *new std::map<std::pair<CUcontext, std::thread::id>, Handle>;
  CUcontext context = nullptr;
  cuda::check(cuda::driver().cuCtxGetCurrent(&context), "find the current context");
  const std::lock_guard lock(mutex);
  Handle& handle = handles[{context, is_capturing ? std::this_thread::get_id() : std::thread::id()}];
  if (handle.raw == nullptr) {
    const cuda::RelaxedCapture relaxed;
    check(library().cudnnCreate(&handle.raw), "create a handle");
  }
  return handle;
}

}  // namespace opgraph::cudnn
