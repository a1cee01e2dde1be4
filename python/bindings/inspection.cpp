// Seeing inside a graph.
#include "graph/inspection.h"

#include "pack.h"

namespace opgraph::python {
namespace {

/// The result of `method(pack, result)`, which runs with the GIL released.
template <class Result, class Method>
Result examine(const Graph& graph, const Handle& handle, const py::dict& buffers, const Method& method) {
  const Pack pack = read_pack({graph, handle}, buffers, py::none());
  Result result;
  check_without_gil([&] { return method(by_uid(graph, pack), result); });
  return result;
}

Profile profile(const Graph& graph, const Handle& handle, const py::dict& buffers) {
  return examine<Profile>(graph, handle, buffers,
                          [&](const UidMap& pack, auto& result) { return graph.profile(handle, pack, result); });
}

CheckReport check_kernels(const Graph& graph, const Handle& handle, const py::dict& buffers) {
  return examine<CheckReport>(graph, handle, buffers, [&](const UidMap& pack, auto& report) {
    return graph.check_kernels(handle, pack, report);
  });
}

std::vector<TracedTensor> trace(const Graph& graph, const Handle& handle, const py::dict& buffers,
                                const std::string& folder) {
  return examine<std::vector<TracedTensor>>(graph, handle, buffers, [&](const UidMap& pack, auto& files) {
    return graph.trace(handle, pack, folder, files);
  });
}

auto drawing(Status (Graph::*method)(std::string&, bool) const) {
  return [method](const Graph& graph, bool should_partition) {
    std::string picture;
    check_without_gil([&] { return (graph.*method)(picture, should_partition); });
    return picture;
  };
}

std::string workspace_to_svg(const Graph& graph) {
  std::string svg;
  check_without_gil([&] { return graph.workspace_to_svg(svg); });
  return svg;
}

void bind_reports(py::module_& module) {
  py::class_<KernelInfo>(module, "KernelInfo", "One kernel of a plan.")
      .def_readonly("index", &KernelInfo::index, "As in `explain`.")
      .def_readonly("engine", &KernelInfo::engine)
      .def_readonly("label", &KernelInfo::label, "The engine's name for its schedule.")
      .def_readonly("nodes", &KernelInfo::nodes)
      .def_readonly("shapes", &KernelInfo::shapes, "Of its chief operands.");

  py::class_<KernelProfile, KernelInfo>(module, "KernelProfile", "A kernel's work, and its times in microseconds.")
      .def_readonly("first_equal_index", &KernelProfile::first_equal_index)
      .def_readonly("time", &KernelProfile::time)
      .def_readonly("estimated_time", &KernelProfile::estimated_time)
      .def_readonly("byte_count", &KernelProfile::byte_count)
      .def_readonly("operation_count", &KernelProfile::operation_count)
      .def_readonly("floor_time", &KernelProfile::floor_time)
      .def_property_readonly("share_of_floor", &KernelProfile::share_of_floor);
  py::class_<Profile>(module, "Profile", "Where a plan's time goes, in microseconds. It prints as a table.")
      .def_readonly("device", &Profile::device)
      .def_readonly("time", &Profile::time)
      .def_readonly("floor_time", &Profile::floor_time)
      .def_readonly("kernels", &Profile::kernels, "In running order.")
      .def("table", &Profile::print, py::arg("most_rows"), "Slowest first. Equal kernels share a row.")
      .def("__repr__", [](const Profile& profile) { return profile.print(); });

  py::class_<KernelCheck, KernelInfo>(module, "KernelCheck", "How a kernel compares with the reference.")
      .def_readonly("is_compared", &KernelCheck::is_compared)
      .def_readonly("is_different", &KernelCheck::is_different)
      .def_readonly("finding", &KernelCheck::finding, "How it differs, or why it could not be compared.");
  py::class_<CheckReport>(module, "CheckReport", "It is true if no kernel differs from the reference.")
      .def_readonly("kernels", &CheckReport::kernels, "In running order.")
      .def_property_readonly("first_difference", &CheckReport::first_difference)
      .def("__bool__", [](const CheckReport& report) { return report.first_difference() == nullptr; })
      .def("__repr__", &CheckReport::print);

  py::class_<TracedTensor>(module, "TracedTensor")
      .def_readonly("uid", &TracedTensor::uid)
      .def_property_readonly("path", [](const TracedTensor& file) { return py::bytes(file.path); });
}

}  // namespace

void bind_inspection(py::module_& module, GraphClass& graph) {
  bind_reports(module);
  graph.def("profile", &profile)
      .def("check_kernels", &check_kernels)
      .def("trace", &trace)
      .def("to_dot", drawing(&Graph::to_dot))
      .def("to_svg", drawing(&Graph::to_svg))
      .def("workspace_to_svg", &workspace_to_svg)
      .def("tensors", &Graph::tensors);
}

}  // namespace opgraph::python
