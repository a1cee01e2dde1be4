// The blocked matrix product behind matmuls and convolutions.
#pragma once

#include "engines/simd/anchor.h"

namespace opgraph::simd {

/// At each index of the epilogue, the sum over `depth` of A times B.
///
/// The epilogue's axes are batches, then rows, along which B does not vary, then one axis of columns, along which A
/// does not. An operand has a stride for each of those, and then one for each axis of the depth. A has the type of the
/// arithmetic and is read where it lies, so its last stride had better be small. B is converted and packed.
struct Contraction {
  DataType type;
  fusion::Loop epilogue;
  size_t batch_rank;
  Dims depth;
  Array a;
  Array b;
};

void add_contraction(Sequence& sequence, Contraction contraction);

/// The share of the processor's arithmetic rate that a contraction of these sizes reaches.
double contraction_efficiency(DataType type, int64_t row_size, int64_t col_size, int64_t depth_size);

}  // namespace opgraph::simd
