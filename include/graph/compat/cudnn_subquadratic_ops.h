// cuDNN's C calls for causal convolution, served by opgraph.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include "graph/causal_conv1d.h"
#include "legacy/c_enums.h"

#if CUDNN_VERSION >= 92200 && __has_include_next(<cudnn_subquadratic_ops.h>)
#include_next <cudnn_subquadratic_ops.h>
#else
enum cudnnCausalConv1dActivation_t { CUDNN_CAUSAL_CONV1D_ACTIVATION_IDENTITY, CUDNN_CAUSAL_CONV1D_ACTIVATION_SILU };
#endif

// Macros, so that they win over cuDNN's own declarations where it has them.
#define cudnnCausalConv1dForward opgraph_causal_conv1d_forward
#define cudnnCausalConv1dBackward opgraph_causal_conv1d_backward

namespace opgraph::compat {

inline DataType float_type(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) return DataType::FLOAT;
  if (type == CUDNN_DATA_DOUBLE) return DataType::DOUBLE;
  if (type == CUDNN_DATA_HALF) return DataType::HALF;
  return type == CUDNN_DATA_BFLOAT16 ? DataType::BFLOAT16 : DataType::NOT_SET;
}

inline PointwiseMode activation_mode(int activation) {
  if (activation == CUDNN_CAUSAL_CONV1D_ACTIVATION_IDENTITY) return PointwiseMode::IDENTITY;
  return activation == CUDNN_CAUSAL_CONV1D_ACTIVATION_SILU ? PointwiseMode::SWISH_FWD : PointwiseMode::NOT_SET;
}

}  // namespace opgraph::compat

inline cudnnStatus_t cudnnCausalConv1dForward(cudaStream_t stream, const void* x, const void* w, const void* bias,
                                              void* y, int batch, int dim, int seq_len, int kernel_size,
                                              cudnnDataType_t type, int activation) {
  using namespace opgraph::compat;
  const opgraph::CausalConv1d conv = {batch, dim, seq_len, kernel_size, float_type(type), activation_mode(activation)};
  return cudnn_status(conv.forward(opgraph::Handle().set_stream(stream), x, w, bias, y));
}

inline cudnnStatus_t cudnnCausalConv1dBackward(cudaStream_t stream, const void* x, const void* w, const void* bias,
                                               const void* dy, void* dx, void* dw, void* dbias, int batch, int dim,
                                               int seq_len, int kernel_size, cudnnDataType_t type,
                                               cudnnDataType_t dw_type, int activation) {
  using namespace opgraph::compat;
  const opgraph::CausalConv1d conv = {batch, dim, seq_len, kernel_size, float_type(type), activation_mode(activation)};
  return cudnn_status(
      conv.backward(opgraph::Handle().set_stream(stream), x, w, bias, dy, dx, dw, dbias, float_type(dw_type)));
}
