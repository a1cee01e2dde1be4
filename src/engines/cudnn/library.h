// cuDNN, opened at run time.
#pragma once

#include <cudnn_graph.h>

#include <mutex>
#include <string>

#include "core/shared_library.h"

namespace opgraph::cudnn {

struct Library {
  SharedLibrary library{{"libcudnn.so.9"}};

  OPGRAPH_IMPORT(cudnnGetVersion);
  OPGRAPH_IMPORT(cudnnGetErrorString);
  OPGRAPH_IMPORT(cudnnGetLastErrorString);
  OPGRAPH_IMPORT(cudnnCreate);
  OPGRAPH_IMPORT(cudnnSetStream);
  OPGRAPH_IMPORT(cudnnBackendCreateDescriptor);
  OPGRAPH_IMPORT(cudnnBackendDestroyDescriptor);
  OPGRAPH_IMPORT(cudnnBackendSetAttribute);
  OPGRAPH_IMPORT(cudnnBackendGetAttribute);
  OPGRAPH_IMPORT(cudnnBackendFinalize);
  OPGRAPH_IMPORT(cudnnBackendExecute);
};

/// Declines if cuDNN is missing or too old.
const Library& library();

/// As "9.19.0".
std::string library_version();

/// Fails with CUDNN_BACKEND_API_FAILED unless `status` is success. `action` completes "cuDNN could not ...".
void check(cudnnStatus_t status, const char* action);

/// A handle holds its stream, so it is used under its lock.
struct Handle {
  cudnnHandle_t raw = nullptr;
  std::mutex mutex;
};

/// The handle of the thread's CUDA context, made on first need and kept for good. Some engines fork to streams of the
/// handle's, which then belong to a capture until it ends; so each thread that captures has a handle for that alone.
Handle& current_handle(bool is_capturing = false);

}  // namespace opgraph::cudnn
