#include "cuda/graphs.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "core/error.h"

namespace opgraph::cuda {
namespace {

constexpr int kRunsInReplay = 4;
constexpr int kReplays = 3;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

template <class Handle>
Owned<Handle> create(CUresult (*make)(Handle*, unsigned), CUresult (*destroy)(Handle), unsigned flags = 0) {
  Handle handle = nullptr;
  check(make(&handle, flags), "create a stream, an event or a graph");
  return {handle, destroy};
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  size_t count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &count), "read the graph");
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) check(driver().cuGraphGetNodes(graph, nodes.data(), &count), "read the graph");
  return nodes;
}

std::vector<CUgraphNode> dependencies_of(CUgraphNode node) {
  size_t count = 0;
  check(driver().cuGraphNodeGetDependencies_v2(node, nullptr, nullptr, &count), "read the graph");
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0)
    check(driver().cuGraphNodeGetDependencies_v2(node, nodes.data(), edges.data(), &count), "read the graph");
  return nodes;
}

/// By the longest path that leads to each, and then as the driver lists them.
std::vector<CUgraphNode> ordered_nodes(CUgraph graph) {
  std::vector<CUgraphNode> nodes = nodes_of(graph);
  std::unordered_map<CUgraphNode, int> depth;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (CUgraphNode node : nodes) {
      for (CUgraphNode before : dependencies_of(node)) {
        const int least = depth[before] + 1;
        has_grown = has_grown || depth[node] < least;
        depth[node] = std::max(depth[node], least);
      }
    }
  }
  std::ranges::stable_sort(nodes, {}, [&](CUgraphNode node) { return depth[node]; });
  return nodes;
}

CUgraphNodeType type_of(CUgraphNode node) {
  CUgraphNodeType type{};
  check(driver().cuGraphNodeGetType(node, &type), "read the graph");
  return type;
}

template <class Parameters>
void copy_parameters(CUgraphNode from, CUgraphNode to, CUresult (*get)(CUgraphNode, Parameters*),
                     CUresult (*set)(CUgraphNode, const Parameters*)) {
  Parameters parameters{};
  check(get(from, &parameters), "read a graph node");
  check(set(to, &parameters), "update a graph node");
}

Owned<CUgraph> record(const Work& work) {
  Owned<CUgraph> graph = create(driver().cuGraphCreate, driver().cuGraphDestroy);
  populate_graph(graph.get(), work);
  return graph;
}

Owned<CUgraphExec> instantiate(const Work& work) {
  CUgraphExec handle = nullptr;
  check(driver().cuGraphInstantiate(&handle, record(work).get(), 0), "instantiate a graph");
  return {handle, driver().cuGraphExecDestroy};
}

double microseconds_between(const Owned<CUevent>& start, const Owned<CUevent>& stop) {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.get(), stop.get()), "read an event");
  return 1e3 * milliseconds;
}

}  // namespace

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "ask about a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void populate_graph(CUgraph graph, const Work& work) {
  const Driver& api = driver();
  const size_t count = nodes_of(graph).size();
  require(count == 0, ErrorCode::INVALID_VALUE, "the CUDA graph has ", count, " nodes; it must be empty");
  const Owned<CUstream> stream = create(api.cuStreamCreate, api.cuStreamDestroy, CU_STREAM_NON_BLOCKING);
  check(api.cuStreamBeginCaptureToGraph(stream.get(), graph, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED),
        "begin a capture");
  try {
    work(stream.get());
  } catch (...) {
    api.cuStreamEndCapture(stream.get(), &graph);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &graph), "end a capture");
}

void update_graph(CUgraph graph, const Work& work) {
  const Driver& api = driver();
  const Owned<CUgraph> fresh = record(work);
  const std::vector<CUgraphNode> sources = ordered_nodes(fresh.get());
  const std::vector<CUgraphNode> targets = ordered_nodes(graph);
  const auto allocates = [](CUgraphNode node) { return type_of(node) == CU_GRAPH_NODE_TYPE_MEM_ALLOC; };
  require(
      std::ranges::none_of(sources, allocates), ErrorCode::INVALID_VALUE,
      "the CUDA graph cannot be updated: with these buffers (shared between an input and an output, or less aligned "
      "than declared) the plan needs memory beyond its workspace; populate a new graph");
  require(std::ranges::equal(sources, targets, {}, type_of, type_of), ErrorCode::INVALID_VALUE,
          "the CUDA graph cannot be updated: its ", targets.size(), " nodes are not the ", sources.size(),
          " that the plan makes with these buffers; it came from another plan, or the buffers' alignment has changed");

  for (size_t i = 0; i < sources.size(); ++i) {
    const CUgraphNodeType type = type_of(sources[i]);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      copy_parameters(sources[i], targets[i], api.cuGraphKernelNodeGetParams, api.cuGraphKernelNodeSetParams);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
      copy_parameters(sources[i], targets[i], api.cuGraphMemsetNodeGetParams, api.cuGraphMemsetNodeSetParams);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      copy_parameters(sources[i], targets[i], api.cuGraphMemcpyNodeGetParams, api.cuGraphMemcpyNodeSetParams);
    }
  }
}

double measure(CUstream stream, const Work& work) {
  const Driver& api = driver();
  const Owned<CUgraphExec> replay = instantiate([&](void* capturing) {
    for (int run = 0; run < kRunsInReplay; ++run) work(capturing);
  });
  const Owned<CUevent> start = create(api.cuEventCreate, api.cuEventDestroy);
  const Owned<CUevent> stop = create(api.cuEventCreate, api.cuEventDestroy);

  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kReplays; ++i) {
    check(api.cuGraphLaunch(replay.get(), stream), "launch a graph");  // keeps the device busy while the next is queued
    check(api.cuEventRecord(start.get(), stream), "record an event");
    check(api.cuGraphLaunch(replay.get(), stream), "launch a graph");
    check(api.cuEventRecord(stop.get(), stream), "record an event");
    check(api.cuEventSynchronize(stop.get()), "run the plan");
    best = std::min(best, microseconds_between(start, stop));
  }
  return best / kRunsInReplay;
}

std::vector<std::vector<double>> measure_laps(CUstream stream, const MarkedWork& work, int run_count) {
  const Driver& api = driver();
  std::vector<Owned<CUevent>> marks;
  const Owned<CUgraphExec> replay = instantiate([&](void* capturing) {
    work(capturing, [&] {
      marks.push_back(create(api.cuEventCreate, api.cuEventDestroy));
      check(api.cuEventRecordWithFlags(marks.back().get(), static_cast<CUstream>(capturing), CU_EVENT_RECORD_EXTERNAL),
            "record an event");
    });
  });

  std::vector<std::vector<double>> runs(run_count);
  for (std::vector<double>& laps : runs) {
    check(api.cuGraphLaunch(replay.get(), stream), "launch a graph");  // keeps the device busy while the next is queued
    check(api.cuGraphLaunch(replay.get(), stream), "launch a graph");
    check(api.cuStreamSynchronize(stream), "run the plan");
    for (size_t i = 1; i < marks.size(); ++i) laps.push_back(microseconds_between(marks[i - 1], marks[i]));
  }
  return runs;
}

}  // namespace opgraph::cuda
