#include <algorithm>

#include "core/error.h"
#include "engines/nvrtc/conv/generators.h"
#include "engines/nvrtc/conv/planar.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kMostFilterRegisters = 100;
constexpr int64_t kMostPatchSide = 16;
constexpr int64_t kMostStripThreads = 144;

/// The outputs of one thread.
struct StripTiling {
  int64_t width = 1;  ///< channels
  int64_t row_size = 1;
  int64_t col_size = 1;

  int64_t strip_count(const PlanarConv& conv) const {
    return size_of(conv.result.batch) * ceil_div(conv.rows.output_size, row_size) *
           ceil_div(conv.cols.output_size, col_size);
  }
};

PlanarConv depthwise_conv(const ir::Graph& piece) {
  PlanarConv conv(piece);
  const ir::Value& x = piece[conv.tensors.x];
  decline_unless(conv.tensors.group_count == x.dims[1] && size_of(conv.result.col) == x.dims[1],
                 "it needs one filter for each channel");
  decline_unless(x.strides[1] == 1 && bit_size(x.type) >= 8 && bit_size(conv.node.compute_type) == 32,
                 "it needs channels last, whole bytes, and sums of 32 bits");
  decline_unless(conv.tap_count() <= kMostFilterRegisters &&
                     std::max(conv.rows.patch_size(2), conv.cols.patch_size(2)) <= kMostPatchSide,
                 "the filter is too large to keep in registers");
  return conv;
}

int64_t strip_width(const PlanarConv& conv, const ir::Value& x, const Epilogue& epilogue) {
  const auto fits = [&](int64_t width) {
    return width * conv.tap_count() <= (width > 2 ? 64 : kMostFilterRegisters) &&
           x.alignment % byte_size(x.type, width) == 0 &&
           std::ranges::count_if(x.strides, [&](int64_t stride) { return stride % width != 0; }) == 1;
  };
  int64_t width = epilogue.width(4);
  while (width > 1 && !fits(width)) width /= 2;
  return width;
}

/// The fewest parts of at most `limit`, as even as they can be: the size of one.
int64_t even_part(int64_t size, int64_t limit) { return ceil_div(size, ceil_div(size, limit)); }

/// Large strips read the least input twice, but there must be enough of them to fill the device.
StripTiling choose_strips(const ir::Graph& piece, const PlanarConv& conv, const Epilogue& epilogue,
                          const plan::Target& target) {
  // Each size of strip is code of its own, so a dynamic target has few.
  const auto part = [&](int64_t size, int64_t limit) {
    return target.is_dynamic && size > 1 ? limit : even_part(size, limit);
  };
  StripTiling tiling = {.width = strip_width(conv, piece[conv.tensors.x], epilogue)};
  const bool has_spare_registers = conv.cols.stride == 1 && conv.cols.patch_size(4) <= 10;
  tiling.col_size = part(conv.cols.output_size, has_spare_registers ? 4 : 2);
  const int64_t wanted_count = 512 * target.device.core_count * tiling.width / size_of(conv.result.col);
  for (int64_t limit = conv.tap_count() <= 49 ? 8 : 4; limit >= 1; limit /= 2) {
    tiling.row_size = part(conv.rows.output_size, limit);
    if (tiling.strip_count(conv) >= wanted_count) break;
  }
  return tiling;
}

std::vector<plan::Offer> propose_depthwise(const ir::Graph& piece, const plan::Target& target) {
  const PlanarConv conv = depthwise_conv(piece);
  const Epilogue epilogue(piece, conv.result);
  const Device& device = target.device;
  const StripTiling tiling = choose_strips(piece, conv, epilogue, target);
  const double tap_cost = conv.tap_count() <= 25 ? 1.25 : 3;  // a larger filter leaves registers for few warps
  const double instruction_count = tap_cost * static_cast<double>(conv.tap_count()) + epilogue.instruction_count() +
                                   24.0 / static_cast<double>(tiling.width);
  const double issue_time = static_cast<double>(volume(piece[conv.tensors.y].dims)) * instruction_count /
                            (0.35 * device.float_operations_per_time);
  return {{.label = concat("depthwise, strips of ", tiling.row_size, " x ", tiling.col_size, " x ", tiling.width),
           .time = device.launch_time + std::max(issue_time, plan::byte_count(piece) / (0.8 * device.bytes_per_time))}};
}

Program generate_depthwise(const ir::Graph& piece, const plan::Knobs& /*knobs*/, const plan::Target& target) {
  const PlanarConv conv = depthwise_conv(piece);
  const Epilogue epilogue(piece, conv.result);
  const StripTiling tiling = choose_strips(piece, conv, epilogue, target);
  const int64_t vector_count = size_of(conv.result.col) / tiling.width;
  const int64_t channel_thread_count = even_part(vector_count, 64);
  const int64_t block_strip_count = kMostStripThreads / channel_thread_count;

  ProductSource source(piece, target);
  epilogue.emit_struct(source, static_cast<int>(tiling.width));
  const std::vector<Declared> parameters = conv.emit_definitions(source, piece);
  source.sizes().define_divisor("strip_row_divisor", ceil_div(conv.rows.output_size, tiling.row_size));
  source.sizes().define_divisor("strip_col_divisor", ceil_div(conv.cols.output_size, tiling.col_size));
  emit_constants(source, {{"kThreadRowSize", tiling.row_size},
                          {"kThreadColSize", tiling.col_size},
                          {"kChannelThreadCount", channel_thread_count},
                          {"kThreadCount", channel_thread_count * block_strip_count}});
  source.line();
  source.line("#include \"depthwise_conv.cuh\"");
  Entry entry = epilogue.emit_kernel(source, "depthwise_conv", "kThreadCount", parameters,
                                     "convolve_strip(x_ptr, w_ptr, epilogue);");
  entry.grid[0] = ceil_div(vector_count, channel_thread_count) * ceil_div(tiling.strip_count(conv), block_strip_count);
  entry.block[0] = channel_thread_count * block_strip_count;
  return source.finish({entry});
}

}  // namespace

const Generator kDepthwiseConv = {"depthwise convolution", has_fprop, propose_depthwise, generate_depthwise};

}  // namespace opgraph::nvrtc
