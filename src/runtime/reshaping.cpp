#include "runtime/reshaping.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "ops/inference.h"
#include "ops/lower.h"
#include "ops/rows.h"
#include "ops/views.h"
#include "runtime/factors.h"

namespace opgraph::runtime {
namespace {

using ir::Node;
using ir::ValueId;

/// From the fastest axis to the slowest. An axis of size 1 ties with the next slower one, and may be about to grow.
Dims declared_order(const ir::Value& value) {
  Dims order = row_major_order(value.rank());
  if (may_overlap(value.dims, value.strides)) return order;
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return std::pair(value.strides[axis], value.dims[axis] > 1); });
  return order;
}

/// Whether the axes longer than 1 lie in memory in that order, the slowest first.
bool is_stored_as(const ir::Value& value, Dims permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return value.dims[axis] <= 1; });
  return std::ranges::is_sorted(permutation, std::greater{}, [&](int64_t axis) { return value.strides[axis]; });
}

void forget_shapes(Node& node) {
  ir::Graph subgraph = *node.subgraph;
  for (ir::Value& value : subgraph.values) {
    if (!value.is_constant()) value.dims = value.strides = {};
  }
  node.subgraph = std::make_shared<const ir::Graph>(std::move(subgraph));
}

/// Carries new shapes through a description, node by node.
class Follower {
 public:
  explicit Follower(const ir::Description& declared)
      : declared_(declared.graph),
        description_(declared),
        given_(graph_.values.size()),
        merged_axes_(graph_.values.size()) {}

  void give(const ShapeOverride& shape) {
    const ValueId id = declared_.find_uid(shape.uid);
    require(id != ir::kNone, ErrorCode::INVALID_VARIANT_PACK, "a shape is given for uid ", shape.uid,
            ", which no tensor has");
    const ir::Value& value = declared_[id];
    const auto is_negative = [](int64_t size) { return size < 0; };
    const bool is_valid = shape.dims.size() == value.rank() && shape.strides.size() == value.rank() &&
                          std::ranges::none_of(shape.dims, is_negative) &&
                          is_addressable(shape.dims, shape.strides, 64);
    require(is_valid || !value.is_argument(), ErrorCode::INVALID_VARIANT_PACK, "tensor ", declared_.label(id),
            " is given dims ", shape.dims, " and strides ", shape.strides, "; it needs a valid shape of rank ",
            value.rank());
    if (is_valid) given_[id] = &shape;
    if (!value.is_argument()) return;
    graph_[id].dims = shape.dims;
    graph_[id].strides = shape.strides;
  }

  ir::Description follow() && {
    for (Node& node : graph_.nodes) {
      if (node.is(ops::kReshape) && (is_touched(node) || has_new_strides(node))) keep_pairing(node);
      if (!is_touched(node)) continue;
      infer_again(node);
      for (const ValueId id : ir::connected(node.outputs)) inherit_factors(node, id);
    }
    ops::infer(description_);
    return std::move(description_);
  }

 private:
  /// An axis may be as long as it was declared, and yet be made of other factors.
  bool has_changed(ValueId id) const {
    return id != ir::kNone && (graph_[id].dims != declared_[id].dims || !merged_axes_[id].empty());
  }

  bool is_touched(const Node& node) const {
    const auto is_given_anew = [&](ValueId id) {
      return id != ir::kNone && given_[id] != nullptr && given_[id]->dims != declared_[id].dims;
    };
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return has_changed(id); }) ||
           std::ranges::any_of(node.outputs, is_given_anew);
  }

  bool has_new_strides(const Node& view) const {
    const auto is_new = [&](ValueId id) { return graph_[id].strides != declared_[id].strides; };
    return is_new(view.inputs[0]) || is_new(view.outputs[0]);
  }

  Factors factors(ValueId id, size_t axis) const {
    const auto merged = merged_axes_[id].find(axis);
    return merged == merged_axes_[id].end() ? Factors{{declared_[id].dims[axis], graph_[id].dims[axis]}}
                                            : merged->second;
  }

  [[noreturn]] void doubt(const Node& node, std::string_view what) const {
    const ValueId x = node.inputs[0];
    const ValueId y = node.outputs[0];
    fail(ErrorCode::INVALID_VARIANT_PACK, node.label(), ": ", declared_.label(x), " was declared as ",
         declared_[x].dims, " and is now ", graph_[x].dims, ", which leaves open ", what, "; override the shape of ",
         declared_.label(y), " too, which was declared as ", declared_[y].dims);
  }

  /// The new dims of a result that the caller had to declare; empty for one that inference finds.
  Dims carried_dims(Node& node, ValueId y) {
    if (node.is(ops::kReshape)) return follow_reshape(node);
    if (node.is(ops::kSlice)) follow_slice(node);
    const bool is_data_gradient = node.is(ops::kConvDgrad) || node.is(ops::kResampleBackward);
    const bool is_declared = is_data_gradient || node.is(ops::kConvWgrad) || node.is(ops::kRng) ||
                             node.is(ops::kBroadcast) || node.is(ops::kReduction);
    if (node.is(ops::kPointwise)) return follow_broadcast(node);
    if (!is_declared) return {};
    if (given_[y] != nullptr) return given_[y]->dims;
    if (node.is(ops::kReduction)) return follow_reduction(node);
    if (node.is(ops::kBroadcast)) return follow_broadcast(node);
    Dims dims = declared_[y].dims;
    if (is_data_gradient) dims[0] = graph_[node.inputs[0]].dims[0];
    return dims;
  }

  /// An axis of the result follows the operands that spanned it. Along any other they were repeated, and still are.
  Dims follow_broadcast(const Node& node) const {
    const ValueId y = node.outputs[0];
    if (node.is(ops::kPointwise) && given_[y] != nullptr && graph_[y].is_argument()) return given_[y]->dims;
    const Dims before = ir::joint_input_dims(declared_, node);
    const Dims now = ir::joint_input_dims(graph_, node);
    Dims dims = declared_[y].dims;
    if (dims.size() < now.size()) return {};
    for (size_t back = 1; back <= std::min(before.size(), now.size()); ++back) {
      if (dims.end()[-back] == before.end()[-back]) dims.end()[-back] = now.end()[-back];
    }
    return dims;
  }

  Dims follow_reduction(const Node& node) const {
    const Dims& before = declared_[node.inputs[0]].dims;
    const Dims& now = graph_[node.inputs[0]].dims;
    const size_t rank = std::max(before.size(), declared_[node.outputs[0]].rank());
    const Dims operand = with_rank(before, rank);
    const Dims declared = with_rank(declared_[node.outputs[0]].dims, rank);
    Dims dims = with_rank(now, rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (declared == operand && operand[axis] == 1 && dims[axis] != 1) doubt(node, "which axes are reduced");
      if (declared[axis] != operand[axis]) dims[axis] = 1;
    }
    if (node.has_input("Group_offset")) dims = {volume(graph_[node.input("Group_offset")].dims), 1, dims[2]};
    dims.erase(dims.begin(), dims.end() - std::ssize(declared_[node.outputs[0]].dims));
    return dims;
  }

  /// A range that ended where its axis did still does. Any other stays, unless the result's shape is given.
  void follow_slice(Node& node) const {
    const Dims& before = declared_[node.inputs[0]].dims;
    const Dims& now = graph_[node.inputs[0]].dims;
    const ShapeOverride* given = given_[node.outputs[0]];
    auto starts = node.get<Dims>("starts");
    auto ends = node.get<Dims>("ends");
    Dims steps = ops::entries_of(node, "steps");
    if (now.size() != before.size()) return;
    starts.resize(now.size(), 0);
    steps.resize(now.size(), 1);
    for (size_t axis = ends.size(); axis < now.size(); ++axis) ends.push_back(before[axis]);
    for (size_t axis = 0; axis < now.size(); ++axis) {
      const bool is_to_end = ends[axis] == before[axis];
      const bool is_tail = is_to_end && starts[axis] > 0 && now[axis] != before[axis];
      if (is_tail && (given == nullptr || steps[axis] != 1))
        doubt(node, "whether its range keeps its start or its length");
      if (is_to_end) ends[axis] = now[axis];
      if (given == nullptr || given->dims.size() != now.size() || steps[axis] != 1) continue;
      if (is_tail) starts[axis] = ends[axis] - given->dims[axis];
      ends[axis] = starts[axis] + given->dims[axis];
    }
    node.set("starts", starts).set("ends", ends);
  }

  /// A reshape pairs elements up in the order of the declared memory, or else in row-major order. The slowest axis of
  /// its operand or result comes first.
  Dims pairing_order(const Node& reshape, ValueId id) const {
    if (reshape.get<ReshapeMode>("reshape_mode") != ReshapeMode::LOGICAL) return ops::memory_permutation(declared_[id]);
    Dims axes(declared_[id].rank());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }

  /// Keeps new strides from changing which elements pair up.
  void keep_pairing(Node& reshape) const {
    const std::array ends = {reshape.inputs[0], reshape.outputs[0]};
    if (std::ranges::all_of(ends, [&](ValueId id) { return std::ranges::is_sorted(pairing_order(reshape, id)); })) {
      reshape.set("reshape_mode", ReshapeMode::LOGICAL);
      return;
    }
    for (const ValueId id : ends) {
      require(is_stored_as(graph_[id], pairing_order(reshape, id)), ErrorCode::INVALID_VARIANT_PACK, reshape.label(),
              " shares the memory of ", declared_.label(id), ", whose axes lie in another order with the new strides ",
              graph_[id].strides, "; declare it with ReshapeMode::LOGICAL");
    }
  }

  Dims follow_reshape(const Node& node) {
    const ValueId x = node.inputs[0];
    const ValueId y = node.outputs[0];
    const Dims from = pairing_order(node, x);
    const Dims to = pairing_order(node, y);
    std::vector<Factors> axes;
    for (const int64_t axis : from) axes.push_back(factors(x, axis));
    const auto groups = regrouped(axes, permuted(declared_[y].dims, to));
    if (!groups && given_[y] == nullptr) doubt(node, "how its axes are divided");
    if (!groups) return given_[y]->dims;
    Dims dims(to.size());
    for (size_t i = 0; i < to.size(); ++i) {
      if ((*groups)[i].size() > 1) merged_axes_[y][to[i]] = (*groups)[i];
      dims[to[i]] = whole((*groups)[i]).now;
    }
    if (given_[y] == nullptr || given_[y]->dims == dims) return dims;
    merged_axes_[y].clear();
    return given_[y]->dims;
  }

  /// For a packed result.
  Dims order_for(const Node& node, ValueId id) const {
    const bool is_view = node.is(ops::kReshape) && node.get<ReshapeMode>("reshape_mode") != ReshapeMode::LOGICAL;
    if (!is_view) return declared_order(declared_[id]);
    Dims order = ops::memory_permutation(declared_[id]);
    std::ranges::reverse(order);
    return order;
  }

  void infer_again(Node& node) {
    struct Result {
      ValueId id;
      Dims dims;
      Dims strides;
    };
    std::vector<Result> results;
    for (const ValueId id : ir::connected(node.outputs)) {
      Dims dims = carried_dims(node, id);
      results.push_back({id, std::exchange(graph_[id].dims, std::move(dims)), std::exchange(graph_[id].strides, {})});
    }
    if (node.subgraph) forget_shapes(node);
    if (node.is(ops::kReshape) || node.is(ops::kRng)) node.set("dim", {}).set("stride", {});
    ops::Inference inference(graph_, node, description_.settings);
    node.op->infer(inference);

    for (Result& before : results) {
      ir::Value& value = graph_[before.id];
      const bool has_rank = value.rank() == before.dims.size();
      // Programs for the frontend may misstate an output's dims; with the right number of elements they are understood.
      const bool is_misstated = has_rank && value.dims != before.dims && volume(value.dims) == volume(before.dims);
      if (!value.is_virtual() && !is_misstated) {
        value.dims = std::move(before.dims);  // if they do not fit, the final inference says so
        value.strides = std::move(before.strides);
        continue;
      }
      if (!has_rank) {
        fail(ErrorCode::INVALID_VARIANT_PACK, node.label(), " gives ", value.dims,
             ", but its result was declared with another rank, as ", before.dims);
      }
      if (!value.is_virtual() || is_dense(before.dims, before.strides)) {
        value.strides = packed_strides(value.dims, order_for(node, before.id));
      }
    }
  }

  /// An axis of a result has the factors of the operand's axis that it continues.
  void inherit_factors(const Node& node, ValueId y) {
    const size_t rank = graph_[y].rank();
    if (node.is(ops::kReshape) || rank != declared_[y].rank()) return;
    for (size_t port = 0; port < node.inputs.size(); ++port) {
      const ValueId x = node.inputs[port];
      if (x == ir::kNone) continue;
      for (const auto& [from, factors] : merged_axes_[x]) {
        const std::optional<size_t> axis = continuation(node, port, from, rank);
        const bool is_as_long = axis && declared_[x].dims[from] == declared_[y].dims[*axis] &&
                                graph_[x].dims[from] == graph_[y].dims[*axis];
        if (is_as_long) merged_axes_[y].try_emplace(*axis, factors);
      }
    }
  }

  /// The axis of a result of that rank which continues an axis of an operand.
  std::optional<size_t> continuation(const Node& node, size_t port, size_t axis, size_t rank) const {
    if (node.is(ops::kTranspose)) return inverse_permutation(node.get<Dims>("permutation"))[axis];
    const size_t back = declared_[node.inputs[port]].rank() - axis;
    const bool is_summed = node.is(ops::kMatmul) && back == port + 1 && port < 2;
    return back > rank || is_summed ? std::nullopt : std::optional(rank - back);
  }

  const ir::Graph& declared_;
  ir::Description description_;
  ir::Graph& graph_ = description_.graph;
  std::vector<const ShapeOverride*> given_;
  /// For each value, the axes that have several factors.
  std::vector<std::map<size_t, Factors>> merged_axes_;
};

}  // namespace

ir::Description with_shapes(const ir::Description& declared, std::span<const ShapeOverride> overrides) {
  Follower follower(declared);
  for (const ShapeOverride& shape : overrides) follower.give(shape);
  return std::move(follower).follow();
}

}  // namespace opgraph::runtime
