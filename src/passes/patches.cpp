// A convolution whose windows lie side by side, as in the first layer of a vision transformer. A matrix with a row for
// each window is then a copy of the image, and no larger.
#include <algorithm>
#include <iterator>

#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

bool has_patches(const ir::Graph& graph, const ir::Node& node) {
  if (!node.is(ops::kConvFprop)) return false;
  const Dims& filter = graph[node.input("W")].dims;
  const Dims window(filter.begin() + 2, filter.end());
  const Dims none(window.size(), 0);
  return volume(window) > 1 && node.get<Dims>("stride") == window && volume(node.get<Dims>("dilation")) == 1 &&
         node.get<Dims>("pre_padding") == none && node.get<Dims>("post_padding") == none &&
         node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CROSS_CORRELATION &&
         graph[node.input("X")].dims[1] == filter[1] && volume(filter) > 0;
}

/// An image [N, C, P r, Q s] as [N, P, Q, C r s], for a filter [K, C, r, s] and a result [N, K, P, Q].
ir::ValueId patch_rows(Editor& editor, ir::ValueId image, const Dims& filter, const Dims& result) {
  Dims covered = {result[0], filter[1]};
  Dims split = covered;
  Dims rows = {result[0]};
  Dims order = {0};
  Dims inner_axes = {1};
  for (int64_t axis = 2; axis < std::ssize(filter); ++axis) {
    covered.push_back(result[axis] * filter[axis]);
    split.insert(split.end(), {result[axis], filter[axis]});
    rows.push_back(result[axis]);
    order.push_back(2 * axis - 2);
    inner_axes.push_back(2 * axis - 1);
  }
  rows.push_back(volume(filter) / filter[0]);
  order.insert(order.end(), inner_axes.begin(), inner_axes.end());
  const ir::ValueId whole = editor.slice(image, Dims(filter.size(), 0), covered, Dims(filter.size(), 1));
  return editor.reshape(editor.transpose(editor.reshape(whole, split), order), rows);
}

bool restate_patches(Editor& editor, const ir::Node& node) {
  if (!has_patches(editor.graph(), node)) return false;
  const ir::ValueId y = node.output("Y");
  const Dims filter = editor.dims(node.input("W"));
  const Dims result = editor.dims(y);
  const ir::ValueId rows = patch_rows(editor, node.input("X"), filter, result);
  const ir::ValueId weights = editor.transpose(editor.reshape(node.input("W"), {filter[0], editor.dims(rows).back()}));
  Dims channel_to_back = channels_last_order(filter.size());
  std::ranges::reverse(channel_to_back);
  const ir::ValueId product = editor.matmul(rows, weights, editor.type(y));
  editor.replace(y, editor.transpose(product, inverse_permutation(channel_to_back)));
  return true;
}

}  // namespace

bool convolve_patches_by_matmul(ir::Graph& graph) {
  if (!Editor::run(graph, restate_patches)) return false;
  simplify(graph);
  return true;
}

}  // namespace opgraph::passes
