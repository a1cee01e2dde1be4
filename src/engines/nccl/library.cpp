#include "engines/nccl/library.h"

#include "core/error.h"

namespace opgraph::nccl {

const Library& library() {
  static const Library& opened = *new Library;  // outlives the static objects that hold communicators
  return opened;
}

void check(Result result, const char* action) {
  if (result == Result::SUCCESS) return;
  fail(ErrorCode::CUDA_API_FAILED, "NCCL could not ", action, ": ", library().error_string(result));
}

}  // namespace opgraph::nccl
