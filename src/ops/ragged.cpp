#include "ops/ragged.h"

#include <algorithm>

namespace opgraph::ops {
namespace {

/// Past any memory, and exact as a double.
constexpr int64_t kNoEnd = int64_t{1} << 52;

/// From a row's first element to its last, over the heads too if they lie inside it.
int64_t row_extent(const ir::Value& tensor) {
  const Dims& dims = tensor.dims;
  const Dims& strides = tensor.strides;
  const bool are_heads_inside = dims[2] > 1 ? strides[1] < strides[2] : strides[1] == extent({dims[3]}, {strides[3]});
  return extent({are_heads_inside ? dims[1] : 1, dims[3]}, {strides[1], strides[3]});
}

}  // namespace

RaggedBounds ragged_bounds(Builder& builder, ir::ValueId tensor, int64_t batch_size) {
  const ir::Value value = builder.graph()[tensor];  // a copy, because the graph grows
  const Expression given(builder, value.ragged_offset, DataType::INT64);
  const int64_t count = volume(given.dims());
  const auto offsets = [&](int64_t first, int64_t size) {
    const int64_t multiplier = value.ragged_offset_multiplier;
    return clamp(given.reshape({count, 1, 1, 1}).slice(0, first, size), 0, kNoEnd / multiplier) * multiplier;
  };
  Expression end = kNoEnd;
  if (count > batch_size) {
    const Expression last = offsets(batch_size, 1);
    end = where(last > 0, last, kNoEnd);
  }
  const Expression starts = minimum(offsets(0, batch_size), end);

  const Expression spare = end - starts - row_extent(value);
  const Expression row_counts = minimum(spare / std::max<int64_t>(value.strides[2], 1) + 1, value.dims[2]);
  return {starts, where(spare >= 0, value.strides[2] == 0 ? value.dims[2] : row_counts, 0)};
}

}  // namespace opgraph::ops
