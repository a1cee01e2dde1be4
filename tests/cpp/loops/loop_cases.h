#pragma once

#include <functional>
#include <string>
#include <vector>

#include "loops/sketch.h"

namespace opgraph::testing {

struct LoopCase {
  std::string name;
  std::function<void(Sketch&)> draw;
  Expectation::Data data = Expectation::Data::ORDINARY;

  ir::Piece piece() const;
};

/// Small loops that between them reach every path of the generator.
std::vector<LoopCase> loop_cases();
/// Loops whose subject is their arithmetic: every formula, and every conversion.
std::vector<LoopCase> arithmetic_cases();
std::vector<LoopCase> scatter_cases();

// Families of cases, for any size.
LoopCase softmax_case(DataType type, const Dims& dims, const Dims& reduced_dims);
LoopCase norm_case(DataType type, const Dims& dims, const Dims& reduced_dims, const Dims& scale_dims);
LoopCase norm_backward_case(DataType type, int64_t row_count, int64_t col_count);
LoopCase reduction_case(ReductionMode mode, DataType type, const Dims& dims, const Dims& reduced_dims);
LoopCase bias_case(DataType type, const Dims& dims, const Dims& bias_dims, const Dims& result_order);
LoopCase cast_transpose_case(int64_t row_count, int64_t col_count);

}  // namespace opgraph::testing
