// For the samples that call the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "utils/sample.h"

#define REQUIRE_CUDA(call) REQUIRE(std::string(cudaGetErrorName(call)) == "cudaSuccess")
