// Restatements of convolutions in the forms that engines run best.
#include <algorithm>
#include <utility>

#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using ir::Node;
using ir::ValueId;

bool is_unpadded(const Node& node) {
  const Dims none(node.get<Dims>("stride").size(), 0);
  return node.get<Dims>("pre_padding") == none && node.get<Dims>("post_padding") == none;
}

bool restate_as_matmul(Editor& editor, const Node& node) {
  if (!node.is(ops::kConvFprop) || !is_unpadded(node)) return false;
  const Dims filter = editor.dims(node.input("W"));
  if (volume(filter) != filter[0] * filter[1] || editor.dims(node.input("X"))[1] != filter[1]) return false;

  const ValueId y = node.output("Y");
  Dims sampled = editor.dims(y);
  sampled[1] = filter[1];
  const ValueId x = editor.slice(node.input("X"), Dims(filter.size(), 0), sampled,
                                 with_rank(node.get<Dims>("stride"), filter.size()));
  Dims channel_to_back = channels_last_order(filter.size());
  std::ranges::reverse(channel_to_back);
  const ValueId weights = editor.transpose(editor.reshape(node.input("W"), {filter[0], filter[1]}));
  const ValueId product = editor.matmul(editor.transpose(x, channel_to_back), weights, editor.type(y));
  editor.replace(y, editor.transpose(product, inverse_permutation(channel_to_back)));
  return true;
}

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

bool convolve_points_by_matmul(ir::Graph& graph) {
  if (!Editor::run(graph, restate_as_matmul)) return false;
  simplify(graph);
  return true;
}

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
