#include "cuda/graphs.h"

#include <algorithm>
#include <array>
#include <iterator>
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

/// What an update cannot change of a node.
struct Form {
  CUgraphNodeType type{};
  std::array<unsigned, 3> cluster{};
  bool starts_early = false;  ///< before the kernel that it depends on has ended

  bool operator==(const Form&) const = default;
};

struct Node {
  CUgraphNode handle = nullptr;
  Form form;
  std::vector<CUgraphNode> dependencies;
};

Node read_node(CUgraphNode handle) {
  const Driver& api = driver();
  Node node{handle};
  check(api.cuGraphNodeGetType(handle, &node.form.type), "read the graph");
  if (node.form.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    CUlaunchAttributeValue value{};
    check(api.cuGraphKernelNodeGetAttribute(handle, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value), "read the graph");
    node.form.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
  }
  size_t count = 0;
  check(api.cuGraphNodeGetDependencies_v2(handle, nullptr, nullptr, &count), "read the graph");
  if (count == 0) return node;
  node.dependencies.resize(count);
  std::vector<CUgraphEdgeData> edges(count);
  check(api.cuGraphNodeGetDependencies_v2(handle, node.dependencies.data(), edges.data(), &count), "read the graph");
  node.form.starts_early = std::ranges::count(edges, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, &CUgraphEdgeData::type) > 0;
  return node;
}

/// By the longest path that leads to each, and then as the driver lists them.
std::vector<Node> ordered_nodes(CUgraph graph) {
  std::vector<Node> nodes;
  std::ranges::transform(nodes_of(graph), std::back_inserter(nodes), read_node);
  std::unordered_map<CUgraphNode, int> depth;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const Node& node : nodes) {
      for (CUgraphNode before : node.dependencies) {
        const int least = depth[before] + 1;
        has_grown = has_grown || depth[node.handle] < least;
        depth[node.handle] = std::max(depth[node.handle], least);
      }
    }
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node& node) { return depth[node.handle]; });
  return nodes;
}

template <class Parameters>
void copy_parameters(const Node& from, const Node& to, CUresult (*get)(CUgraphNode, Parameters*),
                     CUresult (*set)(CUgraphNode, const Parameters*)) {
  Parameters parameters{};
  check(get(from.handle, &parameters), "read a graph node");
  check(set(to.handle, &parameters), "update a graph node");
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

CUgraph capturing_graph(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  check(driver().cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
        "ask about a stream");
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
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
    if (api.cuStreamEndCapture(stream.get(), &graph) == CUDA_SUCCESS)
      std::ranges::for_each(nodes_of(graph), api.cuGraphDestroyNode);
    throw;
  }
  check(api.cuStreamEndCapture(stream.get(), &graph), "end a capture");
}

void update_graph(CUgraph graph, const Work& work) {
  const Driver& api = driver();
  const Owned<CUgraph> fresh = record(work);
  const std::vector<Node> sources = ordered_nodes(fresh.get());
  const std::vector<Node> targets = ordered_nodes(graph);
  const auto allocates = [](const Node& node) { return node.form.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC; };
  require(
      std::ranges::none_of(sources, allocates), ErrorCode::INVALID_VALUE,
      "the CUDA graph cannot be updated: with these buffers (shared between an input and an output, or less aligned "
      "than declared) the plan needs memory beyond its workspace; populate a new graph");
  require(std::ranges::equal(sources, targets, {}, &Node::form, &Node::form), ErrorCode::INVALID_VALUE,
          "the CUDA graph cannot be updated: its ", targets.size(), " nodes are not like the ", sources.size(),
          " that the plan makes with these buffers; it came from another plan, or the buffers' shapes or alignment "
          "have changed");

  for (size_t i = 0; i < sources.size(); ++i) {
    const CUgraphNodeType type = sources[i].form.type;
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
  const RelaxedCapture relaxed;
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
  const RelaxedCapture relaxed;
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
