#include "ops/vectors.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "ops/ops.h"

namespace opgraph::ops {
namespace {

void check_vectors(const ir::Graph& graph, ir::ValueId id) {
  const ir::Value& value = graph[id];
  const std::string tensor =
      concat("tensor ", graph.label(id), " has vectors of ", value.vector_count, " on axis ", value.vector_dimension);
  require(!value.dims.empty() && value.strides.size() == value.rank(), ErrorCode::ATTRIBUTE_NOT_SET, tensor,
          ", so it needs dims and strides");
  require(value.vector_count > 1 && value.vector_dimension >= 0 && value.vector_dimension < std::ssize(value.dims),
          ErrorCode::INVALID_VALUE, tensor, "; it needs a positive count and one of its axes");
  const auto is_addressable_in_lanes = [&](int64_t number) {
    return number >= 0 && is_addressable({number, value.vector_count}, {}, 64);
  };
  require(std::ranges::all_of(value.dims, is_addressable_in_lanes) &&
              std::ranges::all_of(value.strides, is_addressable_in_lanes),
          ErrorCode::INVALID_VALUE, tensor, ", but its dims or strides are negative or too large");
  decline_unless(value.ragged_offset == ir::kNone && value.reordering == TensorReordering::NONE, tensor,
                 ", so it can be neither ragged nor reordered");
}

/// Makes `value` the logical tensor, and returns the one in memory.
ir::Value split_off_storage(ir::Value& value) {
  const int64_t lane_count = std::exchange(value.vector_count, 1);
  const int64_t axis = std::exchange(value.vector_dimension, -1);
  ir::Value stored = value;
  for (int64_t& stride : stored.strides) stride *= lane_count;
  stored.dims.insert(stored.dims.begin() + axis + 1, lane_count);
  stored.strides.insert(stored.strides.begin() + axis + 1, 1);

  value.dims[axis] *= lane_count;
  require(is_addressable(value.dims, {}, 64), ErrorCode::INVALID_VALUE, "a vectorised tensor with dims ", value.dims,
          " is too large to address");
  value.strides = packed_strides(value.dims, order_of(value.strides));
  value.storage = ir::Storage::VIRTUAL;
  value.uid.reset();
  return stored;
}

}  // namespace

bool is_vectorised(const ir::Value& value) { return value.storage == ir::Storage::DEVICE && value.vector_count != 1; }

bool has_vectors(const ir::Graph& graph) { return std::ranges::any_of(graph.values, is_vectorised); }

PlainDescription without_vectors(ir::Description description) {
  ir::Graph& graph = description.graph;
  const ir::Uses uses(graph);
  std::vector<ir::Node> loads;
  for (ir::ValueId id = 0; id < std::ssize(uses.producer); ++id) {
    if (!is_vectorised(graph[id])) continue;
    check_vectors(graph, id);
    if (graph[id].type == DataType::NOT_SET) graph[id].type = description.settings.io_type;
    const ir::ValueId stored = graph.add(split_off_storage(graph[id]));
    ir::Node reshape = ir::Node(kReshape, graph[id].name).set("reshape_mode", ReshapeMode::LOGICAL);
    if (uses.producer[id] != ir::kNone) {
      graph.nodes.push_back(reshape.set_input("X", id).set_output("Y", stored));
    } else if (!uses.consumers[id].empty()) {
      loads.push_back(reshape.set_input("X", stored).set_output("Y", id));
    }
  }
  graph.nodes.insert(graph.nodes.begin(), loads.begin(), loads.end());
  return {std::move(description), static_cast<ir::NodeId>(loads.size())};
}

}  // namespace opgraph::ops
