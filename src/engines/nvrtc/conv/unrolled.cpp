#include "engines/nvrtc/conv/unrolled.h"

#include <numeric>

#include "core/error.h"
#include "engines/nvrtc/conv/planar.h"

namespace opgraph::nvrtc {
namespace {

/// The limits of a tensor map with two spatial axes.
bool fits_tensor_map(const Window& window) {
  const auto is_signed_byte = [](int64_t value) { return value >= -128 && value < 128; };
  return window.stride <= 8 && window.patch_size(1) <= 256 && is_signed_byte(window.first_position()) &&
         is_signed_byte(window.last_margin());
}

}  // namespace

MatmulShape unrolled_shape(const ir::Graph& piece, int64_t step_size) {
  const PlanarConv conv(piece);
  const ir::Value& x = piece[conv.tensors.x];
  const ir::Value& w = piece[conv.tensors.w];
  decline_unless(conv.tensors.group_count == 1 && x.dims[1] % step_size == 0, conv.node.label(),
                 " needs one group, and input channels in multiples of ", step_size);
  decline_unless(fits_tensor_map(conv.rows) && fits_tensor_map(conv.cols), conv.node.label(),
                 " has too long a stride, window or padding");

  Dims filter_dims = w.dims;
  filter_dims[0] = 1;
  bool repeats_pixels = false;
  for (size_t axis = 0; axis < x.rank(); ++axis) repeats_pixels |= x.dims[axis] > 1 && x.strides[axis] == 0;
  decline_unless(
      x.strides[1] == 1 && !repeats_pixels && is_packed(filter_dims, w.strides, channels_last_order(w.rank())),
      "the input and the filter need their channels last");

  const Unrolling input = {.rows = conv.rows,
                           .cols = conv.cols,
                           .image_count = x.dims[0],
                           .channel_size = x.dims[1],
                           .image_stride = x.strides[0],
                           .row_stride = x.rank() == 4 ? x.strides[2] : 0,
                           .col_stride = x.strides.back()};
  const int64_t pixel_stride = std::gcd(input.image_stride, std::gcd(input.row_stride, input.col_stride));
  MatmulShape shape;
  shape.a = {
      .value = conv.tensors.x, .type = x.type, .outer_stride = pixel_stride, .depth_stride = 1, .unrolling = input};
  shape.b = {{.value = conv.tensors.w, .type = w.type, .outer_stride = w.strides[0], .depth_stride = 1}};
  shape.depth_size = volume(filter_dims);
  shape.result = {.row = conv.result.row, .col = conv.result.col};
  shape.result.row.insert(shape.result.row.begin(), conv.result.batch[0]);
  return shape;
}

}  // namespace opgraph::nvrtc
