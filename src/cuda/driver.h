// The CUDA driver, opened at run time. This folder is built only where there is a CUDA toolkit.
#pragma once

#include <cuda.h>

#include "core/shared_library.h"

namespace opgraph::cuda {

struct Driver {
  SharedLibrary library{{"libcuda.so.1"}};

  OPGRAPH_IMPORT(cuInit);
  OPGRAPH_IMPORT(cuGetErrorName);
  OPGRAPH_IMPORT(cuGetErrorString);

  OPGRAPH_IMPORT(cuDeviceGet);
  OPGRAPH_IMPORT(cuDeviceGetCount);
  OPGRAPH_IMPORT(cuDeviceGetName);
  OPGRAPH_IMPORT(cuDeviceGetAttribute);
  OPGRAPH_IMPORT(cuDevicePrimaryCtxRetain);
  OPGRAPH_IMPORT(cuCtxGetCurrent);
  OPGRAPH_IMPORT(cuCtxSetCurrent);
  OPGRAPH_IMPORT(cuCtxGetDevice);

  OPGRAPH_IMPORT(cuMemAlloc);
  OPGRAPH_IMPORT(cuMemFree);
  OPGRAPH_IMPORT(cuMemAllocAsync);
  OPGRAPH_IMPORT(cuMemFreeAsync);
  OPGRAPH_IMPORT(cuMemcpyAsync);
  OPGRAPH_IMPORT(cuMemsetD8Async);
  OPGRAPH_IMPORT(cuTensorMapEncodeTiled);
  OPGRAPH_IMPORT(cuTensorMapEncodeIm2col);

  OPGRAPH_IMPORT(cuLibraryLoadData);
  OPGRAPH_IMPORT(cuLibraryUnload);
  OPGRAPH_IMPORT(cuLibraryGetKernel);
  OPGRAPH_IMPORT(cuKernelGetFunction);
  OPGRAPH_IMPORT(cuKernelSetAttribute);
  OPGRAPH_IMPORT(cuLaunchKernelEx);

  OPGRAPH_IMPORT(cuStreamCreate);
  OPGRAPH_IMPORT(cuStreamDestroy);
  OPGRAPH_IMPORT(cuStreamSynchronize);
  OPGRAPH_IMPORT(cuStreamGetCaptureInfo_v3);
  OPGRAPH_IMPORT(cuStreamBeginCaptureToGraph);
  OPGRAPH_IMPORT(cuStreamEndCapture);
  OPGRAPH_IMPORT(cuThreadExchangeStreamCaptureMode);
  OPGRAPH_IMPORT(cuEventCreate);
  OPGRAPH_IMPORT(cuEventDestroy);
  OPGRAPH_IMPORT(cuEventRecord);
  OPGRAPH_IMPORT(cuEventRecordWithFlags);
  OPGRAPH_IMPORT(cuEventSynchronize);
  OPGRAPH_IMPORT(cuEventElapsedTime);

  OPGRAPH_IMPORT(cuGraphCreate);
  OPGRAPH_IMPORT(cuGraphDestroy);
  OPGRAPH_IMPORT(cuGraphGetNodes);
  OPGRAPH_IMPORT(cuGraphDestroyNode);
  OPGRAPH_IMPORT(cuGraphNodeGetType);
  OPGRAPH_IMPORT(cuGraphNodeGetDependencies_v2);
  OPGRAPH_IMPORT(cuGraphKernelNodeGetAttribute);
  OPGRAPH_IMPORT(cuGraphKernelNodeGetParams);
  OPGRAPH_IMPORT(cuGraphKernelNodeSetParams);
  OPGRAPH_IMPORT(cuGraphMemsetNodeGetParams);
  OPGRAPH_IMPORT(cuGraphMemsetNodeSetParams);
  OPGRAPH_IMPORT(cuGraphMemcpyNodeGetParams);
  OPGRAPH_IMPORT(cuGraphMemcpyNodeSetParams);
  OPGRAPH_IMPORT(cuGraphInstantiate);
  OPGRAPH_IMPORT(cuGraphLaunch);
  OPGRAPH_IMPORT(cuGraphExecDestroy);
  OPGRAPH_IMPORT(cuGraphRetainUserObject);
  OPGRAPH_IMPORT(cuUserObjectCreate);
  OPGRAPH_IMPORT(cuUserObjectRelease);
};

/// The initialised driver. Fails with INVALID_CUDA_DEVICE, saying why, if there is none.
const Driver& driver();

/// Fails with CUDA_API_FAILED unless `result` is success. `action` completes the sentence "CUDA could not ...".
void check(CUresult result, const char* action);

/// While it lasts, this thread may allocate, free and wait without ending a capture that is under way, in any thread.
class RelaxedCapture {
 public:
  RelaxedCapture() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& api_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace opgraph::cuda
