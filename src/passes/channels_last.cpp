// Engines run convolutions best on packed, channels-last memory, which may be worth a copy.
#include <algorithm>
#include <utility>

#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using ir::Node;
using ir::ValueId;

bool needs_channels_last_copy(const ir::Value& value) {
  return value.storage == ir::Storage::DEVICE &&
         (!is_packed(value.dims, value.strides, channels_last_order(value.rank())) || value.alignment < 16);
}

/// A part that is computed straight into a concatenation has gaps.
template <class Predicate>
bool copy_parts(ops::Builder& builder, const Node& concatenation, Predicate should_be_packed) {
  Node joined = concatenation;
  for (ValueId& part : joined.inputs) {
    if (should_be_packed(part)) part = builder.copy(part);
  }
  if (joined.inputs == concatenation.inputs) return false;
  builder.add(std::move(joined));
  return true;
}

}  // namespace

bool convolve_channels_last(ir::Graph& graph) {
  std::vector<bool> follows_convolution(graph.values.size());
  std::vector<bool> feeds_convolution(graph.values.size());
  std::vector<bool> is_slice(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (ops::is_convolution(node)) feeds_convolution[node.inputs[0]] = true;
    if (node.is(ops::kSlice)) is_slice[node.outputs[0]] = true;
  }
  return ops::rewrite(graph, [&](ops::Builder& builder, const Node& node) {
    if (node.is(ops::kConcatenate)) {
      return copy_parts(builder, node, [&](ValueId id) { return follows_convolution[id] || feeds_convolution[id]; });
    }
    const ValueId output = node.outputs[0];
    const auto is_source = [&](ValueId id) { return follows_convolution[id] && graph[id].dims == graph[output].dims; };
    const bool is_epilogue = node.is(ops::kPointwise) && std::ranges::any_of(ir::connected(node.inputs), is_source);
    if (!ops::is_convolution(node) && !is_epilogue) return false;
    follows_convolution[output] = graph[output].is_virtual();

    Node moved = node;
    for (ValueId& input : moved.inputs) {
      if (input == ir::kNone || (is_epilogue && graph[input].dims != graph[output].dims)) continue;
      if (is_slice[input] || needs_channels_last_copy(graph[input])) input = builder.copy(input);
    }
    if (needs_channels_last_copy(graph[output])) {
      builder.define(output, builder.add(std::move(moved), builder.type(output), builder.dims(output)));
      return true;
    }
    if (moved.inputs == node.inputs) return false;
    builder.add(std::move(moved));
    return true;
  });
}

}  // namespace opgraph::passes
