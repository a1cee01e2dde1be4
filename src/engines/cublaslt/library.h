// cuBLASLt, opened at run time.
#pragma once

#include <cublasLt.h>

#include "core/shared_library.h"

namespace opgraph::cublaslt {

struct Library {
  SharedLibrary library{{"libcublasLt.so.13", "libcublasLt.so.12"}};

  OPGRAPH_IMPORT(cublasLtCreate);
  OPGRAPH_IMPORT(cublasLtGetVersion);
  OPGRAPH_IMPORT(cublasLtGetStatusString);
  OPGRAPH_IMPORT(cublasLtMatrixLayoutInit_internal);
  OPGRAPH_IMPORT(cublasLtMatrixLayoutSetAttribute);
  OPGRAPH_IMPORT(cublasLtMatmulDescInit_internal);
  OPGRAPH_IMPORT(cublasLtMatmulDescSetAttribute);
  OPGRAPH_IMPORT(cublasLtMatmulPreferenceInit_internal);
  OPGRAPH_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  OPGRAPH_IMPORT(cublasLtMatmulAlgoCheck);
  OPGRAPH_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  OPGRAPH_IMPORT(cublasLtMatmul);
};

/// Declines if the library is missing.
const Library& library();

/// Fails with CUDA_API_FAILED unless `status` is success. `action` completes the sentence "cuBLASLt could not ...".
void check(cublasStatus_t status, const char* action);

/// The handle of the thread's CUDA context, which lives as long as the process; null if there is no such context.
cublasLtHandle_t current_handle();

}  // namespace opgraph::cublaslt
