#include "engines/cublaslt/library.h"

#include <map>
#include <mutex>

#include "core/error.h"
#include "cuda/driver.h"

namespace opgraph::cublaslt {
namespace {

CUcontext current_context() {
  CUcontext context = nullptr;
  try {
    cuda::driver().cuCtxGetCurrent(&context);
  } catch (const Error&) {
    return nullptr;
  }
  return context;
}

}  // namespace

const Library& library() {
  static const Library& opened = *new Library;
  return opened;
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorCode::CUDA_API_FAILED, "cuBLASLt could not ", action, ": ", library().cublasLtGetStatusString(status));
}

cublasLtHandle_t current_handle() {
  static std::mutex mutex;
  static auto& handles = *new std::map<CUcontext, cublasLtHandle_t>;
  CUcontext context = current_context();
  if (context == nullptr) return nullptr;
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[context];
  if (handle == nullptr) {
    const cuda::RelaxedCapture relaxed;
    check(library().cublasLtCreate(&handle), "start");
  }
  return handle;
}

}  // namespace opgraph::cublaslt
