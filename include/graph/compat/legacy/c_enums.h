// The C enumerations that the v0.x builders take. Where there is no cudnn.h they are declared here, so that a program
// can still run on the CPU. Elsewhere only their text is kept: an older cudnn.h may lack some of the names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend.h"

#if __has_include(<cudnn.h>) && __has_include(<cuda_runtime.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cudnn.h>
#define OPGRAPH_DECLARE_C_ENUM(...)
#else
/// A null handle runs graphs on the default device.
using cudnnHandle_t = struct cudnnContext*;
using cudnnBackendDescriptor_t = void*;
struct cudnnFraction_t {
  int64_t numerator;
  int64_t denominator;
};
#define CUDNN_DIM_MAX 8
#define OPGRAPH_DECLARE_C_ENUM(Name, ...) enum Name : int { __VA_ARGS__ };
#endif

#define OPGRAPH_C_ENUM(Name, ...)                                         \
  OPGRAPH_DECLARE_C_ENUM(Name, __VA_ARGS__)                               \
  namespace opgraph::compat {                                             \
  constexpr std::string_view c_enumerators(Name) { return #__VA_ARGS__; } \
  }

OPGRAPH_C_ENUM(cudnnStatus_t, CUDNN_STATUS_SUCCESS, CUDNN_STATUS_NOT_INITIALIZED = 1001, CUDNN_STATUS_VERSION_MISMATCH,
               CUDNN_STATUS_BAD_PARAM = 2000, CUDNN_STATUS_INVALID_VALUE, CUDNN_STATUS_NOT_SUPPORTED = 3000,
               CUDNN_STATUS_ARCH_MISMATCH = 3007, CUDNN_STATUS_INTERNAL_ERROR = 4000, CUDNN_STATUS_ALLOC_FAILED = 4003,
               CUDNN_STATUS_EXECUTION_FAILED = 5000)

OPGRAPH_C_ENUM(cudnnDataType_t, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_INT8, CUDNN_DATA_INT32,
               CUDNN_DATA_INT8x4, CUDNN_DATA_UINT8, CUDNN_DATA_UINT8x4, CUDNN_DATA_INT8x32, CUDNN_DATA_BFLOAT16,
               CUDNN_DATA_INT64, CUDNN_DATA_BOOLEAN, CUDNN_DATA_FP8_E4M3, CUDNN_DATA_FP8_E5M2,
               CUDNN_DATA_FAST_FLOAT_FOR_FP8, CUDNN_DATA_FP8_E8M0, CUDNN_DATA_FP4_E2M1, CUDNN_DATA_INT4,
               CUDNN_DATA_UINT4, CUDNN_DATA_UINT32, CUDNN_DATA_COMPLEX_FP32, CUDNN_DATA_COMPLEX_FP64)

OPGRAPH_C_ENUM(cudnnPointwiseMode_t, CUDNN_POINTWISE_ADD, CUDNN_POINTWISE_MUL, CUDNN_POINTWISE_MIN, CUDNN_POINTWISE_MAX,
               CUDNN_POINTWISE_SQRT, CUDNN_POINTWISE_ADD_SQUARE, CUDNN_POINTWISE_DIV, CUDNN_POINTWISE_MOD,
               CUDNN_POINTWISE_POW, CUDNN_POINTWISE_SUB, CUDNN_POINTWISE_ABS, CUDNN_POINTWISE_CEIL, CUDNN_POINTWISE_COS,
               CUDNN_POINTWISE_EXP, CUDNN_POINTWISE_FLOOR, CUDNN_POINTWISE_LOG, CUDNN_POINTWISE_NEG,
               CUDNN_POINTWISE_RSQRT, CUDNN_POINTWISE_SIN, CUDNN_POINTWISE_TAN, CUDNN_POINTWISE_ERF,
               CUDNN_POINTWISE_IDENTITY, CUDNN_POINTWISE_RECIPROCAL, CUDNN_POINTWISE_ATAN2,
               CUDNN_POINTWISE_RELU_FWD = 100, CUDNN_POINTWISE_TANH_FWD, CUDNN_POINTWISE_SIGMOID_FWD,
               CUDNN_POINTWISE_ELU_FWD, CUDNN_POINTWISE_GELU_FWD, CUDNN_POINTWISE_SOFTPLUS_FWD,
               CUDNN_POINTWISE_SWISH_FWD, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, CUDNN_POINTWISE_RELU_BWD = 200,
               CUDNN_POINTWISE_TANH_BWD, CUDNN_POINTWISE_SIGMOID_BWD, CUDNN_POINTWISE_ELU_BWD, CUDNN_POINTWISE_GELU_BWD,
               CUDNN_POINTWISE_SOFTPLUS_BWD, CUDNN_POINTWISE_SWISH_BWD, CUDNN_POINTWISE_GELU_APPROX_TANH_BWD,
               CUDNN_POINTWISE_CMP_EQ = 300, CUDNN_POINTWISE_CMP_NEQ, CUDNN_POINTWISE_CMP_GT, CUDNN_POINTWISE_CMP_GE,
               CUDNN_POINTWISE_CMP_LT, CUDNN_POINTWISE_CMP_LE, CUDNN_POINTWISE_LOGICAL_AND = 400,
               CUDNN_POINTWISE_LOGICAL_OR, CUDNN_POINTWISE_LOGICAL_NOT, CUDNN_POINTWISE_GEN_INDEX = 501,
               CUDNN_POINTWISE_BINARY_SELECT = 601)

OPGRAPH_C_ENUM(cudnnReduceTensorOp_t, CUDNN_REDUCE_TENSOR_ADD, CUDNN_REDUCE_TENSOR_MUL, CUDNN_REDUCE_TENSOR_MIN,
               CUDNN_REDUCE_TENSOR_MAX, CUDNN_REDUCE_TENSOR_AMAX, CUDNN_REDUCE_TENSOR_AVG, CUDNN_REDUCE_TENSOR_NORM1,
               CUDNN_REDUCE_TENSOR_NORM2, CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS)

OPGRAPH_C_ENUM(cudnnResampleMode_t, CUDNN_RESAMPLE_NEAREST, CUDNN_RESAMPLE_BILINEAR, CUDNN_RESAMPLE_AVGPOOL,
               CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING = 2, CUDNN_RESAMPLE_MAXPOOL,
               CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING)

OPGRAPH_C_ENUM(cudnnPaddingMode_t, CUDNN_ZERO_PAD, CUDNN_NEG_INF_PAD, CUDNN_EDGE_VAL_PAD)
OPGRAPH_C_ENUM(cudnnConvolutionMode_t, CUDNN_CONVOLUTION, CUDNN_CROSS_CORRELATION)
OPGRAPH_C_ENUM(cudnnNanPropagation_t, CUDNN_NOT_PROPAGATE_NAN, CUDNN_PROPAGATE_NAN)
OPGRAPH_C_ENUM(cudnnTensorFormat_t, CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC, CUDNN_TENSOR_NCHW_VECT_C)
OPGRAPH_C_ENUM(cudnnGenStatsMode_t, CUDNN_GENSTATS_SUM_SQSUM)
OPGRAPH_C_ENUM(cudnnBackendNormFwdPhase_t, CUDNN_NORM_FWD_INFERENCE, CUDNN_NORM_FWD_TRAINING)
OPGRAPH_C_ENUM(cudnnBackendKnobType_t, CUDNN_KNOB_TYPE_KERNEL_CFG = 24)

OPGRAPH_C_ENUM(cudnnBnFinalizeStatsMode_t, CUDNN_BN_FINALIZE_STATISTICS_TRAINING,
               CUDNN_BN_FINALIZE_STATISTICS_INFERENCE)

OPGRAPH_C_ENUM(cudnnRngDistribution_t, CUDNN_RNG_DISTRIBUTION_BERNOULLI, CUDNN_RNG_DISTRIBUTION_UNIFORM,
               CUDNN_RNG_DISTRIBUTION_NORMAL)

OPGRAPH_C_ENUM(cudnnBackendNormMode_t, CUDNN_LAYER_NORM, CUDNN_INSTANCE_NORM, CUDNN_BATCH_NORM, CUDNN_GROUP_NORM,
               CUDNN_RMS_NORM, CUDNN_ADA_LAYER_NORM)

OPGRAPH_C_ENUM(cudnnBackendTensorReordering_t, CUDNN_TENSOR_REORDERING_NONE, CUDNN_TENSOR_REORDERING_INT8x32,
               CUDNN_TENSOR_REORDERING_F16x16, CUDNN_TENSOR_REORDERING_F8_128x4)

OPGRAPH_C_ENUM(cudnnBackendHeurMode_t, CUDNN_HEUR_MODE_INSTANT, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK,
               CUDNN_HEUR_MODE_A)

OPGRAPH_C_ENUM(cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
               CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
               CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_WINOGRAD,
               CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
               CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)

OPGRAPH_C_ENUM(cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION,
               CUDNN_BEHAVIOR_NOTE_REQUIRES_FILTER_INT8x32_REORDER, CUDNN_BEHAVIOR_NOTE_REQUIRES_BIAS_INT8x32_REORDER,
               CUDNN_BEHAVIOR_NOTE_SUPPORTS_CUDA_GRAPH_NATIVE_API, CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY)

OPGRAPH_C_ENUM(cudnnBackendDescriptorType_t, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
               CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR = 19,
               CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR = 22, CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR = 25, CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_CONCAT_DESCRIPTOR, CUDNN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR, CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
               CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR = 33,
               CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR = 35)

#undef OPGRAPH_C_ENUM
#undef OPGRAPH_DECLARE_C_ENUM

namespace opgraph::compat {

/// An enumerator that converts from and to both opgraph's enumeration and cuDNN's.
template <class Ours, class Theirs>
class Either {
 public:
  Either(Ours value) : value_(value) {}
  Either(Theirs value)
      : value_(static_cast<Ours>(legacy::from_c_enumerator(c_enumerators(value), value, enumerator_names(Ours())))) {}

  operator Ours() const { return value_; }
  operator Theirs() const {
    const int index = static_cast<int>(value_);
    return static_cast<Theirs>(legacy::to_c_enumerator(c_enumerators(Theirs()), index, enumerator_names(value_)));
  }

 private:
  Ours value_;
};

using AnyBehaviorNote = Either<BehaviorNote, cudnnBackendBehaviorNote_t>;
using AnyConvolutionMode = Either<ConvolutionMode, cudnnConvolutionMode_t>;
using AnyDataType = Either<DataType, cudnnDataType_t>;
using AnyDescriptorType = Either<DescriptorType, cudnnBackendDescriptorType_t>;
using AnyDistribution = Either<RngDistribution, cudnnRngDistribution_t>;
using AnyHeurMode = Either<HeurMode, cudnnBackendHeurMode_t>;
using AnyNormMode = Either<NormMode, cudnnBackendNormMode_t>;
using AnyNormPhase = Either<NormFwdPhase, cudnnBackendNormFwdPhase_t>;
using AnyNumericalNote = Either<NumericalNote, cudnnBackendNumericalNote_t>;
using AnyPaddingMode = Either<PaddingMode, cudnnPaddingMode_t>;
using AnyPointwiseMode = Either<PointwiseMode, cudnnPointwiseMode_t>;
using AnyReductionMode = Either<ReductionMode, cudnnReduceTensorOp_t>;
using AnyReordering = Either<TensorReordering, cudnnBackendTensorReordering_t>;
using AnyResampleMode = Either<ResampleMode, cudnnResampleMode_t>;

template <class Enum>
std::string c_name(Enum value) {
  return legacy::c_enumerator_name(c_enumerators(value), value);
}

inline cudnnStatus_t cudnn_status(const Status& status) {
  switch (status.code) {
    case ErrorCode::OK:
      return CUDNN_STATUS_SUCCESS;
    case ErrorCode::GRAPH_NOT_SUPPORTED:
    case ErrorCode::HEURISTIC_QUERY_FAILED:
    case ErrorCode::GRAPH_EXECUTION_PLAN_CREATION_FAILED:
      return CUDNN_STATUS_NOT_SUPPORTED;
    case ErrorCode::GRAPH_EXECUTION_FAILED:
    case ErrorCode::CUDA_API_FAILED:
    case ErrorCode::CUDNN_BACKEND_API_FAILED:
    case ErrorCode::NVRTC_COMPILATION_FAILED:
      return CUDNN_STATUS_EXECUTION_FAILED;
    default:
      return CUDNN_STATUS_BAD_PARAM;
  }
}

}  // namespace opgraph::compat
