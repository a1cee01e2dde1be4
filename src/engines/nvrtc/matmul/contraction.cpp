#include "engines/nvrtc/matmul/contraction.h"

#include "engines/nvrtc/conv/window.h"
#include "ops/ops.h"

namespace opgraph::nvrtc {
namespace {

/// A tensor's part in a digit.
struct Move {
  size_t axis = 0;
  int64_t step = 1;
};

class ContractionBuilder {
 public:
  ContractionBuilder(const ir::Graph& piece, ir::ValueId a, ir::ValueId b) {
    const size_t rank = piece[a].rank();
    built.a = {.value = a, .origins = Dims(rank, 0), .divisors = Dims(rank, 1)};
    built.b = {.value = b, .origins = Dims(rank, 0), .divisors = Dims(rank, 1)};
  }

  // Each call adds a digit that is faster than those before it.
  void batch(int64_t size, Move a, Move b, Move result) {
    add(built.a.batch, size, a);
    add(built.b.batch, size, b);
    add(built.result.batch, size, result);
  }
  void row(int64_t size, Move a, Move result) {
    add(built.a.outer, size, a);
    add(built.result.row, size, result);
  }
  void col(int64_t size, Move b, Move result) {
    add(built.b.outer, size, b);
    add(built.result.col, size, result);
  }
  void depth(int64_t size, Move a, Move b) {
    add(built.a.depth, size, a);
    add(built.b.depth, size, b);
  }

  Contraction built;

 private:
  static void add(FlatIndex& index, int64_t size, Move move) { index.push_back({size, move.axis, move.step}); }
};

Contraction matmul_contraction(const ir::Graph& piece, const ir::Node& node) {
  const Dims& a = piece[node.inputs[0]].dims;
  const Dims& b = piece[node.inputs[1]].dims;
  const Dims& c = piece[node.outputs[0]].dims;
  const size_t row = c.size() - 2;
  const size_t col = c.size() - 1;
  ContractionBuilder builder(piece, node.inputs[0], node.inputs[1]);
  for (size_t axis = 0; axis < row; ++axis) {
    builder.batch(c[axis], {axis, a[axis] == 1 ? 0 : 1}, {axis, b[axis] == 1 ? 0 : 1}, {axis});
  }
  builder.row(c[row], {row}, {row});
  builder.col(c[col], {col}, {col});
  builder.depth(a[col], {col}, {row});
  return builder.built;
}

/// Calls `add_channels` before or after `add_window` on each spatial axis, whichever makes the faster digit of the
/// axis that is the faster in `value`.
template <class AddChannels, class AddWindow>
void in_memory_order(const ir::Value& value, const Convolution& conv, AddChannels add_channels, AddWindow add_window) {
  const bool is_channels_last = value.strides[1] == 1;
  if (!is_channels_last) add_channels();
  for (size_t i = 0; i < conv.windows.size(); ++i) add_window(conv.windows[i], i + 2);
  if (is_channels_last) add_channels();
}

Contraction fprop_contraction(const ir::Graph& piece, const Convolution& conv, int64_t c_size, int64_t k_size) {
  ContractionBuilder builder(piece, conv.x, conv.w);
  builder.batch(conv.group_count, {1, c_size}, {0, k_size}, {1, k_size});
  builder.row(piece[conv.x].dims[0], {0}, {0});
  builder.col(k_size, {0}, {1});
  in_memory_order(
      piece[conv.x], conv, [&] { builder.depth(c_size, {1}, {1}); },
      [&](const Window& window, size_t axis) {
        builder.row(window.output_size, {axis, window.stride}, {axis});
        builder.depth(window.tap_count, {axis, window.tap_step}, {axis});
        builder.built.a.origins[axis] = window.origin;
      });
  return builder.built;
}

Contraction dgrad_contraction(const ir::Graph& piece, const Convolution& conv, int64_t c_size, int64_t k_size) {
  ContractionBuilder builder(piece, conv.y, conv.w);
  builder.batch(conv.group_count, {1, k_size}, {0, k_size}, {1, c_size});
  builder.row(piece[conv.x].dims[0], {0}, {0});
  builder.col(c_size, {1}, {1});
  in_memory_order(
      piece[conv.y], conv, [&] { builder.depth(k_size, {1}, {0}); },
      [&](const Window& window, size_t axis) {
        builder.row(window.input_size, {axis}, {axis});
        builder.depth(window.tap_count, {axis, -window.tap_step}, {axis});
        builder.built.a.origins[axis] = -window.origin;
        builder.built.a.divisors[axis] = window.stride;
      });
  return builder.built;
}

Contraction wgrad_contraction(const ir::Graph& piece, const Convolution& conv, int64_t c_size, int64_t k_size) {
  ContractionBuilder builder(piece, conv.y, conv.x);
  builder.batch(conv.group_count, {1, k_size}, {1, c_size}, {0, k_size});
  builder.row(k_size, {1}, {0});
  builder.depth(piece[conv.x].dims[0], {0}, {0});
  in_memory_order(
      piece[conv.x], conv, [&] { builder.col(c_size, {1}, {1}); },
      [&](const Window& window, size_t axis) {
        builder.col(window.tap_count, {axis, window.tap_step}, {axis});
        builder.depth(window.output_size, {axis}, {axis, window.stride});
        builder.built.b.origins[axis] = window.origin;
      });
  return builder.built;
}

}  // namespace

Contraction as_contraction(const ir::Graph& piece, const ir::Node& anchor) {
  if (anchor.is(ops::kMatmul)) return matmul_contraction(piece, anchor);
  const Convolution conv(piece, anchor);
  const int64_t c_size = piece[conv.w].dims[1];
  const int64_t k_size = piece[conv.w].dims[0] / conv.group_count;
  if (anchor.is(ops::kConvFprop)) return fprop_contraction(piece, conv, c_size, k_size);
  if (anchor.is(ops::kConvDgrad)) return dgrad_contraction(piece, conv, c_size, k_size);
  return wgrad_contraction(piece, conv, c_size, k_size);
}

}  // namespace opgraph::nvrtc
