// The compiled module is the thin, private layer under the Python package, which holds the public signatures.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <memory>
#include <sstream>
#include <string>

#include "enums.h"
#include "graph/graph.h"

namespace opgraph::python {

namespace py = pybind11;

using GraphClass = py::class_<Graph, std::shared_ptr<Graph>>;

void bind_tensor(py::module_& module);
void bind_building(py::module_& module, GraphClass& graph);
void bind_operations(GraphClass& graph);
void bind_execution(py::module_& module, GraphClass& graph);
void bind_buffers(py::module_& module);
void bind_causal_conv1d(py::module_& module);
void bind_inspection(py::module_& module, GraphClass& graph);

/// Throws what becomes the Python exception for the status's code. It does not need the GIL.
[[noreturn]] void raise(const Status& status);

inline void check(const Status& status) {
  if (status.is_bad()) raise(status);
}

/// Lets other threads run Python meanwhile, unless the interpreter is exiting: see gil.cpp.
class GilRelease {
 public:
  GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

  /// Makes the interpreter wait for the calls under way before it exits.
  static void guard_exit();

 private:
  PyThreadState* state_ = nullptr;
};

/// Checks the status of `call`, which runs with the GIL released.
template <class Call>
void check_without_gil(const Call& call) {
  const GilRelease released;
  check(call());
}

/// Python holds streams, CUDA graphs and raw buffers as integers.
template <class T = void>
T* from_address(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace opgraph::python
