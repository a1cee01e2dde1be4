#include "ops/groups.h"

#include <limits>

namespace opgraph::ops {
namespace {

Expression as_column(const Expression& offsets) {
  return offsets.reshape({volume(offsets.dims()), 1, 1}).in(DataType::INT32);
}

Expression group_ends(const Expansion& op, const Expression& begin, int64_t row_count) {
  const Expression next = op.iota(begin.dims(), 0) + 1;
  return where(next < begin.size(0), maximum(begin.gather(next, 0), begin), row_count);
}

}  // namespace

double neutral_element(ReductionMode mode) {
  if (mode == ReductionMode::MIN) return std::numeric_limits<double>::infinity();
  if (mode == ReductionMode::MAX) return -std::numeric_limits<double>::infinity();
  return mode == ReductionMode::MUL || mode == ReductionMode::MUL_NO_ZEROS ? 1 : 0;
}

RowGroups::RowGroups(const Expansion& op, std::string_view port, int64_t row_count)
    : begin(clamp(as_column(op[port]), 0, row_count)), end(group_ends(op, begin, row_count)) {}

void reduce_groups(const Expansion& op) {
  const auto mode = op.node().get<ReductionMode>("mode");
  const Expression x = op["X"];
  const Dims dims = op.output_dims("Y");
  const RowGroups groups(op, "Group_offset", x.size(1));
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
