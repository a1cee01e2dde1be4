#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "runtime/device.h"

namespace opgraph::inspect {

/// Calls `visit(element_off)` for each index within `dims`, in row-major order.
template <class Visit>
void for_each_element(const Dims& dims, const Dims& strides, int64_t first_off, const Visit& visit) {
  Dims index(dims.size());
  int64_t element_off = first_off;
  for (int64_t left = volume(dims); left > 0; --left) {
    visit(element_off);
    for (size_t axis = dims.size(); axis-- > 0;) {
      element_off += strides[axis];
      if (++index[axis] < dims[axis]) break;
      element_off -= dims[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

/// A tensor as it is at one moment, in host memory and with the same strides.
class HostCopy {
 public:
  /// A box of elements. A ragged tensor has one for each batch, and any other is one.
  struct Part {
    int64_t first_off = 0;
    Dims dims;
  };

  /// Both wait for the queue.
  HostCopy(const runtime::Queue& queue, const ir::Value& value, const void* data);
  HostCopy(const runtime::Queue& queue, const ir::Value& value, const void* data, std::vector<Part> parts);

  DataType type() const { return type_; }
  void* data() { return words_.data(); }
  const void* data() const { return words_.data(); }

  /// Calls `visit(element_off)` for each element, in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Part& part : parts_) for_each_element(part.dims, strides_, part.first_off, visit);
  }

  double number_at(int64_t element_off) const { return decode(type_, load_bits(type_, data(), element_off)); }
  /// Every element, in row-major order.
  std::vector<double> numbers() const;
  /// Where in the tensor the entry of `numbers` at that position lies.
  Dims index_of(int64_t position) const;

 private:
  DataType type_;
  Dims strides_;
  std::vector<Part> parts_;
  std::vector<uint64_t> words_;
};

}  // namespace opgraph::inspect
