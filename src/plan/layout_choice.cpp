#include "plan/layout_choice.h"

#include <algorithm>
#include <utility>

#include "ops/ops.h"

namespace opgraph::plan {
namespace {

using ir::Node;
using ir::ValueId;

constexpr int kMostViewDepth = 6;

// What a poor layout costs, very roughly in passes over the value.
constexpr double kCopyPenalty = 2;
constexpr double kSlowAnchorPenalty = 3;
constexpr double kSecondBestPenalty = 0.5;
constexpr double kMisalignedPenalty = 1;

/// Tensor cores are fed from lines that start at multiples of this. Lines as long as `kLongLineByteSize` are worth
/// spacing out for that, and then by whole cache lines.
constexpr int64_t kLineAlignment = 16;
constexpr int64_t kLongLineByteSize = 512;
constexpr int64_t kCacheLineByteSize = 128;

bool is_long_and_misaligned(DataType type, int64_t line_size) {
  const int64_t line_byte_size = byte_size(type, line_size);
  return is_16_bit_float(type) && line_byte_size >= kLongLineByteSize && line_byte_size % kLineAlignment != 0;
}

bool is_fastest(const Dims& dims, const Dims& strides, size_t axis) { return dims[axis] == 1 || strides[axis] == 1; }

double anchor_penalty(const Node& node, const ir::Value& value, ValueId id, const Dims& strides) {
  const Dims& dims = value.dims;
  if (!node.is(ir::OpClass::ANCHOR) || node.is(ops::kScatter) || volume(dims) == 1) return 0;
  if (ops::is_convolution(node)) {
    return is_packed(dims, strides, channels_last_order(dims.size())) ? 0 : kSlowAnchorPenalty;
  }
  const size_t last = dims.size() - 1;
  if (!node.is(ops::kMatmul)) return is_fastest(dims, strides, last) ? 0 : kSlowAnchorPenalty;

  // A matmul is best off with k, or the result's n, fastest. The other way round needs wide, aligned elements.
  const size_t best = id == node.input("B") ? last - 1 : last;
  if (is_long_and_misaligned(value.type, std::max(strides[last], strides[last - 1]))) {
    return std::min(strides[last], strides[last - 1]) <= 1 ? kMisalignedPenalty : kSlowAnchorPenalty;
  }
  if (is_fastest(dims, strides, best)) return 0;
  const bool is_transposed = strides[2 * last - 1 - best] == 1 && bit_size(value.type) > 8;
  if (!is_transposed) return kSlowAnchorPenalty;
  return id != node.output("C") && byte_size(value.type, strides[best]) % 16 == 0 ? 0 : kSecondBestPenalty;
}

double readers_penalty(const ir::Graph& graph, const ir::Uses& uses, ValueId id, const Dims& strides, int depth) {
  double penalty = 0;
  for (const ir::NodeId reader : uses.consumers[id]) {
    const Node& node = graph.nodes[reader];
    penalty += anchor_penalty(node, graph[id], id, strides);
    if (!node.is(ir::OpClass::VIEW) || node.is(ops::kConcatenate) || depth == kMostViewDepth) continue;
    const auto through = strides_through(graph, node, strides);
    penalty += through ? readers_penalty(graph, uses, node.outputs[0], *through, depth + 1) : kCopyPenalty;
  }
  return penalty;
}

std::vector<Dims> orders_to_try(const ir::Graph& graph, const ir::Uses& uses, ValueId id, const Dims& natural) {
  const size_t rank = natural.size();
  std::vector<Dims> orders = {natural, row_major_order(rank), channels_last_order(rank)};
  for (const ir::NodeId reader : uses.consumers[id]) {
    if (!graph.nodes[reader].is(ops::kTranspose)) continue;
    const auto permutation = graph.nodes[reader].get<Dims>("permutation");
    orders.push_back(permuted(permutation, row_major_order(rank)));
    orders.push_back(permuted(permutation, channels_last_order(rank)));
  }
  for (size_t fastest = 1; fastest < rank; ++fastest) {
    Dims& order = orders.emplace_back(row_major_order(rank));
    const auto axis = order.begin() + static_cast<int64_t>(fastest);
    std::rotate(order.begin(), axis, axis + 1);
  }
  return orders;
}

std::vector<Dims> strides_to_try(const ir::Graph& graph, const ir::Uses& uses, ValueId id, const Dims& natural) {
  const ir::Value& value = graph[id];
  std::vector<Dims> all;
  for (const Dims& order : orders_to_try(graph, uses, id, natural)) {
    all.push_back(packed_strides(value.dims, order));
    if (order.empty() || !is_long_and_misaligned(value.type, value.dims[order[0]])) continue;
    Dims spaced = value.dims;
    spaced[order[0]] = round_up(spaced[order[0]], kCacheLineByteSize / byte_size(value.type));
    all.push_back(packed_strides(spaced, order));
  }
  return all;
}

}  // namespace

std::optional<Dims> strides_through(const ir::Graph& graph, const Node& view, const Dims& strides) {
  const Dims& dims = graph[view.inputs[0]].dims;
  if (view.is(ops::kReshape)) return reshaped_strides(dims, strides, graph[view.outputs[0]].dims);
  if (view.is(ops::kTranspose)) return permuted(strides, view.get<Dims>("permutation"));
  const Dims steps = view.is(ops::kSlice) ? view.get<Dims>("steps") : Dims(dims.size(), 1);
  Dims result(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) result[axis] = dims[axis] == 1 ? 0 : strides[axis] * steps[axis];
  return result;
}

Dims natural_order(const ir::Graph& graph, const Node& node, ValueId result) {
  const size_t rank = graph[result].rank();
  if (ops::is_convolution(node)) return channels_last_order(rank);
  if (!node.is(ir::OpClass::LOOP)) return row_major_order(rank);

  // A loop follows its largest operand, and among equals an intermediate, with whose producer it may yet be fused.
  const ir::Value* guide = nullptr;
  const auto weight = [](const ir::Value& value) {
    return std::pair(std::min(volume(value.dims), extent(value.dims, value.strides)), value.is_virtual());
  };
  for (const ValueId id : ir::connected(node.inputs)) {
    if (!graph[id].is_constant() && (guide == nullptr || weight(graph[id]) > weight(*guide))) guide = &graph[id];
  }
  Dims order = row_major_order(rank);
  if (guide == nullptr) return order;
  // Axes on which the guide says nothing keep their row-major places.
  Dims guided = order_of(guide->strides);
  std::erase_if(guided, [&](int64_t axis) { return guide->strides[axis] == 0; });
  auto next = guided.begin();
  for (int64_t& axis : order) axis = guide->strides[axis] == 0 ? axis : *next++;
  return order;
}

Dims choose_strides(const ir::Graph& graph, const ir::Uses& uses, ValueId id, const Dims& natural) {
  const auto penalty_of = [&](const Dims& strides) {
    return anchor_penalty(graph.nodes[uses.producer[id]], graph[id], id, strides) +
           readers_penalty(graph, uses, id, strides, 0);
  };
  Dims best = packed_strides(graph[id].dims, natural);
  double least = penalty_of(best);
  if (least == 0) return best;
  for (Dims& strides : strides_to_try(graph, uses, id, natural)) {
    if (strides == best) continue;
    const double penalty = penalty_of(strides);
    if (penalty < least) std::tie(least, best) = std::pair(penalty, std::move(strides));
    if (least == 0) break;
  }
  return best;
}

}  // namespace opgraph::plan
