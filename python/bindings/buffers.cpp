// Arrays and device memory, apart from any graph.
#include <tuple>
#include <utility>

#include "array.h"
#include "bindings.h"

namespace opgraph::python {
namespace {

/// Dims, strides, type, and whether it is in host memory.
auto describe_array(const py::object& object) {
  Layout layout;
  const Array array = read_or_raise(object, &layout);
  return std::tuple(std::move(layout.dims), std::move(layout.strides), array.type, array.memory == Memory::HOST);
}

/// Device memory, for the array libraries that have none.
void bind_device_buffer(py::module_& module) {
  py::class_<Buffer>(module, "Buffer")
      .def(py::init([](const Handle& handle, int64_t byte_size) {
        Buffer buffer;
        check(buffer.allocate(handle, byte_size));
        return buffer;
      }))
      .def_property_readonly("address", [](const Buffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.data()); })
      .def("copy_from_host",
           [](Buffer& buffer, uintptr_t from) {
             check_without_gil([&] { return buffer.copy_from_host(from_address(from)); });
           })
      .def("copy_to_host", [](Buffer& buffer, uintptr_t to) {
        check_without_gil([&] { return buffer.copy_to_host(from_address(to)); });
      });
}

}  // namespace

void bind_buffers(py::module_& module) {
  bind_device_buffer(module);
  module.def("describe_array", &describe_array);
  module.def("_get_data_ptr", [](const py::object& object) {
    return reinterpret_cast<uintptr_t>(read_or_raise(object, nullptr).address);
  });
}

}  // namespace opgraph::python
