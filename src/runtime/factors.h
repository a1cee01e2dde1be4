// How the axes of a tensor follow when other shapes are given. An axis is a product of factors, so that a reshape which
// merges batch and length can be undone by a later one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/layout.h"

namespace opgraph::runtime {

struct Factor {
  int64_t declared = 1;
  int64_t now = 1;

  bool has_changed() const { return declared != now; }
};

/// The factors of one axis, the slowest first.
using Factors = std::vector<Factor>;

/// Their product.
Factor whole(const Factors& factors);

/// The factors of `axes`, dealt out in order to axes that were declared as `dims`. Nothing if one that has changed
/// would have to be split, or might belong to any of several axes of size 1.
std::optional<std::vector<Factors>> regrouped(const std::vector<Factors>& axes, const Dims& dims);

}  // namespace opgraph::runtime
