// Tensors, and a graph's way from its settings to built plans.
#include <cerrno>
#include <utility>

#include "bindings.h"

namespace opgraph::python {
namespace {

/// The result of a method that reports through its last parameter.
template <class Result, class Method, class... Leading>
Result query(const Graph& graph, Method method, const Leading&... leading) {
  Result result{};
  check((graph.*method)(leading..., result));
  return result;
}

template <class Result>
auto graph_query(Status (Graph::*method)(Result&) const) {
  return [method](const Graph& graph) { return query<Result>(graph, method); };
}

template <class Result>
auto indexed_query(Status (Graph::*method)(int64_t, Result&) const) {
  return [method](const Graph& graph, int64_t index) { return query<Result>(graph, method, index); };
}

/// A step that may take long, and so runs without the GIL.
template <class... Parameters>
auto step(Status (Graph::*method)(Parameters...)) {
  return [method](Graph& graph, Parameters... arguments) {
    check_without_gil([&] { return (graph.*method)(arguments...); });
  };
}

Tensor& set_any_data_type(Tensor& tensor, const py::object& type) {
  return tensor.set_data_type(py::module_::import("opgraph.datatypes").attr("_library_type")(type).cast<DataType>());
}

void bind_settings(GraphClass& graph) {
  graph.def(py::init<>())
      .def("set_name", &Graph::set_name)
      .def("set_io_data_type", &Graph::set_io_data_type)
      .def("set_intermediate_data_type", &Graph::set_intermediate_data_type)
      .def("set_compute_data_type", &Graph::set_compute_data_type)
      .def("set_dynamic_shape_enabled", &Graph::set_dynamic_shape_enabled)
      .def("set_override_shape_enabled", &Graph::set_override_shape_enabled)
      .def("set_sm_count", &Graph::set_sm_count)
      .def("set_sm_version", &Graph::set_sm_version)
      .def("set_kernel_cache", &Graph::set_kernel_cache)
      .def("set_device_properties",
           [](Graph& self, const std::shared_ptr<DeviceProperties>& properties) {
             self.set_device_properties(properties);
           })
      .def("set_engines", &Graph::set_engines)
      .def("set_allow_tf32", &Graph::set_allow_tf32);
}

TensorPtr scalar(Graph& graph, const py::object& value, DataType type, ScalarType scalar_type) {
  const bool is_exact = type == DataType::INT64 && py::isinstance<py::int_>(value);  // a double may not hold it
  return graph.tensor(is_exact ? Number(value.cast<int64_t>()) : Number::of(type, py::float_(value)), scalar_type);
}

void bind_tensors(py::module_& module, GraphClass& graph) {
  py::class_<Argument>(module, "Argument")
      .def_readonly("tensor", &Argument::tensor)
      .def_readonly("storage_type", &Argument::storage_type)
      .def_readonly("is_output", &Argument::is_output)
      .def_readonly("is_on_host", &Argument::is_on_host)
      .def_readonly("byte_size", &Argument::byte_size)
      .def_readonly("is_size_exempt", &Argument::is_size_exempt);
  graph.def("tensor", py::overload_cast<const Tensor&>(&Graph::tensor))
      .def("scalar", &scalar)
      .def("tensor_like", &Graph::tensor_like)
      .def("query_tensor_attributes_of_uid", indexed_query(&Graph::query_tensor_attributes_of_uid))
      .def("arguments", &Graph::arguments, py::return_value_policy::copy);
}

void bind_steps(GraphClass& graph) {
  graph.def("validate", step(&Graph::validate))
      .def("build_operation_graph",
           [](Graph& self, const Handle* handle) {
             check_without_gil(
                 [&] { return handle ? self.build_operation_graph(*handle) : self.build_operation_graph(); });
           })
      .def("create_execution_plans", step(&Graph::create_execution_plans))
      .def("create_execution_plan", step(&Graph::create_execution_plan))
      .def("check_support", step(py::overload_cast<>(&Graph::check_support)))
      .def("build_plans",
           [](Graph& self, BuildPlanPolicy policy) { check_without_gil([&] { return self.build_plans(policy); }); })
      .def("build_plan_at_index", step(py::overload_cast<int64_t>(&Graph::build_plan_at_index)));
}

std::pair<int64_t, KnobChoices> engine_and_knobs(const Graph& graph, int64_t index) {
  std::pair<int64_t, KnobChoices> result;
  check(graph.get_engine_and_knobs_at_index(index, result.first, result.second));
  return result;
}

void bind_plans(py::module_& module, GraphClass& graph) {
  py::class_<Knob>(module, "knob", "A choice that an engine offers: min_value, min_value + stride, up to max_value.")
      .def(py::init<KnobType, int64_t, int64_t, int64_t>(), py::arg("knob_type"), py::arg("max_value"),
           py::arg("min_value"), py::arg("stride"))
      .def_readonly("type", &Knob::type)
      .def_readonly("max_value", &Knob::maxValue)
      .def_readonly("min_value", &Knob::minValue)
      .def_readonly("stride", &Knob::stride);
  graph.def("get_execution_plan_count", &Graph::get_execution_plan_count)
      .def("has_current_plans", &Graph::has_current_plans)
      .def("get_selected_plan_index", &Graph::get_selected_plan_index)
      .def("get_plan_name_at_index", indexed_query(&Graph::get_plan_name_at_index))
      .def("get_behavior_notes", graph_query(&Graph::get_behavior_notes))
      .def("get_behavior_notes_for_plan_at_index", indexed_query(&Graph::get_behavior_notes_for_plan_at_index))
      .def("get_numerical_notes_for_plan_at_index", indexed_query(&Graph::get_numerical_notes_for_plan_at_index))
      .def("explain", graph_query(&Graph::explain))
      .def("explain_plan_at_index", indexed_query(&Graph::explain_plan_at_index))
      .def("get_engine_count", graph_query(&Graph::get_engine_count))
      .def("get_knobs_for_engine", indexed_query(&Graph::get_knobs_for_engine))
      .def("get_engine_and_knobs_at_index", &engine_and_knobs)
      .def("get_autotune_workspace_size", &Graph::get_autotune_workspace_size)
      .def("select_behavior_notes", &Graph::select_behavior_notes)
      .def("select_numeric_notes", &Graph::select_numeric_notes)
      .def("deselect_behavior_notes", &Graph::deselect_behavior_notes)
      .def("deselect_numeric_notes", &Graph::deselect_numeric_notes)
      .def("deselect_engines", &Graph::deselect_engines)
      .def("deselect_workspace_greater_than", &Graph::deselect_workspace_greater_than)
      .def("deselect_shared_mem_greater_than", &Graph::deselect_shared_mem_greater_than);
}

py::bytes serialize(const Graph& graph) {
  std::vector<uint8_t> data;
  check_without_gil([&] { return graph.serialize(data); });
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

void deserialize(Graph& graph, const Handle& handle, const std::string& data) {
  check_without_gil([&] { return graph.deserialize(handle, {data.begin(), data.end()}); });
}

/// Runs `call`, which saves or loads a plan file, and raises OSError if the system refused it.
template <class Call>
void check_file(const std::string& path, const Call& call) {
  Status status;
  int cause = 0;
  {
    const GilRelease released;
    status = call();
    cause = errno;
  }
  if (cause == 0) return check(status);
  errno = cause;
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
  throw py::error_already_set();
}

void save(const Graph& graph, const std::string& path) {
  check_file(path, [&] { return graph.save(path); });
}

void load(Graph& graph, const Handle& handle, const std::string& path) {
  check_file(path, [&] { return graph.load(handle, path); });
}

}  // namespace

void bind_tensor(py::module_& module) {
  py::class_<Tensor, TensorPtr>(module, "tensor", "A tensor of a graph. It holds no data. Setters return the tensor.")
      .def(py::init<>())
      .def("__repr__", &Tensor::print)
      .def("get_name", &Tensor::get_name)
      .def("set_name", &Tensor::set_name)
      .def("get_data_type", &Tensor::get_data_type)
      .def("set_data_type", &set_any_data_type, py::arg("data_type") = DataType::NOT_SET,
           "Takes a data_type, or an array library's dtype. NOT_SET stands for the graph's default.")
      .def("get_dim", &Tensor::get_dim)
      .def("set_dim", &Tensor::set_dim)
      .def("get_stride", &Tensor::get_stride)
      .def("set_stride", &Tensor::set_stride, "In elements.")
      .def("get_is_virtual", &Tensor::get_is_virtual)
      .def("set_is_virtual", &Tensor::set_is_virtual, "A virtual tensor is an intermediate: it has no buffer.")
      .def("set_output", &Tensor::set_output, "The opposite of set_is_virtual.")
      .def("get_is_pass_by_value", &Tensor::get_is_pass_by_value)
      .def("set_is_pass_by_value", &Tensor::set_is_pass_by_value, "Its buffer is then one element of host memory.")
      .def("get_has_compile_time_constant", &Tensor::get_has_compile_time_constant)
      .def("get_uid", &Tensor::get_uid)
      .def("set_uid", &Tensor::set_uid)
      .def("get_reordering_type", &Tensor::get_reordering_type)
      .def("set_reordering_type", &Tensor::set_reordering_type)
      .def("get_alignment", &Tensor::get_alignment)
      .def("set_alignment", &Tensor::set_alignment, "Of the buffer, in bytes.")
      .def("get_vector_count", &Tensor::get_vector_count)
      .def("get_vector_dimension", &Tensor::get_vector_dimension)
      .def("set_vector_count_and_dimension", &Tensor::set_vector_count_and_dimension)
      .def("set_ragged_offset", &Tensor::set_ragged_offset, py::arg("ragged_offset"),
           "Entry b of the offsets, times the multiplier, is where batch b begins, in elements.")
      .def("get_ragged_offset", &Tensor::get_ragged_offset)
      .def("get_ragged_offset_multiplier", &Tensor::get_ragged_offset_multiplier)
      .def("set_ragged_offset_multiplier", &Tensor::set_ragged_offset_multiplier);
}

void bind_building(py::module_& module, GraphClass& graph) {
  bind_settings(graph);
  bind_tensors(module, graph);
  bind_steps(graph);
  bind_plans(module, graph);
  graph.def("key", &Graph::key)
      .def("print", &Graph::print)
      .def("parse", step(&Graph::parse))
      .def("save", &save)
      .def("load", &load)
      .def("serialize", &serialize)
      .def("deserialize", &deserialize);
}

}  // namespace opgraph::python
