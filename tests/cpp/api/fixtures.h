#pragma once

#include <graph/opgraph.h>

#include <string>
#include <vector>

#include "catch_shim.h"
#include "core/layout.h"

#define REQUIRE_GOOD(call) REQUIRE((call) == ErrorCode::OK)

namespace opgraph::api_tests {

using Floats = std::vector<float>;

inline Graph float_graph() {
  Graph graph;
  graph.set_io_data_type(DataType::FLOAT).set_intermediate_data_type(DataType::FLOAT);
  graph.set_compute_data_type(DataType::FLOAT);
  return graph;
}

inline TensorPtr input(Graph& graph, const Dims& dims, const std::string& name = "",
                       DataType type = DataType::NOT_SET) {
  return graph.tensor(Tensor().set_name(name).set_dim(dims).set_stride(row_major_strides(dims)).set_data_type(type));
}

inline TensorPtr binary(Graph& graph, PointwiseMode mode, const TensorPtr& a, const TensorPtr& b) {
  return graph.pointwise(a, b, PointwiseAttributes().set_mode(mode));
}

/// Executes a graph that was built for the CPU. `buffers` is in the order of its arguments.
inline void execute_on(const Graph& graph, const std::vector<void*>& buffers) {
  Buffer workspace;
  REQUIRE_GOOD(workspace.allocate(Handle::cpu(), graph.get_workspace_size()));
  REQUIRE_GOOD(graph.execute(Handle::cpu(), buffers.data(), static_cast<int>(buffers.size()), workspace.data()));
}

inline void check_refusal(const Status& status, ErrorCode code, const std::string& part) {
  CHECK(status.code == code);
  CHECK_THAT(status.err_msg, Catch::Matchers::ContainsSubstring(part));
}

}  // namespace opgraph::api_tests
