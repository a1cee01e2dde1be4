#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace opgraph::reference {

/// Steps `index` to the next position within `dims`, in row-major order. False once it has wrapped round.
bool advance(Dims& index, const Dims& dims);
int64_t dot(const Dims& index, const Dims& strides);

/// Memory seen as a value. Numbers come and go as double or int64_t.
struct Tensor {
  DataType type = DataType::NOT_SET;
  Dims dims = {};
  Dims strides = {};  ///< 0 on every axis of size 1, so any index on such an axis is valid
  void* data = nullptr;
  int64_t offset = 0;

  /// The element at that distance from the first.
  template <class T>
  T get(int64_t element_off = 0) const;
  void set(int64_t element_off, double number) const;
  void set(int64_t element_off, int64_t number) const;

  /// Every element, broadcast to `to_dims`, in row-major order, as an operand of a node that computes in
  /// `compute_type`.
  template <class T>
  std::vector<T> read(const Dims& to_dims, DataType compute_type) const;
  /// The results of such a node. Integers wrap round to the size of `compute_type`.
  template <class T>
  void write(const std::vector<T>& numbers, DataType compute_type) const;
};

/// The tensors of a graph's values, with the memory of those that are not arguments.
class Frame {
 public:
  /// `arguments` are indexed by uid.
  Frame(const ir::Graph& graph, std::span<void* const> arguments);

  Tensor& operator[](ir::ValueId id) { return tensors_[id]; }
  const Tensor& operator[](ir::ValueId id) const { return tensors_[id]; }

 private:
  std::vector<Tensor> tensors_;
  std::vector<std::vector<uint64_t>> buffers_;
};

}  // namespace opgraph::reference
