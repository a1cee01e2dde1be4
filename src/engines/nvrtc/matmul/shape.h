// The matmuls of a piece as strided matrices, for the kernels that use tensor cores.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engines/nvrtc/conv/window.h"
#include "engines/nvrtc/matmul/epilogue.h"

namespace opgraph::nvrtc {

/// A convolution's input as a matrix: a line for each pixel of the result, holding what its window covers.
struct Unrolling {
  Window rows;
  Window cols;
  int64_t image_count = 0;
  int64_t channel_size = 0;
  int64_t image_stride = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
};

struct Matrix {
  ir::ValueId value = ir::kNone;
  DataType type = DataType::NOT_SET;
  int64_t outer_stride = 0;  ///< between rows of A, or columns of B
  int64_t depth_stride = 0;
  Dims batch_strides;  ///< one for each digit of the batch index
  /// If there is one, the distances between lines are multiples of `outer_stride`.
  std::optional<Unrolling> unrolling;

  bool is_along_depth() const { return depth_stride == 1; }
  /// Whether each line along the depth, or each line across it, is contiguous and starts at a multiple of 16 bytes.
  bool has_aligned_lines(const ir::Graph& piece, bool is_along_depth) const;
};

/// Products of one A with one or more B.
struct MatmulShape {
  Matrix a;
  std::vector<Matrix> b;
  int64_t depth_size = 1;
  ResultIndices result;

  MatmulShape() = default;
  /// Where the batches share their B and follow each other in A, they become more rows. A B that is a conversion of
  /// an argument is described by that argument.
  explicit MatmulShape(const ir::Graph& piece);

  int64_t batch_size() const { return size_of(result.batch); }
  int64_t row_size() const { return size_of(result.row); }
  int64_t col_size() const { return size_of(result.col); }
  /// Source text for how far `batch_idx` moves, given a step for each of its digits.
  std::string batch_offset(Sizes& sizes, std::string name, const Dims& steps) const;
  /// Makes it the shape of the transposed result, which needs a single B.
  void transpose();
};

bool has_matmul(const ir::Graph& piece);
/// Declines unless the anchor multiplies 16-bit floats and sums them in float32.
void decline_unless_16_bit(const ir::Graph& piece, const ir::Node& anchor);

}  // namespace opgraph::nvrtc
