// Turns a Python variant pack into addresses, refusing the buffers that cannot be right.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bindings.h"

namespace opgraph::python {

/// Dims and strides that replace the declared ones for one call.
struct Overrides {
  Uids uids;
  Shapes dims;
  Shapes strides;
};

/// What decides which buffers a call needs.
struct Call {
  const Graph& graph;
  Handle handle;
  std::optional<int64_t> plan = {};  ///< by default the selected one
  Overrides overrides = {};

  Status workspace_size(int64_t& byte_size) const;
};

struct Pack {
  std::vector<void*> pointers;     ///< in the order of Graph::arguments
  std::vector<py::object> owners;  ///< of each pointer; null if it was not given
  void* workspace = nullptr;
  py::object workspace_owner = {};
};

/// The value of `buffers` for each argument, or null. Its keys are tensors, uids or names.
std::vector<py::object> match_entries(const Graph& graph, const py::dict& buffers);
/// Raises ValueError, naming the tensor, if a buffer is on the wrong device, too small, of another float type, or
/// read-only where it would be written.
Pack read_entries(const Call& call, const py::dict& buffers);
/// The same for a whole call: no buffer may be missing.
Pack read_pack(const Call& call, const py::dict& buffers, py::handle workspace);
/// The pointers that were given.
UidMap by_uid(const Graph& graph, const Pack& pack);

}  // namespace opgraph::python
