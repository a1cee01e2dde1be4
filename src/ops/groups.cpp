#include "ops/groups.h"

#include <limits>

namespace opgraph::ops {
namespace {

/// The value that leaves a reduction's result as it is.
double neutral_element(ReductionMode mode) {
  if (mode == ReductionMode::MIN) return std::numeric_limits<double>::infinity();
  if (mode == ReductionMode::MAX) return -std::numeric_limits<double>::infinity();
  return mode == ReductionMode::MUL || mode == ReductionMode::MUL_NO_ZEROS ? 1 : 0;
}

Expression clamped_rows(const Expression& rows, int64_t row_count) {
  return minimum(maximum(rows.in(DataType::INT32), 0), row_count);
}

Expression next_offsets(const Expression& offsets) {
  const int64_t count = volume(offsets.dims());
  const Expression column = offsets.reshape({count, 1, 1});
  return count == 0 ? column
                    : column.cast(DataType::INT32).pad(0, 0, 1, std::numeric_limits<int32_t>::max()).slice(0, 1, count);
}

}  // namespace

RowGroups::RowGroups(const Expression& offsets, int64_t row_count)
    : begin(clamped_rows(offsets.reshape({volume(offsets.dims()), 1, 1}), row_count)),
      end(maximum(clamped_rows(next_offsets(offsets), row_count), begin)) {}

void reduce_groups(const Expansion& op) {
  const auto mode = op.node().get<ReductionMode>("mode");
  const Expression x = op["X"];
  const Dims dims = op.output_dims("Y");
  const RowGroups groups(op["Group_offset"], x.size(1));
  const Expression row = op.iota(x.dims(), 1);
  const Expression members = where((groups.begin <= row) & (row < groups.end), x, neutral_element(mode));
  if (mode != ReductionMode::AVG) {
    op.define("Y", members.reduce(mode, dims));
    return;
  }
  const Expression row_count = (groups.end - groups.begin).in(op.builder().compute_type());
  op.define("Y", members.sum(dims) / (row_count * (dims[2] == 1 ? x.size(2) : 1)));
}

}  // namespace opgraph::ops
