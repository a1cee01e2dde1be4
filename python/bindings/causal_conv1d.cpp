// The causal convolution, on raw addresses.
#include "graph/causal_conv1d.h"

#include <algorithm>
#include <array>

#include "bindings.h"

namespace opgraph::python {
namespace {

template <size_t kCount>
std::array<void*, kCount> from_addresses(const std::array<uintptr_t, kCount>& addresses) {
  std::array<void*, kCount> pointers{};
  std::transform(addresses.begin(), addresses.end(), pointers.begin(), from_address<>);
  return pointers;
}

void conv1d_forward(const CausalConv1d& conv, const Handle& handle, const std::array<uintptr_t, 4>& addresses) {
  check_without_gil([&] {
    const auto [x, w, bias, y] = from_addresses(addresses);
    return conv.forward(handle, x, w, bias, y);
  });
}

void conv1d_backward(const CausalConv1d& conv, const Handle& handle, const std::array<uintptr_t, 7>& addresses,
                     DataType gradient_type) {
  check_without_gil([&] {
    const auto [x, w, bias, dy, dx, dw, dbias] = from_addresses(addresses);
    return conv.backward(handle, x, w, bias, dy, dx, dw, dbias, gradient_type);
  });
}

}  // namespace

void bind_causal_conv1d(py::module_& module) {
  py::class_<CausalConv1d>(module, "CausalConv1d")
      .def(py::init<int64_t, int64_t, int64_t, int64_t, DataType, PointwiseMode>())
      .def("forward", &conv1d_forward)
      .def("backward", &conv1d_backward);
}

}  // namespace opgraph::python
