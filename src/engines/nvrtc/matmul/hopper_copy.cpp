#include "engines/nvrtc/matmul/hopper_copy.h"

#include <algorithm>

namespace opgraph::nvrtc {
namespace {

void add_axis(TensorMap& map, int64_t size, int64_t stride, int64_t box) {
  map.dims.push_back(stride == 0 ? 1 : size);
  map.strides.push_back(stride == 0 ? 8 : stride);
  map.box.push_back(box);
}

/// A line is a pixel of the result, and the depth runs over the taps, then the channels.
void emit_window_coordinates(ProductSource& source, const Unrolling& input) {
  const std::string row_size = source.sizes().divisor("image_row_divisor", input.rows.output_size);
  const std::string col_size = source.sizes().divisor("image_col_divisor", input.cols.output_size);
  const auto start = [](std::string_view idx, const std::string& size, const Window& window) {
    return concat(idx, " % ", size, " * ", window.stride, " + ", window.first_position());
  };
  const auto shift = [](std::string_view idx, const Window& window) {
    return concat(idx, " % ", window.tap_count, " * ", window.tap_step, " + ", window.origin - window.first_position());
  };
  source.line("const int row_idx = static_cast<unsigned>(line_idx) / ", col_size, ';');
  source.line("const int tap_idx = static_cast<unsigned>(depth_idx) / ", input.channel_size, ';');
  source.line("return WindowCoordinates{{depth_idx - tap_idx * ", input.channel_size, ", ",
              start("line_idx", col_size, input.cols), ", ", start("row_idx", row_size, input.rows), ", row_idx / ",
              row_size, "}, {", shift("tap_idx", input.cols), ", ",
              shift(concat("tap_idx / ", input.cols.tap_count), input.rows), "}};");
}

}  // namespace

// Lines that run across the depth come 64 to a box.

OperandCopy OperandCopy::of_a(const MatmulShape& shape, const HopperTiling& tiling) {
  return {shape, shape.a, shape.row_size(), shape.a.is_along_depth() ? tiling.copied_row_size : kHopperStepSize};
}

OperandCopy OperandCopy::of_b(const MatmulShape& shape, const Matrix& b, const HopperTiling& tiling) {
  if (!b.is_along_depth()) return {shape, b, shape.col_size(), kHopperStepSize};
  const int64_t width = tiling.is_direct ? tiling.width : 0;
  const int64_t share = shape.b.size() == 2 ? tiling.col_size : tiling.col_size / tiling.cluster_size;
  return {shape, b, shape.col_size(), width == 0 || share % (4 * width) == 0 ? share : 4 * width, width};
}

TensorMap OperandCopy::tensor_map() const {
  TensorMap map{.base = {matrix.value}, .type = matrix.type, .swizzle_byte_size = 128};
  if (const std::optional<Unrolling>& input = matrix.unrolling) {
    add_axis(map, input->channel_size, 1, kHopperStepSize);
    add_axis(map, input->cols.input_size, input->col_stride, box_size);
    add_axis(map, input->rows.input_size, input->row_stride, 1);
    add_axis(map, input->image_count, input->image_stride, 1);
    for (const Window& window : {input->cols, input->rows}) {
      map.sweeps.push_back({window.first_position(), window.last_margin(), window.stride});
    }
    return map;
  }
  const int64_t stride = matrix.outer_stride;
  if (matrix.is_along_depth()) add_axis(map, shape.depth_size, 1, kHopperStepSize);
  if (width > 0) {
    // The tensor cores deal out each 8 lines in pairs to 4 lanes.
    add_axis(map, 2, stride, 2);
    add_axis(map, 4, width * stride, 4);
    add_axis(map, width / 2, 2 * stride, width / 2);
    add_axis(map, outer_size / (4 * width), 4 * width * stride, box_size / (4 * width));
    return map;
  }
  add_axis(map, outer_size, stride, box_size);
  if (!matrix.is_along_depth()) add_axis(map, shape.depth_size, matrix.depth_stride, kHopperStepSize);
  for (size_t i = 0; i < matrix.batch_strides.size(); ++i) {
    add_axis(map, shape.result.batch[i].size, matrix.batch_strides[i], 1);
  }
  while (map.dims.size() < 2 + kMostBatchAxes) add_axis(map, 1, 0, 1);
  return map;
}

void OperandCopy::emit_coordinates(ProductSource& source, std::string_view name) const {
  source.open("inline auto ", name, "(const Sizes& sizes, int batch_idx, int line_idx, int depth_idx)");
  if (matrix.unrolling) {
    emit_window_coordinates(source, *matrix.unrolling);
  } else if (width > 0) {
    source.line("return Coordinates{depth_idx, 0, 0, 0, line_idx / ", 4 * width, "};");
  } else {
    std::vector<std::string> coordinates = {matrix.is_along_depth() ? "depth_idx, line_idx" : "line_idx, depth_idx"};
    for (size_t i = 0; i < matrix.batch_strides.size(); ++i) {
      Dims steps(matrix.batch_strides.size(), 0);
      steps[i] = matrix.batch_strides[i] == 0 ? 0 : 1;
      coordinates.push_back(shape.batch_offset(source.sizes(), concat(name, i), steps));
    }
    source.line("return Coordinates{", join(coordinates, ", "), "};");
  }
  source.close();
}

}  // namespace opgraph::nvrtc
