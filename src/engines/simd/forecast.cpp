#include "engines/simd/forecast.h"

#include <algorithm>

#include "core/layout.h"

namespace opgraph::simd {
namespace {

/// Where there is time to spare the fetching starts late, or what came first would be pushed out of the cache again.
constexpr int64_t kMostInterval = 24;

}  // namespace

void Forecaster::add(const View& view, Shape shape) {
  if (view.col_stride != 1 && view.row_stride == 1) return add(view.transposed(), {shape.col_size, shape.row_size});
  if (view.col_stride != 1 || bit_size(view.type) < 8 || region_count_ == regions_.size()) return;
  if (view.row_stride == 0) shape.row_size = 1;
  if (view.row_stride == shape.col_size) shape = {1, shape.row_size * shape.col_size};
  const std::byte* ptr = view.address();
  const auto lead = static_cast<int64_t>(reinterpret_cast<uintptr_t>(ptr) % kCacheLineByteSize);
  const int64_t row_byte_size = lead + byte_size(view.type, shape.col_size);
  regions_[region_count_++] = {ptr - lead, shape.row_size, row_byte_size, view.row_stride * byte_size(view.type)};
  fetch_count_ += shape.row_size * ceil_div(row_byte_size, kFetchByteSize);
}

Forecast Forecaster::during(DataType type, Shape shape, int64_t depth_size) {
  const int64_t step_count =
      depth_size * ceil_div(shape.row_size, kProductRowSize) * ceil_div(shape.col_size, primitives().panel_size(type));
  const int64_t interval = std::clamp<int64_t>(step_count / (fetch_count_ + 1), 1, kMostInterval);
  return {.next = regions_.data(),
          .end = regions_.data() + region_count_,
          .interval = interval,
          .countdown = std::max<int64_t>(step_count - fetch_count_ * interval, 1)};
}

}  // namespace opgraph::simd
