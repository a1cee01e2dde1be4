#include "inspect/host_copy.h"

#include <algorithm>
#include <utility>

namespace opgraph::inspect {

HostCopy::HostCopy(const runtime::Queue& queue, const ir::Value& value, const void* data)
    : HostCopy(queue, value, data, {{0, value.dims}}) {}

HostCopy::HostCopy(const runtime::Queue& queue, const ir::Value& value, const void* data, std::vector<Part> parts)
    : type_(value.type), strides_(value.strides), parts_(std::move(parts)) {
  int64_t end_off = 0;
  for (const Part& part : parts_) {
    if (volume(part.dims) > 0) end_off = std::max(end_off, part.first_off + extent(part.dims, strides_));
  }
  const int64_t size = byte_size(type_, end_off);
  words_.resize(ceil_div(size, sizeof(uint64_t)));
  copy_bytes(value.storage == ir::Storage::HOST ? runtime::Queue{} : queue, words_.data(), data, size);
  synchronize(queue);
}

std::vector<double> HostCopy::numbers() const {
  std::vector<double> all;
  for_each([&](int64_t element_off) { all.push_back(number_at(element_off)); });
  return all;
}

Dims HostCopy::index_of(int64_t position) const {
  int64_t batch_idx = 0;
  while (position >= volume(parts_[batch_idx].dims)) position -= volume(parts_[batch_idx++].dims);
  Dims index = parts_[batch_idx].dims;
  for (size_t axis = index.size(); axis-- > 0;) {
    const int64_t size = index[axis];
    index[axis] = position % size + (axis == 0 ? batch_idx : 0);
    position /= size;
  }
  return index;
}

}  // namespace opgraph::inspect
