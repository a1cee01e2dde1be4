#include "runtime/factors.h"

#include <algorithm>
#include <deque>
#include <numeric>

namespace opgraph::runtime {
namespace {

/// Hands out a tensor's factors from the slowest to the fastest.
class Dealer {
 public:
  explicit Dealer(const std::vector<Factors>& axes) {
    for (const Factors& factors : axes) rest_.insert(rest_.end(), factors.begin(), factors.end());
  }

  /// Those at the front that were declared as 1.
  Factors take_units() {
    Factors units;
    for (; !rest_.empty() && rest_.front().declared == 1; rest_.pop_front()) units.push_back(rest_.front());
    return units;
  }

  /// Appends factors that were declared to make `size`.
  bool take(int64_t size, Factors& taken) {
    while (size > 1) {
      if (rest_.empty() || rest_.front().declared == 0) return false;
      Factor& next = rest_.front();
      if (size % next.declared == 0) {
        size /= next.declared;
        taken.push_back(next);
        rest_.pop_front();
      } else if (!next.has_changed() && next.declared % size == 0) {
        taken.push_back({size, size});
        next.now = next.declared /= size;
        size = 1;
      } else if (next.has_changed() || !merge_front()) {
        return false;
      }
    }
    return true;
  }

 private:
  /// For a reshape such as [2, 3] to [3, 2], which mixes its axes.
  bool merge_front() {
    if (rest_.size() < 2 || rest_[1].has_changed()) return false;
    rest_[1].now = rest_[1].declared *= rest_[0].declared;
    rest_.pop_front();
    return true;
  }

  std::deque<Factor> rest_;
};

}  // namespace

Factor whole(const Factors& factors) {
  Factor product;
  for (const Factor& factor : factors) {
    if (__builtin_mul_overflow(product.now, factor.now, &product.now)) product.now = INT64_MAX;
    product.declared *= factor.declared;
  }
  return product;
}

std::optional<std::vector<Factors>> regrouped(const std::vector<Factors>& axes, const Dims& dims) {
  Dealer dealer(axes);
  std::vector<Factors> result(dims.size());
  for (size_t axis = 0;; ++axis) {
    // Between two longer axes, the factors of size 1 meet the axes of size 1.
    const Factors units = dealer.take_units();
    const size_t first = axis;
    while (axis < dims.size() && dims[axis] == 1) ++axis;
    const size_t count = axis - first;
    if (count == units.size()) {
      for (size_t i = 0; i < count; ++i) result[first + i] = {units[i]};
    } else if (count == 1 || std::ranges::count(dims, 1) == 0) {
      Factors& heir = result[count == 0 && first > 0 ? first - 1 : first];
      heir.insert(heir.end(), units.begin(), units.end());
    } else if (std::ranges::any_of(units, &Factor::has_changed)) {
      return std::nullopt;
    }
    if (axis == dims.size()) return result;
    if (dims[axis] == 0 || !dealer.take(dims[axis], result[axis])) return std::nullopt;
  }
}

}  // namespace opgraph::runtime
