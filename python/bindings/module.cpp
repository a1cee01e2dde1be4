// The module itself: its errors, its enumerations, and what belongs to the process.
#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "bindings.h"

namespace opgraph::python {
namespace {

struct NotSupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

thread_local std::string last_error;

py::handle make_enum(py::module_& module, const char* name, std::string enumerators, std::string_view hidden) {
  std::replace(enumerators.begin(), enumerators.end(), ',', ' ');
  std::istringstream words(enumerators);
  py::dict members;
  int value = 0;
  for (std::string word; words >> word; ++value) {
    if (word != hidden) members[word.c_str()] = value;
  }
  py::object made =
      py::module_::import("enum").attr("Enum")(name, members, py::arg("module") = module.attr("__name__"));
  made.attr("__index__") =
      py::cpp_function([](py::handle member) { return py::int_(member.attr("_value_")); }, py::is_method(made));
  module.attr(name) = made;
  return made.release();
}

void bind_enums(py::module_& module) {
#define OPGRAPH_BIND_ENUM(Enum, name, hidden) \
  enum_class<Enum> = make_enum(module, name, std::string(enumerator_names(Enum())), hidden);
  OPGRAPH_FOR_EACH_ENUM(OPGRAPH_BIND_ENUM)
}

py::dict cache_counts() {
  using namespace py::literals;
  const CacheInfo info = cache_info();
  return py::dict("memory_hits"_a = info.memory_hits, "disk_hits"_a = info.disk_hits, "misses"_a = info.misses,
                  "entries"_a = info.entries, "limit"_a = info.limit, "compilations"_a = info.compilations,
                  "tuning_hits"_a = info.tuning_hits, "tuning_misses"_a = info.tuning_misses);
}

void bind_library(py::module_& module) {
  module.attr("frontend_version") =
      join(OPGRAPH_FRONTEND_MAJOR_LEVEL, '.', OPGRAPH_FRONTEND_MINOR_LEVEL, '.', OPGRAPH_FRONTEND_PATCH_LEVEL);
  module.def("backend_version", &backend_version, "The level of cuDNN's interface that opgraph has, as a number.");
  module.def("backend_version_string", [] { return version_text(backend_version()); }, "That level, as text.");
  module.def("get_last_error_string", [] { return last_error; }, "The message of this thread's last failure.");
  module.def(
      "versions", [] { return py::dict(py::cast(versions())); },
      "A line about opgraph, about the library behind each engine (or why it is missing), and each device.");
  module.def("cache_info", &cache_counts, "The hits, misses, entries and limit of the caches of compiled kernels.");
  module.def(
      "set_cache_limit", [](int64_t entries) { check(set_cache_limit(entries)); }, py::arg("entries"),
      "Bound the compiled kernels that are kept in memory for later graphs.");
  module.def("cuda_device_count", &cuda_device_count, "The number of GPUs; 0 if there is no driver.");
}

template <class Made>
Made checked(Made made) {
  check(made.status());
  return made;
}

py::bytes make_nccl_id() {
  std::string id;
  check(Communicator::make_nccl_id(id));
  return id;
}

void bind_communicator(py::module_& module) {
  py::class_<Communicator>(module, "Communicator")
      .def(py::init())
      .def_static("adopt_mpi",
                  [](uintptr_t handle, size_t size) { return checked(Communicator::mpi_handle(handle, size)); })
      .def_static("adopt_nccl",
                  [](uintptr_t address) { return checked(Communicator::nccl(from_address<ncclComm>(address))); })
      .def_static(
          "join_nccl",
          [](int rank, int size, const std::string& id, int device_index) {
            return checked(Communicator::nccl(rank, size, id, device_index));
          },
          py::call_guard<GilRelease>())
      .def_property_readonly("rank", &Communicator::rank)
      .def_property_readonly("size", &Communicator::size);
  module.def("make_nccl_id", &make_nccl_id,
             "Bytes for one rank to make and to send to the others, for `nccl_communicator`.");
}

void bind_handle(py::module_& module) {
  py::class_<Handle, std::shared_ptr<Handle>>(module, "Handle")
      .def_static("cpu", &Handle::cpu)
      .def_static("cuda", [](int index) { return checked(Handle::cuda(index)); })
      .def_static("current_cuda_device", [] { return Handle().device_index(); })
      .def_property_readonly("is_cuda", &Handle::is_cuda)
      .def_property_readonly("device_index", &Handle::device_index)
      .def_property(
          "stream", [](const Handle& handle) { return reinterpret_cast<uintptr_t>(handle.get_stream()); },
          [](Handle& handle, uintptr_t stream) { handle.set_stream(from_address<CUstream_st>(stream)); })
      .def_property(
          "communicator", [](const Handle& handle) { return handle.get_communicator(); }, &Handle::set_communicator)
      .def("synchronize", [](const Handle& handle) { check_without_gil([handle] { return handle.synchronize(); }); });
}

std::string serialize_cache(const KernelCache& cache) {
  std::string json;
  check(cache.to_json(json));
  return json;
}

std::string serialize_properties(const DeviceProperties& properties) {
  std::vector<uint8_t> json;
  check(properties.serialize(json));
  return {json.begin(), json.end()};
}

DeviceProperties properties_of_device(int32_t device_index) {
  DeviceProperties properties;
  check(properties.set_device_id(device_index).build());
  return properties;
}

DeviceProperties properties_from_json(const std::string& json) {
  DeviceProperties properties;
  check(properties.deserialize({json.begin(), json.end()}));
  return properties;
}

void bind_planning_aids(py::module_& module) {
  py::class_<KernelCache, std::shared_ptr<KernelCache>>(module, "kernel_cache")
      .def("serialize", &serialize_cache)
      .def("deserialize", [](KernelCache& cache, const std::string& json) { check(cache.from_json(json)); });
  module.def(
      "create_kernel_cache", [] { return std::make_shared<KernelCache>(); },
      "The frontend's token for sharing kernels. opgraph's graphs share them with or without it.");

  py::class_<DeviceProperties, std::shared_ptr<DeviceProperties>>(module, "device_properties")
      .def("serialize", &serialize_properties);
  module.def("create_device_properties", &properties_of_device, py::arg("device_id") = 0,
             "What planning needs to know of a GPU, so that a graph can be built where that GPU is absent.");
  module.def("create_device_properties", &properties_from_json, py::arg("json_str"), "The same, from `serialize`.");
}

}  // namespace

void raise(const Status& status) {
  using enum ErrorCode;
  last_error = status.err_msg;
  switch (status.code) {
    case GRAPH_NOT_SUPPORTED:
    case GRAPH_EXECUTION_PLAN_CREATION_FAILED:
    case HEURISTIC_QUERY_FAILED:
    case UNSUPPORTED_GRAPH_FORMAT:
      throw NotSupported(status.err_msg);
    case ATTRIBUTE_NOT_SET:
    case SHAPE_DEDUCTION_FAILED:
    case INVALID_TENSOR_NAME:
    case INVALID_VARIANT_PACK:
      throw std::invalid_argument(status.err_msg);
    default:
      throw std::runtime_error(status.err_msg);
  }
}

PYBIND11_MODULE(_compiled_module, module) {
  py::register_local_exception<NotSupported>(module, "cudnnGraphNotSupportedError").doc() =
      "No plan can run the graph under the engines and filters that were chosen, or its JSON cannot be read.";
  GilRelease::guard_exit();
  bind_enums(module);
  bind_library(module);
  bind_communicator(module);
  bind_handle(module);
  bind_planning_aids(module);
  bind_tensor(module);
  GraphClass graph(module, "Graph");
  bind_building(module, graph);
  bind_operations(graph);
  bind_execution(module, graph);
  bind_buffers(module);
  bind_causal_conv1d(module);
  bind_inspection(module, graph);
}

}  // namespace opgraph::python
