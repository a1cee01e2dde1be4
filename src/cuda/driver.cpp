#include "cuda/driver.h"

#include <optional>

#include "core/error.h"
#include "core/parallel.h"

namespace opgraph::cuda {
namespace {

std::string describe(const Driver& api, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return name == nullptr || text == nullptr ? concat("error ", static_cast<int>(result))
                                            : concat(text, " (", name, ')');
}

/// The outcome of the one attempt to open the driver.
struct Opened {
  std::optional<Driver> api;
  std::string failure;

  Opened() {
    try {
      const CUresult result = api.emplace().cuInit(0);
      if (result != CUDA_SUCCESS) decline(describe(*api, result));
    } catch (const Error& error) {
      api.reset();
      failure = error.what();
    }
  }
};

}  // namespace

const Driver& driver() {
  // Never destroyed: kernels in other static objects still need the driver at exit.
  static const Opened& opened = *new Opened;
  if (!opened.api) fail(ErrorCode::INVALID_CUDA_DEVICE, "there is no usable CUDA device: ", opened.failure);
  return *opened.api;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const bool is_inherited = result == CUDA_ERROR_NOT_INITIALIZED && is_forked_child();
  fail(ErrorCode::CUDA_API_FAILED, "CUDA could not ", action, ": ", describe(driver(), result),
       is_inherited ? "; a forked child cannot use CUDA if its parent has: spawn the process, or use the CPU" : "");
}

}  // namespace opgraph::cuda
