#include "engines/cublaslt/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "ops/ops.h"
#include "ops/pointwise.h"

namespace opgraph::cublaslt {
namespace {

using ir::kNone;
using ir::ValueId;

constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();
constexpr int64_t kLargestAlignment = 256;

/// The values that the nodes after the product bring in, in the roles that cuBLASLt has for them.
struct Tail {
  std::vector<ValueId> factors;
  std::vector<ValueId> terms;
  Activation activation = Activation::NONE;
  ValueId result = kNone;
};

bool is_plain_relu(const ir::Node& node) {
  if (!ops::is_pointwise(node, PointwiseMode::RELU_FWD)) return false;
  const std::vector<double> parameters = ops::formula_parameters(node);
  return parameters[0] == 0 && std::isinf(parameters[1]) && parameters[1] > 0 && parameters[2] == 0;
}

void extend(Tail& tail, const ir::Graph& piece, const ir::Node& node) {
  const std::vector<ValueId> inputs = ir::connected(node.inputs);
  decline_unless(node.is(ops::kPointwise) && std::ranges::count(inputs, tail.result) == 1, node.label(),
                 " is not a pointwise step on the one product");
  const ValueId other = inputs.front() == tail.result ? inputs.back() : inputs.front();
  const bool is_linear = tail.activation == Activation::NONE;
  if (ops::is_pointwise(node, PointwiseMode::MUL) && is_linear && tail.terms.empty()) {
    decline_unless(volume(piece[other].dims) == 1, piece.label(other), " is not a scalar, as a factor must be");
    tail.factors.push_back(other);
  } else if (ops::is_pointwise(node, PointwiseMode::ADD) && is_linear) {
    tail.terms.push_back(other);
  } else if (is_plain_relu(node) && is_linear) {
    tail.activation = Activation::RELU;
  } else if (ops::is_pointwise(node, PointwiseMode::GELU_APPROX_TANH_FWD) && is_linear) {
    tail.activation = Activation::GELU_TANH;
  } else if (!ops::is_pointwise(node, PointwiseMode::IDENTITY)) {
    decline(node.label(), " does not fit the epilogue: scalar factors, a bias, a residual, then ReLU or tanh-GELU");
  }
  tail.result = node.outputs[0];
}

Tail find_tail(const ir::Graph& piece) {
  const ir::Node& product = piece.nodes.front();
  decline_unless(product.is(ops::kMatmul), "it runs only a matmul and what follows it");
  const DataType type = arithmetic_type(product.compute_type);
  Tail tail{.result = product.outputs[0]};
  for (size_t i = 1; i < piece.nodes.size(); ++i) {
    const ir::Node& node = piece.nodes[i];
    const ir::Value& between = piece[tail.result];
    decline_unless(between.is_virtual() && may_keep_precision(between.type), piece.label(tail.result),
                   " must be stored or rounded before the end of the epilogue");
    decline_unless(node.compute_type == type, node.label(), " computes in ", node.compute_type, ", not in ", type);
    extend(tail, piece, node);
  }
  return tail;
}

/// The value broadcast to `dims` and then seen as `folded`: batches, rows and columns. Nothing if that takes a copy.
std::optional<Matrix> fold(const ir::Graph& piece, ValueId id, const Dims& dims, const Dims& folded) {
  const ir::Value& value = piece[id];
  const std::optional<Dims> strides = reshaped_strides(dims, value.strides, folded);
  if (!strides) return std::nullopt;
  return Matrix{id, value.type, folded[1], folded[2], (*strides)[1], (*strides)[2], (*strides)[0], value.alignment};
}

/// A, B, D and the terms. If `should_stack`, the batches become more rows, which needs one B for them all.
std::optional<std::vector<Matrix>> fold_all(const ir::Graph& piece, const Tail& tail, bool should_stack) {
  const ir::Node& product = piece.nodes.front();
  const Dims& dims = piece[tail.result].dims;
  const size_t rank = dims.size();
  const int64_t m = dims[rank - 2];
  const int64_t n = dims[rank - 1];
  const int64_t k = piece[product.inputs[0]].dims.back();
  const int64_t batch_size = volume(dims) / (m * n);

  std::vector<Matrix> matrices;
  const auto add = [&](ValueId id, int64_t row_size, int64_t col_size, bool has_m) {
    Dims full = dims;
    full[rank - 2] = row_size;
    full[rank - 1] = col_size;
    const bool is_stacked = should_stack && has_m;
    const std::optional<Matrix> matrix = fold(
        piece, id, full, is_stacked ? Dims{1, batch_size * row_size, col_size} : Dims{batch_size, row_size, col_size});
    if (matrix && !(should_stack && matrix->batch_stride != 0)) matrices.push_back(*matrix);
  };
  add(product.inputs[0], m, k, true);
  add(product.inputs[1], k, n, false);
  add(tail.result, m, n, true);
  for (const ValueId term : tail.terms) add(term, m, n, true);
  if (matrices.size() != 3 + tail.terms.size()) return std::nullopt;
  return matrices;
}

/// Where both readings are possible, the one with k contiguous is taken: the 8-bit kernels have no other.
Factor as_factor(const ir::Graph& piece, const Matrix& matrix, bool should_prefer_transposed) {
  for (const bool is_transposed : {should_prefer_transposed, !should_prefer_transposed}) {
    const Matrix stored = is_transposed ? matrix.transposed() : matrix;
    if (stored.is_by_columns()) return {stored, is_transposed};
  }
  decline(piece.label(matrix.argument), " has strides ", piece[matrix.argument].strides,
          "; its rows or its columns must be contiguous");
}

void add_term(Problem& problem, const ir::Graph& piece, const Matrix& term) {
  const std::string label = piece.label(term.argument);
  decline_unless(piece[term.argument].storage == ir::Storage::DEVICE, label, " is added but is not in device memory");
  decline_unless(term.type == problem.d.type, label, " is ", term.type, " but the result is ", problem.d.type);
  if (!problem.bias && term.col_stride == 0 && term.batch_stride == 0 && term.row_stride == 1) {
    problem.bias = term;
    problem.bias->col_size = 1;
  } else {
    decline_unless(!problem.c && term.is_by_columns(), label,
                   " is neither the one bias along the result's fastest axis nor the one residual in its layout");
    problem.c = term;
  }
}

void add_factor(Problem& problem, const ir::Graph& piece, ValueId id) {
  const ir::Value& value = piece[id];
  if (value.is_constant()) {
    problem.alpha *= value.constant.converted_to(value.type).as_double();
  } else if (value.storage == ir::Storage::HOST) {
    problem.alpha_factors.push_back({id, value.type});
  } else {
    int& scale = problem.a.scale_argument < 0 ? problem.a.scale_argument : problem.b.scale_argument;
    decline_unless(is_fp8(problem.a.stored.type) && value.type == DataType::FLOAT && scale < 0, piece.label(id),
                   " is a factor in device memory; only an FP8 product takes those, two of type FLOAT");
    decline_unless(value.alignment >= 16, "the factor ", piece.label(id), " is not aligned to 16 bytes");
    scale = id;
  }
}

bool has_kernels(DataType a, DataType b, DataType compute, DataType d, int sm_version) {
  using enum DataType;
  if (is_fp8(a)) {
    return sm_version >= 89 && is_fp8(b) && (a == FP8_E4M3 || b == FP8_E4M3) && arithmetic_type(compute) == FLOAT &&
           (d == FLOAT || is_16_bit_float(d));
  }
  if (a != b || (a == BFLOAT16 && sm_version < 80)) return false;
  if (a == INT8) return compute == INT32 && d == INT32;
  if (a == DOUBLE) return compute == DOUBLE && d == DOUBLE;
  return (a == FLOAT || is_16_bit_float(a)) && compute == FLOAT && (d == a || d == FLOAT);
}

void check_limits(const Problem& problem, const ir::Graph& piece, const Device& device) {
  const Matrix& a = problem.a.stored;
  const Matrix& b = problem.b.stored;
  const Matrix& d = problem.d;
  decline_unless(has_kernels(a.type, b.type, problem.compute_type, d.type, device.sm_version), "it has no kernel from ",
                 a.type, " and ", b.type, " through ", problem.compute_type, " to ", d.type);
  decline_unless(is_float(d.type) || piece.nodes.size() == 1, "an integer product takes no epilogue");
  const bool has_epilogue = problem.bias || problem.activation != Activation::NONE;
  decline_unless(!has_epilogue || d.type == a.type || (is_fp8(a.type) && is_16_bit_float(d.type)),
                 "it has no bias or activation for a ", d.type, " result of ", a.type, " operands");
  // Its GELU there has the constants of FLOAT, and on unaligned rows it finds no algorithm.
  decline_unless(!has_epilogue || d.type != DataType::DOUBLE, "it has no reliable bias or activation in DOUBLE");
  // On unaligned rows cuBLAS 13.1 applies an epilogue in a second kernel, to a product that it has already rounded.
  decline_unless(!has_epilogue || !is_16_bit_float(d.type) || problem.alignment() >= 16,
                 "a bias or an activation on a 16-bit result needs every row aligned to 16 bytes");
  for (const Matrix& matrix : {a, b, d}) {
    decline_unless(
        std::max({matrix.row_size, matrix.col_size, matrix.leading_stride(), problem.batch_size}) <= kLargestSize,
        piece.label(matrix.argument), " has a size or a stride past 2^31");
  }
  if (bit_size(a.type) != 8) return;
  decline_unless(problem.a.is_transposed && !problem.b.is_transposed, "8-bit operands must both have k contiguous");
  decline_unless(problem.alignment() >= 16 && a.row_size % 16 == 0,
                 "an 8-bit product needs k and every row aligned to 16 bytes");
}

}  // namespace

Matrix Matrix::transposed() const {
  return {argument, type, col_size, row_size, col_stride, row_stride, batch_stride, base_alignment};
}

bool Matrix::is_by_columns() const {
  return (row_size == 1 || row_stride == 1) && (col_size == 1 || col_stride >= row_size);
}

int64_t Matrix::leading_stride() const { return col_size == 1 ? round_up(row_size, 16) : col_stride; }

int64_t Matrix::alignment() const {
  const int64_t step = byte_size(type, std::gcd(leading_stride(), batch_stride));
  return std::gcd(std::gcd(base_alignment, kLargestAlignment), step);
}

int64_t Problem::alignment() const {
  return std::min({a.stored.alignment(), b.stored.alignment(), d.alignment(), c.value_or(d).alignment(),
                   bias.value_or(d).base_alignment});
}

Problem match(const ir::Graph& piece, const plan::Target& target) {
  const Tail tail = find_tail(piece);
  std::optional<std::vector<Matrix>> folded = fold_all(piece, tail, true);
  if (!folded) folded = fold_all(piece, tail, false);
  decline_unless(folded.has_value(), "the batch axes do not merge into one with a single stride for each operand");

  // A result that is stored by rows is computed as its transpose, the product of the transposes in the other order.
  std::vector<Matrix>& matrices = *folded;
  if (matrices[2].transposed().is_by_columns()) {
    for (Matrix& matrix : matrices) matrix = matrix.transposed();
    std::swap(matrices[0], matrices[1]);
  }
  const Matrix& d = matrices[2];
  decline_unless(d.is_by_columns(), piece.label(tail.result), " has strides ", piece[tail.result].strides,
                 "; its rows or its columns must be contiguous");

  Problem problem{.batch_size = volume(piece[tail.result].dims) / (d.row_size * d.col_size),
                  .a = as_factor(piece, matrices[0], true),
                  .b = as_factor(piece, matrices[1], false),
                  .d = d,
                  .activation = tail.activation,
                  .compute_type = piece.nodes.front().compute_type};
  problem.should_use_tf32 =
      target.should_allow_tf32 && problem.a.stored.type == DataType::FLOAT && target.device.sm_version >= 80;
  for (size_t i = 3; i < matrices.size(); ++i) add_term(problem, piece, matrices[i]);
  for (const ValueId factor : tail.factors) add_factor(problem, piece, factor);
  check_limits(problem, piece, target.device);
  return problem;
}

}  // namespace opgraph::cublaslt
