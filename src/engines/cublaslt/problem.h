// A piece in cuBLASLt's terms: D = activation(alpha * A * B + C + bias), with C and D stored by columns.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "plan/engine.h"

namespace opgraph::cublaslt {

/// A batch of matrices in one of the piece's arguments.
struct Matrix {
  int argument = -1;
  DataType type = DataType::NOT_SET;
  int64_t row_size = 1;
  int64_t col_size = 1;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  int64_t batch_stride = 0;
  int64_t base_alignment = 1;

  Matrix transposed() const;
  bool is_by_columns() const;
  /// The distance between the columns of a matrix that `is_by_columns`.
  int64_t leading_stride() const;
  /// Of the start of every column of a matrix that `is_by_columns`, in bytes.
  int64_t alignment() const;
};

/// An operand of the product: `stored`, or its transpose.
struct Factor {
  Matrix stored;
  bool is_transposed = false;
  int scale_argument = -1;  ///< one float in device memory, for FP8
};

/// A factor of alpha that is read from host memory during the call.
struct HostFactor {
  int argument = -1;
  DataType type = DataType::FLOAT;
};

enum class Activation { NONE, RELU, GELU_TANH };

struct Problem {
  int64_t batch_size = 1;
  Factor a;
  Factor b;
  std::optional<Matrix> c;
  Matrix d;
  std::optional<Matrix> bias;  ///< one column

  double alpha = 1;
  std::vector<HostFactor> alpha_factors;
  Activation activation = Activation::NONE;

  DataType compute_type = DataType::FLOAT;
  bool should_use_tf32 = false;

  /// The least of all the operands, in bytes.
  int64_t alignment() const;
};

/// Declines a piece that one call of cuBLASLt cannot compute exactly.
Problem match(const ir::Graph& piece, const plan::Target& target);

}  // namespace opgraph::cublaslt
