#include "engines/cublaslt/kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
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

/// Of A, B, C and D.
using Layouts = std::array<cublasLtMatrixLayoutOpaque_t, 4>;

Layouts describe_layouts(const Problem& problem) {
  return {describe_layout(problem.a.stored, problem.batch_size), describe_layout(problem.b.stored, problem.batch_size),
          describe_layout(problem.c.value_or(problem.d), problem.batch_size),
          describe_layout(problem.d, problem.batch_size)};
}

/// cuBLASLt takes about half a millisecond over sizes that it has not seen, and remembers the others. This rounds the
/// result's columns, which are the tokens of a layer, up to one of eight sizes in each octave.
Problem with_rounded_columns(Problem problem) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(problem.d.col_size)) / 8);
  problem.b.stored.col_size = problem.d.col_size = round_up(problem.d.col_size, std::max<int64_t>(step, 1));
  if (problem.c) problem.c->col_size = problem.d.col_size;
  return problem;
}

class MatmulKernel final : public plan::Kernel {
 public:
  MatmulKernel(Problem problem, int rank, bool is_dynamic)
      : problem_(std::move(problem)), rank_(rank), is_dynamic_(is_dynamic), layouts_(describe_layouts(problem_)) {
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
    if (is_dynamic_ && !problem_.b.is_transposed && problem_.batch_size == 1) {
      const auto found = search(operation, describe_layouts(with_rounded_columns(problem_)));
      if (const auto checked = std::ssize(found) > rank_ ? confirm(operation, found[rank_].algo) : std::nullopt)
        return *checked;
    }
    const auto found = search(operation, layouts_);
    decline_unless(std::ssize(found) > rank_, "cuBLASLt has ", found.size(), " kernels for this matmul");
    return found[rank_];
  }

  /// The best kernels, down to that of this one's rank.
  std::vector<cublasLtMatmulHeuristicResult_t> search(cublasLtMatmulDescOpaque_t operation, Layouts layouts) const {
    cublasLtMatmulPreferenceOpaque_t preference = describe_preference(problem_);
    auto& [a, b, c, d] = layouts;
    std::vector<cublasLtMatmulHeuristicResult_t> results(rank_ + 1);
    int count = 0;
    check(library().cublasLtMatmulAlgoGetHeuristic(current_handle(), &operation, &a, &b, &c, &d, &preference, rank_ + 1,
                                                   results.data(), &count),
          "find a kernel");
    results.resize(count);
    return results;
  }

  /// Nothing unless a kernel that was found for other sizes takes the real ones.
  std::optional<cublasLtMatmulHeuristicResult_t> confirm(cublasLtMatmulDescOpaque_t operation,
                                                         const cublasLtMatmulAlgo_t& algorithm) const {
    auto [a, b, c, d] = layouts_;
    cublasLtMatmulHeuristicResult_t result = {};
    const cublasStatus_t status =
        library().cublasLtMatmulAlgoCheck(current_handle(), &operation, &a, &b, &c, &d, &algorithm, &result);
    result.algo = algorithm;
    const bool is_good = status == CUBLAS_STATUS_SUCCESS && result.workspaceSize <= kLargestScratchByteSize;
    return is_good ? std::optional(result) : std::nullopt;
  }

  Problem problem_;
  int rank_;
  bool is_dynamic_;
  Layouts layouts_;
  uint64_t scratch_byte_size_ = kLargestScratchByteSize;
  mutable std::once_flag once_;
  mutable cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

std::shared_ptr<const plan::Kernel> make_kernel(Problem problem, int rank, const plan::Target& target) {
  return std::make_shared<MatmulKernel>(std::move(problem), rank, target.is_dynamic);
}

}  // namespace opgraph::cublaslt
