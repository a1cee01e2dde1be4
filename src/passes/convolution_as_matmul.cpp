// Convolutions whose windows do not overlap: a matrix with a row for each window is then no larger than the image.
#include <algorithm>
#include <iterator>

#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

/// Whether `node` is a forward convolution of one group, with no padding.
bool is_plain_convolution(const ir::Graph& graph, const ir::Node& node) {
  if (!node.is(ops::kConvFprop)) return false;
  const Dims none(node.get<Dims>("stride").size(), 0);
  return node.get<Dims>("pre_padding") == none && node.get<Dims>("post_padding") == none &&
         graph[node.input("X")].dims[1] == graph[node.input("W")].dims[1];
}

Dims channel_to_back(size_t rank) {
  Dims permutation = channels_last_order(rank);
  std::ranges::reverse(permutation);
  return permutation;
}

/// `rows` is [N, P, Q, the elements of a window].
void multiply_windows(Editor& editor, const ir::Node& node, ir::ValueId rows) {
  const ir::ValueId y = node.output("Y");
  const Dims filter = editor.dims(node.input("W"));
  const ir::ValueId weights = editor.transpose(editor.reshape(node.input("W"), {filter[0], editor.dims(rows).back()}));
  const ir::ValueId product = editor.matmul(rows, weights, editor.type(y));
  editor.replace(y, editor.transpose(product, inverse_permutation(channel_to_back(filter.size()))));
}

bool restate_points(Editor& editor, const ir::Node& node) {
  if (!is_plain_convolution(editor.graph(), node)) return false;
  const Dims filter = editor.dims(node.input("W"));
  if (volume(filter) != filter[0] * filter[1]) return false;
  Dims sampled = editor.dims(node.output("Y"));
  sampled[1] = filter[1];
  const ir::ValueId x = editor.slice(node.input("X"), Dims(filter.size(), 0), sampled,
                                     with_rank(node.get<Dims>("stride"), filter.size()));
  multiply_windows(editor, node, editor.transpose(x, channel_to_back(filter.size())));
  return true;
}

/// Whether the windows lie side by side, as in the first layer of a vision transformer.
bool has_patches(const ir::Graph& graph, const ir::Node& node) {
  if (!is_plain_convolution(graph, node)) return false;
  const Dims& filter = graph[node.input("W")].dims;
  const Dims window(filter.begin() + 2, filter.end());
  return volume(window) > 1 && node.get<Dims>("stride") == window && volume(node.get<Dims>("dilation")) == 1 &&
         node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CROSS_CORRELATION && volume(filter) > 0;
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
  const Dims filter = editor.dims(node.input("W"));
  const Dims result = editor.dims(node.output("Y"));
  multiply_windows(editor, node, patch_rows(editor, node.input("X"), filter, result));
  return true;
}

}  // namespace

bool convolve_points_by_matmul(ir::Graph& graph) { return edit_and_simplify(graph, restate_points); }

bool convolve_patches_by_matmul(ir::Graph& graph) { return edit_and_simplify(graph, restate_patches); }

}  // namespace opgraph::passes
