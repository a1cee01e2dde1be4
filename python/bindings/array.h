// What can be learned, cheaply, about the memory behind a Python object.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/types.h"

namespace opgraph::python {

namespace py = pybind11;

enum class Memory : int8_t {
  UNKNOWN,  ///< a raw address
  HOST,
  CUDA,
  SHARED,  ///< pinned or managed: the host and a GPU can both use it
};

struct Array {
  py::object owner;  ///< keeps the memory alive
  void* address = nullptr;
  Memory memory = Memory::UNKNOWN;
  int device_index = 0;
  int64_t byte_size = 0;              ///< from `address` to the end of the array's last element
  DataType type = DataType::NOT_SET;  ///< NOT_SET if opgraph has no such type
  bool is_integral = false;           ///< of an integer or boolean type, which may hold any type's bits
  bool is_read_only = false;
};

/// An array's shape, with strides in elements.
struct Layout {
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
};

/// Reads an address, a NumPy array, a PyTorch tensor or any DLPack object; nothing if `object` is none of these.
/// A DLPack producer is asked to make its data ready for `stream`.
std::optional<Array> read_array(py::handle object, void* stream = nullptr, Layout* layout = nullptr);
/// The same, but raises ValueError if it is none.
Array read_or_raise(py::handle object, Layout* layout = nullptr);

/// Whether a host tensor of PyTorch's is pinned, which `read_array` does not spend the time to ask.
bool is_pinned(const Array& array);

}  // namespace opgraph::python
