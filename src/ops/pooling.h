#pragma once

#include <span>

#include "ops/expression.h"

namespace opgraph::ops {

/// One spatial axis. Window p starts at `p * stride - pre`.
struct PoolingAxis {
  int64_t window = 1, stride = 1, pre = 0, post = 0;
};

/// Defines the outputs of a resample node that takes a maximum or a mean.
void pool(const Expansion& op, std::span<const PoolingAxis> axes);
/// The gradient of either.
void pool_backward(const Expansion& op, std::span<const PoolingAxis> axes);

}  // namespace opgraph::ops
