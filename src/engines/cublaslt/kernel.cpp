#include "engines/cublaslt/kernel.h"

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "core/error.h"
#include "engines/cublaslt/library.h"

namespace opgraph::cublaslt {
namespace {

constexpr uint64_t kLargestScratchByteSize = 32 << 20;

cudaDataType_t cuda_type(DataType type) {
  switch (type) {
    case DataType::DOUBLE:
      return CUDA_R_64F;
    case DataType::HALF:
      return CUDA_R_16F;
    case DataType::BFLOAT16:
      return CUDA_R_16BF;
    case DataType::FP8_E4M3:
      return CUDA_R_8F_E4M3;
    case DataType::FP8_E5M2:
      return CUDA_R_8F_E5M2;
    case DataType::INT8:
      return CUDA_R_8I;
    case DataType::INT32:
      return CUDA_R_32I;
    default:
      return CUDA_R_32F;
  }
}

cublasComputeType_t compute_mode(const Problem& problem) {
  if (problem.compute_type == DataType::DOUBLE) return CUBLAS_COMPUTE_64F;
  if (problem.compute_type == DataType::INT32) return CUBLAS_COMPUTE_32I;
  return problem.should_use_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t epilogue_mode(const Problem& problem) {
  switch (problem.activation) {
    case Activation::RELU:
      return problem.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::GELU_TANH:
      return problem.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default:
      return problem.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

cublasLtMatrixLayoutOpaque_t describe_layout(const Matrix& matrix, int64_t batch_size) {
  cublasLtMatrixLayoutOpaque_t layout;
  check(library().cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, cuda_type(matrix.type), matrix.row_size,
                                                    matrix.col_size, matrix.leading_stride()),
        "describe a matrix");
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check(library().cublasLtMatrixLayoutSetAttribute(&layout, attribute, &value, sizeof value), "describe a batch");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch_size));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  return layout;
}

/// The description holds the addresses of the bias and the scales, so each launch makes its own.
template <class AddressOf>
cublasLtMatmulDescOpaque_t describe_operation(const Problem& problem, AddressOf address_of) {
  cublasLtMatmulDescOpaque_t operation;
  check(library().cublasLtMatmulDescInit_internal(&operation, sizeof operation, compute_mode(problem),
                                                  cuda_type(arithmetic_type(problem.compute_type))),
        "describe a matmul");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    const auto* bytes = static_cast<const void*>(&value);
    check(library().cublasLtMatmulDescSetAttribute(&operation, attribute, bytes, sizeof value), "describe a matmul");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, problem.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, problem.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_mode(problem));
  if (problem.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address_of(problem.bias->argument));
  if (problem.a.scale_argument >= 0) set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, address_of(problem.a.scale_argument));
  if (problem.b.scale_argument >= 0) set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, address_of(problem.b.scale_argument));
  if (problem.compute_type == DataType::FAST_FLOAT_FOR_FP8) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
  return operation;
}

cublasLtMatmulPreferenceOpaque_t describe_preference(const Problem& problem) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check(library().cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference), "describe a search");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(library().cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value),
          "describe a search");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kLargestScratchByteSize);
  // The other ways to add up a split k use atomics or round the partial sums.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, static_cast<uint32_t>(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, static_cast<uint32_t>(problem.a.stored.alignment()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, static_cast<uint32_t>(problem.b.stored.alignment()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, static_cast<uint32_t>(problem.c.value_or(problem.d).alignment()));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, static_cast<uint32_t>(problem.d.alignment()));
  return preference;
}

class MatmulKernel final : public plan::Kernel {
 public:
  MatmulKernel(Problem problem, int rank)
      : problem_(std::move(problem)),
        rank_(rank),
        layouts_{describe_layout(problem_.a.stored, problem_.batch_size),
                 describe_layout(problem_.b.stored, problem_.batch_size),
                 describe_layout(problem_.c.value_or(problem_.d), problem_.batch_size),
                 describe_layout(problem_.d, problem_.batch_size)} {
    if (current_handle() != nullptr) scratch_byte_size_ = choice().workspaceSize;
  }

  int64_t scratch_byte_size() const override { return static_cast<int64_t>(scratch_byte_size_); }

  void load() const override { choice(); }

  void launch(const plan::Launch& launch) const override {
    const auto address_of = [&](int argument) { return launch.arguments[argument]; };
    double factor = problem_.alpha;
    for (const auto& [argument, type] : problem_.alpha_factors) {
      factor *= decode(type, load_bits(type, address_of(argument), 0));
    }
    const DataType scale_type = arithmetic_type(problem_.compute_type);
    const uint64_t alpha = encode(scale_type, factor);
    const uint64_t beta = encode(scale_type, problem_.c ? 1 : 0);
    cublasLtMatmulDescOpaque_t operation = describe_operation(problem_, address_of);
    auto [a, b, c, d] = layouts_;
    check(library().cublasLtMatmul(current_handle(), &operation, &alpha, address_of(problem_.a.stored.argument), &a,
                                   address_of(problem_.b.stored.argument), &b, &beta,
                                   address_of(problem_.c.value_or(problem_.d).argument), &c,
                                   address_of(problem_.d.argument), &d, &choice().algo, launch.scratch,
                                   scratch_byte_size_, static_cast<cudaStream_t>(launch.stream)),
          "launch a matmul");
  }

 private:
  const cublasLtMatmulHeuristicResult_t& choice() const {
    std::call_once(once_, [&] { choice_ = choose(); });
    return choice_;
  }

  cublasLtMatmulHeuristicResult_t choose() const {
    // The search reads nothing through these addresses, but takes the bias's alignment from its own.
    const auto stand_in = [&](int argument) {
      const bool is_bias = problem_.bias && argument == problem_.bias->argument;
      return static_cast<uintptr_t>(is_bias ? problem_.bias->base_alignment : 16);
    };
    cublasLtMatmulDescOpaque_t operation = describe_operation(problem_, stand_in);
    cublasLtMatmulPreferenceOpaque_t preference = describe_preference(problem_);
    auto [a, b, c, d] = layouts_;
    std::vector<cublasLtMatmulHeuristicResult_t> results(rank_ + 1);
    int count = 0;
    check(library().cublasLtMatmulAlgoGetHeuristic(current_handle(), &operation, &a, &b, &c, &d, &preference, rank_ + 1,
                                                   results.data(), &count),
          "find a kernel");
    decline_unless(count > rank_, "cuBLASLt has ", count, " kernels for this matmul");
    return results[rank_];
  }

  Problem problem_;
  int rank_;
  std::array<cublasLtMatrixLayoutOpaque_t, 4> layouts_;  ///< of A, B, C and D
  uint64_t scratch_byte_size_ = kLargestScratchByteSize;
  mutable std::once_flag once_;
  mutable cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

std::shared_ptr<const plan::Kernel> make_kernel(Problem problem, int rank) {
  return std::make_shared<MatmulKernel>(std::move(problem), rank);
}

}  // namespace opgraph::cublaslt
