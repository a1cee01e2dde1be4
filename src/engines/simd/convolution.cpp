// Convolutions as contractions whose A is the image, padded if need be and read through overlapping windows.
#include <algorithm>

#include "engines/simd/contraction.h"
#include "engines/simd/depthwise.h"
#include "engines/simd/families.h"
#include "engines/simd/winograd.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

constexpr int64_t kWinogradKnob = 1;

/// The sizes of a convolution in any of its three directions.
struct Sizes {
  Dims w_dims;
  int64_t group_size;
  int64_t k_size;  ///< channels of Y in a group
  int64_t c_size;  ///< channels of X in a group

  Sizes(const ir::Graph& piece, const ir::Node& node)
      : w_dims(piece[node.is(ops::kConvWgrad) ? node.outputs[0] : node.inputs[1]].dims), c_size(w_dims[1]) {
    const ir::ValueId x = node.is(ops::kConvDgrad) ? node.outputs[0] : node.input("X");
    group_size = piece[x].dims[1] / c_size;
    k_size = w_dims[0] / group_size;
  }
};

bool is_depthwise(const Anchor& anchor, const Sizes& sizes) {
  return !anchor.node->is(ops::kConvWgrad) && anchor.type == DataType::FLOAT && sizes.k_size == 1 &&
         sizes.c_size == 1 && sizes.group_size > 1;
}

/// An image that every window lies within, with its offset at the unpadded origin. It is a copy, in `order`, unless the
/// argument will do.
Array padded_image(Sequence& sequence, const ir::Value& image, DataType type, const std::vector<Windows>& classes,
                   const Dims& order) {
  Dims before(image.rank());
  Dims dims = image.dims;
  for (size_t axis = 2; axis < image.rank(); ++axis) {
    for (const Windows& windows : classes) {
      before[axis] = std::max(before[axis], -windows[axis - 2].in_begin);
      dims[axis] = std::max(dims[axis], windows[axis - 2].in_end());
    }
    dims[axis] += before[axis];
  }
  if (dims == image.dims && image.type == type && image.strides[order[0]] <= 1) return array_of(image);

  Array copy = sequence.add_temporary(type, dims, order);
  for (size_t axis = 2; axis < image.rank(); ++axis) {
    for (const auto& [begin, end] :
         {std::pair<int64_t, int64_t>(0, before[axis]), {before[axis] + image.dims[axis], dims[axis]}}) {
      Dims margin = dims;
      margin[axis] = end - begin;
      if (end > begin) sequence.add_fill(margin, {copy.argument, type, copy.strides, begin * copy.strides[axis]});
    }
  }
  for (size_t axis = 2; axis < image.rank(); ++axis) copy.offset += before[axis] * copy.strides[axis];
  sequence.add_copy(image.dims, array_of(image), copy);
  return copy;
}

/// Gathers a contraction axis by axis.
struct ContractionBuilder {
  Array a;
  Array b;
  std::vector<SubAxis> sub_axes = {};
  Dims depth = {};

  ContractionBuilder(const Array& image, const Array& other)
      : a{image.argument, image.type, {}, image.offset}, b{other.argument, other.type} {}

  void add_axis(const SubAxis& sub_axis, int64_t a_stride, int64_t b_stride) {
    sub_axes.push_back(sub_axis);
    a.strides.push_back(a_stride);
    b.strides.push_back(b_stride);
  }

  void add_depth(int64_t size, int64_t a_stride, int64_t b_stride) {
    depth.push_back(size);
    a.strides.push_back(a_stride);
    b.strides.push_back(b_stride);
  }

  /// The first axis, that of the groups, is the one batch axis.
  void add_to(Sequence& sequence, const Anchor& anchor) const {
    add_contraction(sequence, {anchor.type, restated(anchor.epilogue, sub_axes), 1, depth, a, b});
  }
};

SubAxis outputs_of(const Windows& windows, size_t i) {
  return {i + 2, windows[i].out_size, windows[i].out_step, windows[i].out_begin};
}

fusion::Loop channels_last_epilogue(const Anchor& anchor, const Windows& windows) {
  std::vector<SubAxis> sub_axes = {{0, anchor.epilogue.extents[0]}};
  for (size_t i = 0; i < windows.size(); ++i) sub_axes.push_back(outputs_of(windows, i));
  sub_axes.push_back({1, anchor.epilogue.extents[1]});
  return restated(anchor.epilogue, sub_axes);
}

/// Of fprop or dgrad.
std::vector<Windows> window_classes(const Anchor& anchor, const Sizes& sizes) {
  if (anchor.node->is(ops::kConvDgrad)) return backward_windows(*anchor.node, sizes.w_dims, anchor.epilogue.extents);
  return {forward_windows(*anchor.node, sizes.w_dims, anchor.epilogue.extents)};
}

bool can_use_winograd(const Anchor& anchor, const Sizes& sizes) {
  return !anchor.node->is(ops::kConvWgrad) && anchor.type == DataType::FLOAT && sizes.group_size == 1 &&
         arithmetic_type(anchor.operands[1]->type) == DataType::FLOAT &&
         anchor.node->get<Dims>("stride") == Dims{1, 1} &&
         suits_winograd(window_classes(anchor, sizes)[0], anchor.epilogue.extents[1]);
}

/// A FLOAT operand in which an axis is the fastest: the argument if it will do, or else a copy.
Array with_adjacent(Sequence& sequence, const ir::Value& value, size_t channel_axis) {
  if (value.type == DataType::FLOAT && value.strides[channel_axis] == 1) return array_of(value);
  Dims order = channels_last_order(value.rank());
  if (channel_axis == 0) std::swap(order.front(), order.back());
  return sequence.add_derived(array_of(value), DataType::FLOAT, value.dims, order,
                              [&](const Array& to) { return copying(value.dims, array_of(value), to); });
}

void add_minimal_filtering(Sequence& sequence, const Anchor& anchor, const Windows& windows) {
  const ir::Value& image = *anchor.operands[0];
  const Array x = with_adjacent(sequence, image, 1);
  Array w = array_of(*anchor.operands[1]);
  if (anchor.node->is(ops::kConvDgrad)) std::swap(w.strides[0], w.strides[1]);
  add_winograd(sequence, {channels_last_epilogue(anchor, windows), windows, image.dims, x, w});
}

void add_depthwise(Sequence& sequence, const Anchor& anchor, const std::vector<Windows>& classes) {
  const Array x = with_adjacent(sequence, *anchor.operands[0], 1);
  const Array w = with_adjacent(sequence, *anchor.operands[1], 0);
  for (const Windows& windows : classes) {
    sequence.add(make_job(Depthwise{channels_last_epilogue(anchor, windows), windows, anchor.operands[0]->dims, x, w}));
  }
}

/// Fprop and dgrad: pixels are rows, output channels are columns, and the depth is taps and input channels.
void add_sliding(Sequence& sequence, const Anchor& anchor, const Sizes& sizes, const std::vector<Windows>& classes) {
  const Dims order = channels_last_order(sizes.w_dims.size());
  const Array x = padded_image(sequence, *anchor.operands[0], anchor.type, classes, order);
  Array w = array_of(*anchor.operands[1]);
  if (w.strides[0] != 1 && w.strides[1] > 1 && !sequence.is_constant(w))
    w = sequence.add_copy(sizes.w_dims, w, w.type, order);

  const bool is_forward = anchor.node->is(ops::kConvFprop);
  const int64_t in_size = is_forward ? sizes.c_size : sizes.k_size;
  const int64_t out_size = is_forward ? sizes.k_size : sizes.c_size;
  for (const Windows& windows : classes) {
    ContractionBuilder builder(x, w);
    builder.add_axis({1, sizes.group_size, out_size}, in_size * x.strides[1], sizes.k_size * w.strides[0]);
    builder.add_axis({0, anchor.epilogue.extents[0]}, x.strides[0], 0);
    for (size_t i = 0; i < windows.size(); ++i)
      builder.add_axis(outputs_of(windows, i), windows[i].in_step * x.strides[i + 2], 0);
    builder.add_axis({1, out_size}, 0, w.strides[is_forward ? 0 : 1]);
    for (size_t i = 0; i < windows.size(); ++i) {
      const Window& window = windows[i];
      builder.add_depth(window.tap_size, window.in_tap_step * x.strides[i + 2], window.w_tap_step * w.strides[i + 2]);
      builder.a.offset += window.in_begin * x.strides[i + 2];
      builder.b.offset += window.w_begin * w.strides[i + 2];
    }
    builder.add_depth(in_size, x.strides[1], w.strides[is_forward ? 1 : 0]);
    builder.add_to(sequence, anchor);
  }
}

/// Wgrad: channels of X and taps are rows, channels of DY are columns, and the depth is pixels.
void add_filter_gradient(Sequence& sequence, const Anchor& anchor, const Sizes& sizes) {
  const ir::Value& dy = *anchor.operands[0];
  const Windows windows = forward_windows(*anchor.node, sizes.w_dims, dy.dims);
  const Array x = padded_image(sequence, *anchor.operands[1], anchor.type, {windows}, row_major_order(dy.rank()));

  ContractionBuilder builder(x, array_of(dy));
  builder.add_axis({0, sizes.group_size, sizes.k_size}, sizes.c_size * x.strides[1], sizes.k_size * dy.strides[1]);
  builder.add_axis({1, sizes.c_size}, x.strides[1], 0);
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    const int64_t tap_stride = window.in_tap_step * x.strides[i + 2];
    builder.add_axis({i + 2, window.tap_size}, window.w_tap_step * tap_stride, 0);
    builder.a.offset += window.in_begin * x.strides[i + 2] + window.w_begin * tap_stride;
  }
  builder.add_axis({0, sizes.k_size}, 0, dy.strides[1]);
  builder.add_depth(dy.dims[0], x.strides[0], dy.strides[0]);
  for (size_t i = 0; i < windows.size(); ++i) {
    builder.add_depth(windows[i].out_size, windows[i].in_step * x.strides[i + 2], dy.strides[i + 2]);
  }
  builder.add_to(sequence, anchor);
}

}  // namespace

std::vector<plan::Offer> offer_convolution(const ir::Graph& piece, const ir::Node& node, const Device& device) {
  const Anchor anchor = dissect(piece, node);
  const Sizes sizes(piece, node);
  const double epilogue_time = arithmetic_time(anchor.epilogue) / device.core_count;
  if (is_depthwise(anchor, sizes)) {
    return {{.label = "depthwise", .time = plan::estimate(piece, device, {.arithmetic = 0.4}) + epilogue_time}};
  }
  const Dims& out_dims = anchor.epilogue.extents;
  const int64_t col_size = node.is(ops::kConvDgrad) ? sizes.c_size : sizes.k_size;
  const auto depth_size =
      static_cast<int64_t>(plan::operation_count(piece) / 2 / static_cast<double>(volume(out_dims)));
  const double efficiency = contraction_efficiency(anchor.type, volume(out_dims) / sizes.group_size / col_size,
                                                   col_size, std::max<int64_t>(depth_size, 1));
  std::vector<plan::Offer> offers = {
      {.label = "blocked product over windows",
       .time = plan::estimate(piece, device, {.arithmetic = efficiency}) + epilogue_time}};
  if (can_use_winograd(anchor, sizes)) {
    const double memory_time = plan::byte_count(piece) / device.bytes_per_time;
    offers.push_back(
        {.label = "Winograd F(2x2, 3x3)",
         .knobs = {kWinogradKnob},
         .time = winograd_time(out_dims, anchor.operands[0]->dims[1], device) + memory_time + epilogue_time,
         .numerical_notes = {NumericalNote::WINOGRAD, NumericalNote::WINOGRAD_TILE_4x4}});
  }
  return offers;
}

void add_convolution(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, const plan::Knobs& knobs) {
  const Anchor anchor = dissect(piece, node);
  const Sizes sizes(piece, node);
  if (node.is(ops::kConvWgrad)) return add_filter_gradient(sequence, anchor, sizes);
  const std::vector<Windows> classes = window_classes(anchor, sizes);
  if (is_depthwise(anchor, sizes)) return add_depthwise(sequence, anchor, classes);
  // A plan from another processor may ask for panels that this one's do not divide.
  if (knobs == plan::Knobs{kWinogradKnob} && can_use_winograd(anchor, sizes))
    return add_minimal_filtering(sequence, anchor, classes[0]);
  add_sliding(sequence, anchor, sizes, classes);
}

}  // namespace opgraph::simd
