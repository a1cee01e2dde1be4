#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace opgraph::plan {

/// Drops the choices that fail `is_better`, unless all do.
template <class T, class Predicate>
void prefer(std::vector<T>& choices, Predicate is_better) {
  if (std::ranges::any_of(choices, is_better)) std::erase_if(choices, std::not_fn(is_better));
}

}  // namespace opgraph::plan
