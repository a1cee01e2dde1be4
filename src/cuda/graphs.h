// CUDA graphs, by stream capture: whatever an engine can launch can be recorded, as plain nodes with no child graph.
#pragma once

#include <functional>
#include <vector>

#include "cuda/driver.h"

namespace opgraph::cuda {

using Work = std::function<void(void* stream)>;
using MarkedWork = std::function<void(void* stream, const std::function<void()>& mark)>;

/// The graph into which work on the stream is being recorded; null if the work runs.
CUgraph capturing_graph(CUstream stream);

/// `graph` must be empty, and stays so if the work fails without having allocated.
void populate_graph(CUgraph graph, const Work& work);

/// Records the work afresh and gives each node's parameters to its counterpart in `graph`. Nodes are paired by their
/// place in the graph, so a clone will do. Nothing is changed if the two differ in shape.
void update_graph(CUgraph graph, const Work& work);

/// Microseconds for one run of the work, replayed from a graph so that the host's pace does not count.
double measure(CUstream stream, const Work& work);
/// For each of some replays of the work, the microseconds from each mark to the next. A mark takes time itself, and
/// keeps the kernels on either side of it from overlapping.
std::vector<std::vector<double>> measure_laps(CUstream stream, const MarkedWork& work, int run_count);

}  // namespace opgraph::cuda
