#include "pack.h"

#include <algorithm>
#include <utility>

#include "array.h"

namespace opgraph::python {
namespace {

std::string label(const Argument& argument) {
  if (!argument.tensor) return "the workspace";
  const std::string name = argument.tensor->get_name();
  return name.empty() ? join("the tensor with uid ", argument.uid)
                      : join("tensor \"", name, "\" (uid ", argument.uid, ")");
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Argument& argument, const Parts&... reason) {
  raise({ErrorCode::INVALID_VARIANT_PACK, join(label(argument), reason...)});
}

std::string type_name(DataType type) { return py::str(py::cast(type).attr("name")); }

std::string array_type_name(const Array& array) {
  const py::object dtype = py::getattr(array.owner, "dtype", py::none());
  const std::string own = array.type == DataType::NOT_SET ? "another type" : type_name(array.type);
  return dtype.is_none() ? own : join(own, " (", std::string(py::str(dtype)), ")");
}

std::string place(bool is_cuda, int device_index) { return is_cuda ? join("cuda:", device_index) : "the host"; }

void check_device(const Argument& argument, const Array& array, const Handle& handle) {
  const bool needs_cuda = handle.is_cuda() && !argument.is_on_host;
  const bool has_cuda = array.memory == Memory::CUDA;
  if (array.memory == Memory::SHARED) return;
  if (has_cuda ? needs_cuda && array.device_index == handle.device_index() : !needs_cuda || is_pinned(array)) return;
  refuse(argument, argument.is_on_host ? " is passed by value, so it" : "", " must be on ",
         place(needs_cuda, handle.device_index()), ", but its buffer is on ", place(has_cuda, array.device_index));
}

void check_array(const Argument& argument, const Array& array, const Call& call) {
  const bool is_size_known = !argument.is_size_exempt && call.overrides.uids.empty();
  if (array.memory == Memory::UNKNOWN || (is_size_known && argument.byte_size == 0)) return;
  check_device(argument, array, call.handle);
  if (argument.tensor && !array.is_integral && array.type != argument.storage_type) {
    refuse(argument, " is declared ", type_name(argument.storage_type), ", but its buffer holds ",
           array_type_name(array));
  }
  if (is_size_known && array.byte_size < argument.byte_size) {
    refuse(argument, " needs ", argument.byte_size, " bytes, but its buffer has ", array.byte_size);
  }
  if (argument.is_output && array.is_read_only) refuse(argument, " is written, but its buffer is read-only");
}

Array read_argument(const Argument& argument, py::handle value, const Call& call) {
  std::optional<Array> array = read_array(value, call.handle.get_stream());
  if (!array) {
    refuse(argument, " needs an address, or an array in host or CUDA memory, but was given this ",
           Py_TYPE(value.ptr())->tp_name);
  }
  check_array(argument, *array, call);
  return std::move(*array);
}

/// A call that overrides shapes may bring the workspace of the built shapes or that of its own. If the plan is not
/// built nothing is needed, since the call will be refused.
int64_t least_workspace_size(const Call& call) {
  int64_t built = 0;
  int64_t overridden = 0;
  if (Call{call.graph, call.handle, call.plan}.workspace_size(built).is_bad()) return 0;
  if (call.overrides.uids.empty() || built == 0) return built;
  return call.workspace_size(overridden).is_good() ? std::min(built, overridden) : 0;
}

std::optional<size_t> find_uid(const std::vector<Argument>& arguments, int64_t uid) {
  const auto found =
      std::partition_point(arguments.begin(), arguments.end(), [&](const Argument& each) { return each.uid < uid; });
  if (found == arguments.end() || found->uid != uid) return std::nullopt;
  return found - arguments.begin();
}

/// Null unless the key is a graph tensor.
const Tensor* as_tensor(py::handle key) {
  static const py::handle tensor_class = py::type::of<Tensor>();
  const bool is_tensor = PyObject_TypeCheck(key.ptr(), reinterpret_cast<PyTypeObject*>(tensor_class.ptr()));
  return is_tensor ? &key.cast<const Tensor&>() : nullptr;
}

std::optional<size_t> find_name(const std::vector<Argument>& arguments, const std::string& name) {
  std::optional<size_t> found;
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (arguments[position].tensor->get_name() != name) continue;
    if (found)
      refuse(arguments[position], " shares its name with ", label(arguments[*found]),
             "; use a tensor or a uid as the key");
    found = position;
  }
  return found;
}

struct Match {
  std::optional<size_t> position;
  /// The key is another graph's tensor with the same uid, which is all that a loaded graph has to go by.
  bool is_stand_in = false;
};

Match find_argument(const std::vector<Argument>& arguments, py::handle key) {
  if (const Tensor* tensor = as_tensor(key)) {
    const auto position = tensor->has_uid() ? find_uid(arguments, tensor->get_uid()) : std::nullopt;
    return {position, position && arguments[*position].tensor.get() != tensor};
  }
  if (PyIndex_Check(key.ptr()) != 0) return {find_uid(arguments, key.cast<int64_t>())};
  if (py::isinstance<py::str>(key)) return {find_name(arguments, key.cast<std::string>())};
  if (key.is_none()) return {};
  throw py::type_error(
      join("a key of a variant pack must be a graph tensor, a uid or a name, not ", Py_TYPE(key.ptr())->tp_name));
}

}  // namespace

Status Call::workspace_size(int64_t& byte_size) const {
  const auto& [uids, dims, strides] = overrides;
  return plan ? graph.get_workspace_size_plan_at_index(handle, *plan, byte_size, uids, dims, strides)
              : graph.get_workspace_size(handle, byte_size, uids, dims, strides);
}

std::vector<py::object> match_entries(const Graph& graph, const py::dict& buffers) {
  std::vector<py::object> entries(graph.arguments().size());
  for (const auto& [key, value] : buffers) {
    const auto [position, is_stand_in] = find_argument(graph.arguments(), key);
    if (position && !(is_stand_in && entries[*position]))
      entries[*position] = py::reinterpret_borrow<py::object>(value);
  }
  return entries;
}

Pack read_entries(const Call& call, const py::dict& buffers) {
  const std::vector<Argument>& arguments = call.graph.arguments();
  Pack pack{.pointers = std::vector<void*>(arguments.size()), .owners = match_entries(call.graph, buffers)};
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (!pack.owners[position]) continue;
    Array array = read_argument(arguments[position], pack.owners[position], call);
    pack.pointers[position] = array.address;
    pack.owners[position] = std::move(array.owner);
  }
  return pack;
}

Pack read_pack(const Call& call, const py::dict& buffers, py::handle workspace) {
  Pack pack = read_entries(call, buffers);
  for (size_t position = 0; position < pack.pointers.size(); ++position) {
    if (!pack.owners[position]) refuse(call.graph.arguments()[position], " has no buffer in the variant pack");
  }
  if (!workspace.is_none()) {
    const Argument scratch{.is_output = true, .byte_size = least_workspace_size(call)};
    Array array = read_argument(scratch, workspace, {call.graph, call.handle});
    pack.workspace = array.address;
    pack.workspace_owner = std::move(array.owner);
  }
  return pack;
}

UidMap by_uid(const Graph& graph, const Pack& pack) {
  UidMap map;
  for (size_t position = 0; position < pack.pointers.size(); ++position) {
    if (pack.owners[position]) map[graph.arguments()[position].uid] = pack.pointers[position];
  }
  return map;
}

}  // namespace opgraph::python
