#include "core/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace opgraph {

int64_t volume(const Dims& dims) {
  if (std::ranges::count(dims, 0) > 0) return 0;
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

int64_t extent(const Dims& dims, const Dims& strides) {
  if (volume(dims) == 0) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * strides[axis];
  return last + 1;
}

bool is_addressable(const Dims& dims, const Dims& strides, int element_bits) {
  double count = 1;
  double last = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto size = static_cast<double>(std::max<int64_t>(dims[axis], 1));
    count *= size;
    if (axis < strides.size()) last += (size - 1) * static_cast<double>(strides[axis]);
  }
  return std::max(count, last + 1) * element_bits < 0x1p62;
}

Dims row_major_order(size_t rank) {
  Dims order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

Dims channels_last_order(size_t rank) {
  Dims order = row_major_order(rank);
  if (rank > 2) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

Dims order_of(const Dims& strides) {
  Dims order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return std::pair(strides[axis], axis); });
  return order;
}

Dims packed_strides(const Dims& dims, const Dims& order) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(dims[axis], 1);
  }
  return strides;
}

Dims row_major_strides(const Dims& dims) { return packed_strides(dims, row_major_order(dims.size())); }

bool is_packed(const Dims& dims, const Dims& strides, const Dims& order) {
  const Dims packed = packed_strides(dims, order);
  return std::ranges::all_of(order, [&](int64_t axis) { return dims[axis] <= 1 || strides[axis] == packed[axis]; });
}

bool is_dense(const Dims& dims, const Dims& strides) { return is_packed(dims, strides, order_of(strides)); }

bool may_overlap(const Dims& dims, const Dims& strides) {
  if (volume(dims) == 0) return false;
  int64_t reach = 0;
  for (const int64_t axis : order_of(strides)) {
    if (dims[axis] == 1) continue;
    if (strides[axis] <= reach) return true;
    reach += (dims[axis] - 1) * strides[axis];
  }
  return false;
}

Dims permuted(const Dims& values, const Dims& permutation) {
  Dims result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Dims inverse_permutation(const Dims& permutation) { return order_of(permutation); }

Dims with_rank(const Dims& dims, size_t rank) {
  Dims result(std::max(rank, dims.size()), 1);
  std::ranges::copy_backward(dims, result.end());
  return result;
}

std::optional<Dims> broadcast_dims(const Dims& a, const Dims& b) {
  Dims result = with_rank(a, b.size());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = result[result.size() - b.size() + axis];
    if (size == 1) size = b[axis];
    if (b[axis] != 1 && b[axis] != size) return std::nullopt;
  }
  return result;
}

Dims broadcast_strides(const Dims& dims, Dims strides) {
  strides.resize(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

std::optional<Dims> reshaped_strides(const Dims& dims, const Dims& strides, const Dims& new_dims) {
  Dims result(new_dims.size(), 0);
  if (volume(dims) == 0) return result;
  // Deal the old axes out to the new ones from the last to the first. `size` elements, `stride` apart, are in hand.
  size_t old_axis = dims.size();
  int64_t size = 1;
  int64_t stride = 0;
  for (size_t axis = new_dims.size(); axis-- > 0;) {
    if (new_dims[axis] == 1) continue;
    while (size % new_dims[axis] != 0) {
      if (dims[--old_axis] == 1) continue;
      if (size == 1) stride = strides[old_axis];
      if (strides[old_axis] != size * stride) return std::nullopt;
      size *= dims[old_axis];
    }
    result[axis] = stride;
    stride *= new_dims[axis];
    size /= new_dims[axis];
  }
  return result;
}

}  // namespace opgraph
