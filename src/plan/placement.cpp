#include "plan/placement.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ops/ops.h"
#include "passes/editor.h"
#include "plan/layout_choice.h"

namespace opgraph::plan {
namespace {

using ir::kNone;
using ir::Node;
using ir::ValueId;
using passes::Editor;

/// No kernel gains from more, and pieces that differ only beyond it can share one.
constexpr int64_t kUsefulAlignment = 16;

/// The strides of a view's operand, given its result's. Only a reshape or a transpose can have them.
std::optional<Dims> strides_behind(const ir::Graph& graph, const Node& view, const Dims& strides) {
  if (view.is(ops::kTranspose)) return permuted(strides, inverse_permutation(view.get<Dims>("permutation")));
  if (!view.is(ops::kReshape)) return std::nullopt;
  return reshaped_strides(graph[view.outputs[0]].dims, strides, graph[view.inputs[0]].dims);
}

/// Strides under which no two axes can be merged: what holds for them holds for any.
Dims unmergeable_strides(Dims dims) {
  for (int64_t& size : dims) size += size > 1 ? 1 : 0;
  return row_major_strides(dims);
}

/// For a value that is computed straight into the result of a view of it, that result.
using Lodgings = std::unordered_map<ValueId, ValueId>;

/// Lodges `id` in `result`, where it would have `strides`, along with every value of which it is a view.
bool lodge(Editor& editor, Lodgings& lodgings, ValueId id, ValueId result, std::optional<Dims> strides) {
  Lodgings chain;
  while (strides && editor.graph()[id].is_virtual() && !lodgings.contains(id)) {
    chain[id] = result;
    const Node& producer = *editor.producer(id);
    if (!producer.is(ir::OpClass::VIEW) || producer.is(ops::kConcatenate)) {
      lodgings.merge(chain);
      return true;
    }
    strides = strides_behind(editor.graph(), producer, *strides);
    result = std::exchange(id, producer.inputs[0]);
  }
  return false;
}

/// Deals with the views whose results cannot follow their operands: concatenations, and outputs of the graph.
Lodgings find_lodgings(ir::Graph& graph) {
  Lodgings lodgings;
  Editor::run(graph, [&](Editor& editor, Node& node) {
    if (!node.is(ir::OpClass::VIEW)) return false;
    const ValueId result = node.outputs[0];
    const ir::Value value = graph[result];  // NOLINT(performance-unnecessary-copy-*): the graph grows below
    if (node.is(ops::kConcatenate)) {
      for (ValueId& part : node.inputs) {
        if (lodge(editor, lodgings, part, result, unmergeable_strides(value.dims))) continue;
        part = editor.copy(part);
        lodgings[part] = result;
      }
      return false;
    }
    if (value.is_virtual()) return false;
    if (lodge(editor, lodgings, node.inputs[0], result, strides_behind(graph, node, value.strides))) return false;
    editor.define(result, editor.add(node, value.type, value.dims));
    return true;
  });
  return lodgings;
}

/// Attention takes its scalars and captures from anywhere. Whatever else an anchor, a collective or an address reads
/// must be in the device's memory.
bool needs_device_memory(const Node& node, size_t port) {
  if (node.is(ir::OpClass::COLLECTIVE)) return true;
  if (!node.is(ir::OpClass::ANCHOR)) return ops::is_addressed(node, port);
  if (port >= node.op->inputs.size()) return false;
  const std::string_view name = node.op->inputs[port].name;
  return !name.ends_with("SCALE") && name != "SEED" && name != "OFFSET";
}

class Placer {
 public:
  explicit Placer(ir::Graph graph)
      : graph_(std::move(graph)), lodgings_(find_lodgings(graph_)), unplaced_(graph_), uses_(unplaced_) {}

  Placement place() && {
    for (const ValueId id : graph_.arguments()) own(id, graph_[id].strides);
    Editor::run(graph_, [&](Editor& editor, Node& node) {
      if (node.is(ir::OpClass::VIEW)) {
        place_view(editor, node);
      } else {
        place_kernel(editor, node);
      }
      return node.is(ir::OpClass::COLLECTIVE) && pack_collective(editor, node);
    });
    homes_.resize(graph_.values.size());
    for (ir::Value& value : graph_.values) value.strides.resize(value.rank());
    ir::Uses uses(graph_);
    return {std::move(graph_), std::move(uses), std::move(homes_)};
  }

 private:
  bool is_placed(ValueId id) const { return id < std::ssize(homes_) && homes_[id].owner != kNone; }

  void put(ValueId id, Home home, Dims strides) {
    homes_.resize(graph_.values.size());
    homes_[id] = home;
    ir::Value& value = graph_[id];
    value.strides = broadcast_strides(value.dims, std::move(strides));
    const ir::Value& owner = graph_[home.owner];
    const int64_t base = owner.is_virtual() ? kUsefulAlignment : std::gcd(owner.alignment, kUsefulAlignment);
    value.alignment = std::gcd(base, byte_size(value.type, home.offset));
    if (owner.storage == ir::Storage::HOST) value.storage = ir::Storage::HOST;
  }

  /// Gives `owner` memory of its own, and places the values that lodge in it.
  void own(ValueId owner, Dims strides) {
    put(owner, {owner, 0}, std::move(strides));
    for (std::vector<ValueId> pending = {owner}; !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (id >= std::ssize(uses_.producer) || uses_.producer[id] == kNone) continue;
      const Node& view = unplaced_.nodes[uses_.producer[id]];
      if (!view.is(ir::OpClass::VIEW)) continue;
      Home home = homes_[id];
      for (const ValueId lodger : view.inputs) {
        if (view.is(ops::kConcatenate)) {
          put(lodger, home, graph_[id].strides);
          const auto axis = view.get<size_t>("axis");
          home.offset += graph_[lodger].dims[axis] * graph_[id].strides[axis];
        } else {
          put(lodger, home, strides_behind(graph_, view, graph_[id].strides).value_or(Dims{}));
        }
        pending.push_back(lodger);
      }
    }
  }

  ValueId row_major_copy(Editor& editor, ValueId id) {
    const ValueId copy = editor.copy(id);
    own(copy, row_major_strides(graph_[copy].dims));
    return copy;
  }

  void place_view(Editor& editor, Node& view) {
    if (is_placed(view.outputs[0])) return;
    ValueId& x = view.inputs[0];
    if (graph_[x].is_constant() || !strides_through(graph_, view, graph_[x].strides)) x = row_major_copy(editor, x);
    Home home = homes_[x];
    if (view.is(ops::kSlice)) {
      const auto starts = view.get<Dims>("starts");
      home.offset += std::inner_product(starts.begin(), starts.end(), graph_[x].strides.begin(), int64_t{0});
    }
    put(view.outputs[0], home, strides_through(graph_, view, graph_[x].strides).value_or(Dims{}));
  }

  void place_kernel(Editor& editor, Node& node) {
    for (size_t port = 0; port < node.inputs.size(); ++port) {
      ValueId& input = node.inputs[port];
      if (input == kNone || graph_[input].is_virtual() || graph_[input].storage == ir::Storage::DEVICE) continue;
      if (needs_device_memory(node, port)) input = row_major_copy(editor, input);
    }
    for (const ValueId result : ir::connected(node.outputs)) {
      if (is_placed(result)) continue;
      ValueId owner = result;
      while (lodgings_.contains(owner)) owner = lodgings_[owner];
      const size_t rank = graph_[owner].rank();
      const Dims natural = rank == graph_[result].rank() ? natural_order(graph_, node, result) : row_major_order(rank);
      own(owner, choose_strides(unplaced_, uses_, owner, natural));
    }
  }

  /// Ranks exchange packed arrays, whatever layouts each has around them. Returns whether it has added the node.
  bool pack_collective(Editor& editor, Node& node) {
    const auto has_gaps = [&](ValueId id) { return !is_dense(graph_[id].dims, graph_[id].strides); };
    if (has_gaps(node.inputs[0])) node.inputs[0] = row_major_copy(editor, node.inputs[0]);
    const ValueId result = node.outputs[0];
    if (!has_gaps(result)) return false;
    const ValueId packed = editor.add(node, editor.type(result), editor.dims(result));
    own(packed, {1});
    editor.define(result, packed);
    return true;
  }

  ir::Graph graph_;
  Lodgings lodgings_;
  const ir::Graph unplaced_;  ///< to look ahead in while `graph_` is being edited
  const ir::Uses uses_;       ///< of `unplaced_`
  std::vector<Home> homes_;
};

}  // namespace

Placement place(ir::Graph graph) { return Placer(std::move(graph)).place(); }

}  // namespace opgraph::plan
