// A product keeps the multipliers busy and leaves memory idle; packing its next block and finishing its sums do the
// opposite. So a product fetches, a little at a time, what those will need.
#pragma once

#include <array>

#include "engines/simd/view.h"

namespace opgraph::simd {

/// Gathers the `Forecast` of some products.
class Forecaster {
 public:
  /// A view with no adjacent elements is passed over, and so is any beyond the first few.
  void add(const View& view, Shape shape);
  /// For products of that shape whose depths add up to `depth_size`. It refers to this object.
  Forecast during(DataType type, Shape shape, int64_t depth_size);

 private:
  std::array<Region, 8> regions_;
  size_t region_count_ = 0;
  int64_t fetch_count_ = 0;
};

}  // namespace opgraph::simd
