// Running a built graph.
#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "array.h"
#include "pack.h"

namespace opgraph::python {
namespace {

using OverrideLists = std::optional<std::tuple<Uids, Shapes, Shapes>>;

Call make_call(const Graph& graph, const Handle& handle, std::optional<int64_t> plan, OverrideLists overrides) {
  if (!overrides) return {graph, handle, plan};
  auto& [uids, dims, strides] = *overrides;
  return {graph, handle, plan, {std::move(uids), std::move(dims), std::move(strides)}};
}

void launch(const Call& call, void* const* pointers, size_t count, void* workspace) {
  check_without_gil([&] {
    const auto& [uids, dims, strides] = call.overrides;
    const int size = static_cast<int>(count);
    return call.plan ? call.graph.execute_plan_at_index(call.handle, pointers, size, workspace, *call.plan, uids, dims,
                                                        strides)
                     : call.graph.execute(call.handle, pointers, size, workspace, uids, dims, strides);
  });
}

void execute(const Graph& graph, const Handle& handle, const py::dict& buffers, const py::object& workspace,
             std::optional<int64_t> plan, OverrideLists overrides) {
  const Call call = make_call(graph, handle, plan, std::move(overrides));
  const Pack pack = read_pack(call, buffers, workspace);
  launch(call, pack.pointers.data(), pack.pointers.size(), pack.workspace);
}

void execute_pointers(const Graph& graph, const Handle& handle, uintptr_t pointers, size_t count, uintptr_t workspace) {
  launch({graph, handle}, from_address<void* const>(pointers), count, from_address(workspace));
}

int64_t workspace_size(const Graph& graph, const Handle& handle, std::optional<int64_t> plan, OverrideLists overrides) {
  const Call call = make_call(graph, handle, plan, std::move(overrides));
  int64_t byte_size = 0;
  check_without_gil([&] { return call.workspace_size(byte_size); });
  return byte_size;
}

void autotune(Graph& graph, const Handle& handle, const py::dict& buffers, const py::object& workspace) {
  Call hungriest{graph, handle};
  for (int64_t plan = 0; plan < graph.get_execution_plan_count(); ++plan) {
    if (graph.get_workspace_size_plan_at_index(plan) == graph.get_autotune_workspace_size()) hungriest.plan = plan;
  }
  const Pack pack = read_pack(hungriest, buffers, workspace);
  check_without_gil([&] { return graph.autotune(handle, by_uid(graph, pack), pack.workspace); });
}

void prepare(Graph& graph, const Handle& handle, const py::dict& constants) {
  const Pack pack = read_entries({graph, handle}, constants);
  check_without_gil([&] { return graph.prepare(handle, by_uid(graph, pack)); });
}

auto cuda_graph_step(Status (Graph::*method)(const Handle&, const UidMap&, void*, CUgraph_st*) const) {
  return [method](const Graph& graph, const Handle& handle, const py::dict& buffers, const py::object& workspace,
                  uintptr_t cuda_graph) {
    const Pack pack = read_pack({graph, handle}, buffers, workspace);
    check_without_gil([&] {
      return (graph.*method)(handle, by_uid(graph, pack), pack.workspace, from_address<CUgraph_st>(cuda_graph));
    });
  };
}

/// Unlike BoundGraph, it keeps its buffers alive and follows the handle's stream.
class Bound {
 public:
  Bound(std::shared_ptr<Graph> graph, std::shared_ptr<Handle> handle, const py::dict& buffers,
        const py::object& workspace)
      : graph_(std::move(graph)), handle_(std::move(handle)) {
    check(graph_->get_workspace_size(workspace_byte_size_));
    pack_ = read_pack({*graph_, *handle_}, buffers, workspace);
    arguments_ = graph_->arguments();
  }

  void operator()() const {
    const auto is_same = [](const Argument& a, const Argument& b) {
      return a.tensor == b.tensor && a.storage_type == b.storage_type && a.is_output == b.is_output &&
             a.byte_size == b.byte_size;
    };
    if (!std::ranges::equal(graph_->arguments(), arguments_, is_same) ||
        graph_->get_workspace_size() > workspace_byte_size_) {
      raise({ErrorCode::INVALID_VARIANT_PACK, "the graph or its plan has changed since bind; bind it again"});
    }
    launch({*graph_, *handle_}, pack_.pointers.data(), pack_.pointers.size(), pack_.workspace);
  }

 private:
  std::shared_ptr<Graph> graph_;
  std::shared_ptr<Handle> handle_;
  Pack pack_;
  std::vector<Argument> arguments_;
  int64_t workspace_byte_size_ = 0;
};

/// The arguments that `buffers` has an entry for, each with that.
std::vector<std::pair<Argument, py::object>> given_buffers(const Graph& graph, const py::dict& buffers) {
  std::vector<std::pair<Argument, py::object>> given;
  for (size_t position = 0; const py::object& entry : match_entries(graph, buffers)) {
    if (entry) given.emplace_back(graph.arguments()[position], entry);
    ++position;
  }
  return given;
}

/// What `execute` would take from these buffers if they were on its device: an address and a size for each.
std::vector<std::pair<uintptr_t, int64_t>> check_host_buffers(const Graph& graph, const py::dict& buffers) {
  const Pack pack = read_pack({graph, Handle::cpu()}, buffers, py::none());
  std::vector<std::pair<uintptr_t, int64_t>> spans;
  for (size_t position = 0; position < pack.pointers.size(); ++position) {
    const int64_t byte_size =
        std::min(read_or_raise(pack.owners[position], nullptr).byte_size, graph.arguments()[position].byte_size);
    spans.emplace_back(reinterpret_cast<uintptr_t>(pack.pointers[position]), byte_size);
  }
  return spans;
}

}  // namespace

void bind_execution(py::module_& module, GraphClass& graph) {
  py::class_<Bound>(module, "bound_graph", "A graph with checked buffers, from `pygraph.bind`. Call it to execute.")
      .def(py::init<std::shared_ptr<Graph>, std::shared_ptr<Handle>, const py::dict&, const py::object&>())
      .def("__call__", &Bound::operator());
  graph.def("execute", &execute)
      .def("execute_pointers", &execute_pointers)
      .def("workspace_size", &workspace_size)
      .def("given_buffers", &given_buffers)
      .def("check_host_buffers", &check_host_buffers)
      .def("prepare", &prepare)
      .def("autotune", &autotune)
      .def("warmup",
           [](const Graph& self, const Handle& handle) { check_without_gil([&] { return self.warmup(handle); }); })
      .def("populate_cuda_graph", cuda_graph_step(&Graph::populate_cuda_graph))
      .def("update_cuda_graph", cuda_graph_step(&Graph::update_cuda_graph));
}

}  // namespace opgraph::python
