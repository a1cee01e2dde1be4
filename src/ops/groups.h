// Rows that are split into groups by a tensor of offsets, as in a mixture of experts.
#pragma once

#include "ops/expression.h"

namespace opgraph::ops {

/// Group g has the rows from `begin[g]` up to `end[g]`. Both are INT32 [G, 1, 1], within the rows.
struct RowGroups {
  Expression begin;
  Expression end;

  /// The input on `port` holds each group's first row; the last group runs to the final row.
  RowGroups(const Expansion& op, std::string_view port, int64_t row_count);

  int64_t count() const { return begin.size(0); }
};

/// The value that leaves a reduction's result as it is.
double neutral_element(ReductionMode mode);

/// Defines the output of a reduction that has a `Group_offset`.
void reduce_groups(const Expansion& op);

}  // namespace opgraph::ops
