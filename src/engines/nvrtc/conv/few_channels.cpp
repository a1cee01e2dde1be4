#include <algorithm>

#include "core/error.h"
#include "engines/nvrtc/conv/generators.h"
#include "engines/nvrtc/conv/planar.h"
#include "engines/nvrtc/matmul/shape.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kMostInputChannels = 16;
constexpr int64_t kMostSteps = 64;
constexpr int64_t kPixelTileColSize = 16;
constexpr int64_t kQuadByteSize = 8;

struct PixelTiling {
  int64_t row_size = 1;
  int64_t channel_size = 32;
  int64_t warp_count = 1;
};

class FewChannelsConv : public PlanarConv {
 public:
  FewChannelsConv(const ir::Graph& piece, const Device& device)
      : PlanarConv(piece), input_channel_size(piece[tensors.x].dims[1]) {
    decline_unless(device.sm_version >= 80, "it needs an Ampere GPU or a later one");
    decline_unless(tensors.group_count == 1 && input_channel_size <= kMostInputChannels && step_count() <= kMostSteps,
                   "it takes one group of up to ", kMostInputChannels, " input channels, and a filter of up to ",
                   16 * kMostSteps, " weights");
    decline_unless_16_bit(piece, node);
  }

  int64_t plane_count() const { return ceil_div(input_channel_size, 4); }
  int64_t step_count() const { return ceil_div(plane_count() * tap_count(), 4); }

  int64_t tile_count(const PixelTiling& tiling) const {
    return size_of(result.batch) * ceil_div(rows.output_size, tiling.row_size) *
           ceil_div(cols.output_size, kPixelTileColSize);
  }

  int64_t shared_memory_byte_size(const PixelTiling& tiling) const {
    const int64_t patch_size = plane_count() * rows.patch_size(tiling.row_size) * cols.patch_size(kPixelTileColSize);
    return kQuadByteSize * (4 * step_count() * tiling.channel_size + tiling.warp_count * patch_size);
  }

  int64_t input_channel_size;
};

/// Tall tiles reuse the filters best, if they fit and there are enough of them to fill the device.
PixelTiling choose_pixels(const FewChannelsConv& conv, const Device& device) {
  PixelTiling tiling = {std::min<int64_t>(conv.rows.output_size, 3), size_of(conv.result.col) > 32 ? 64 : 32, 12};
  const auto fits = [&] { return conv.shared_memory_byte_size(tiling) <= device.shared_memory_byte_size; };
  while (tiling.row_size > 1 && (!fits() || conv.tile_count(tiling) < tiling.warp_count * device.core_count))
    --tiling.row_size;
  while (tiling.warp_count > 4 && !fits()) tiling.warp_count -= 4;
  decline_unless(fits(), "the filters and the input that they read do not fit in shared memory");
  return tiling;
}

std::vector<plan::Offer> propose_few_channels(const ir::Graph& piece, const plan::Target& target) {
  const Device& device = target.device;
  const FewChannelsConv conv(piece, device);
  const Epilogue epilogue(piece, conv.result);
  const PixelTiling tiling = choose_pixels(conv, device);
  const auto padded_size = static_cast<double>(conv.tile_count(tiling) * tiling.row_size * kPixelTileColSize *
                                               round_up(size_of(conv.result.col), tiling.channel_size));
  // A warp's own instructions reach a little over half of the tensor cores' rate.
  const double busy_time =
      padded_size * (32 * static_cast<double>(conv.step_count()) / (0.57 * device.tensor_operations_per_time) +
                     epilogue.instruction_count() / device.float_operations_per_time);
  const double memory_time = plan::byte_count(piece) / device.bytes_per_time * (epilogue.width(8) < 4 ? 2 : 1);
  return {{.label =
               concat("few channels, tiles of ", tiling.row_size, " x ", kPixelTileColSize, " x ", tiling.channel_size),
           .time = 2 * device.launch_time + std::max(busy_time, memory_time) + 0.35 * std::min(busy_time, memory_time),
           .numerical_notes = {NumericalNote::TENSOR_CORE}}};
}

Program generate_few_channels(const ir::Graph& piece, const plan::Knobs& /*knobs*/, const plan::Target& target) {
  const FewChannelsConv conv(piece, target.device);
  const Epilogue epilogue(piece, conv.result);
  const PixelTiling tiling = choose_pixels(conv, target.device);

  ProductSource source(piece, target);
  epilogue.emit_struct(source, epilogue.width(static_cast<int>(tiling.channel_size / 8)));
  const std::vector<Declared> parameters = conv.emit_definitions(source, piece);
  source.sizes().define("tile_count", conv.tile_count(tiling));
  source.sizes().define_divisor("tile_row_divisor", ceil_div(conv.rows.output_size, tiling.row_size));
  source.sizes().define_divisor("tile_col_divisor", ceil_div(conv.cols.output_size, kPixelTileColSize));
  emit_constants(source, {{"kInputChannelSize", conv.input_channel_size},
                          {"kTileRowSize", tiling.row_size},
                          {"kTileChannelSize", tiling.channel_size},
                          {"kWarpCount", tiling.warp_count}});
  source.line();
  source.line("#include \"few_channels_conv.cuh\"");
  Entry entry = epilogue.emit_kernel(source, "few_channels_conv", "32 * kWarpCount, 1", parameters,
                                     "convolve_tiles(x_ptr, w_ptr, epilogue);");
  entry.grid[1] = ceil_div(size_of(conv.result.col), tiling.channel_size);
  entry.grid[0] = std::clamp<int64_t>(target.device.core_count / entry.grid[1], 1,
                                      ceil_div(conv.tile_count(tiling), tiling.warp_count));
  entry.block[0] = 32 * tiling.warp_count;
  entry.shared_memory_byte_size = conv.shared_memory_byte_size(tiling);
  return source.finish({entry});
}

}  // namespace

const Generator kFewChannelsConv = {"few-channel convolution", has_fprop, propose_few_channels, generate_few_channels};

}  // namespace opgraph::nvrtc
