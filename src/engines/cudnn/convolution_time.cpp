// How long cuDNN takes over a convolution. The shares and penalties are fitted to measurements on an H100.
#include <algorithm>
#include <cmath>

#include "engines/cudnn/convolution.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::cudnn {
namespace {

// However small the result, one block must go through the whole window.
constexpr double kStartTime = 4.5;
constexpr double kTimePerTerm = 0.1 / 64;

/// The work done over the work needed, when `size` is cut into tiles.
double tile_waste(int64_t size, int64_t tile_size) {
  return static_cast<double>(round_up(size, tile_size)) / static_cast<double>(size);
}

}  // namespace

double convolution_time(const ir::Graph& piece, const plan::Target& target) {
  const Convolution conv(piece);
  const Device& device = target.device;
  const DataType type = piece[conv.node.inputs[0]].type;
  const bool is_tf32 = type == DataType::FLOAT && target.should_allow_tf32;
  const bool has_tensor_cores = is_tf32 || bit_size(type) <= 16;
  const int64_t in_channel_size = conv.w.dims[1];
  const int64_t out_channel_size = conv.w.dims[0] / conv.group_count();

  const bool is_depthwise = in_channel_size == 1 && out_channel_size == 1;
  plan::Efficiency efficiency{.memory = 0.7, .arithmetic = 0.75};
  if (is_depthwise) {
    efficiency = {.memory = conv.node.is(ops::kConvFprop) ? 0.65 : 0.5, .arithmetic = bit_size(type) > 16 ? 0.2 : 0.02};
  } else if (!has_tensor_cores) {
    efficiency.arithmetic = 0.53 / tile_waste(out_channel_size, 32);
  } else if (conv.group_count() > 1) {
    efficiency = {.memory = 0.4, .arithmetic = 0.75 / tile_waste(in_channel_size, 64)};
  } else {
    efficiency.arithmetic /= std::pow(tile_waste(in_channel_size, 64) * tile_waste(out_channel_size, 128), 0.78);
  }
  if (is_tf32 && !is_depthwise) {
    efficiency.arithmetic *= device.tensor_operations_per_time / 2 / plan::matrix_rate(device, type);
  }
  const int64_t term_count = volume(conv.w.dims) / conv.w.dims[0];
  const double least_time = kStartTime + kTimePerTerm * static_cast<double>(term_count);
  const double time = std::max(plan::estimate(piece, device, efficiency), least_time);

  // Tensor cores need channels last and in multiples of 16 bytes. Otherwise cuDNN copies each tensor, and not quickly.
  const auto is_aligned = [&](int64_t channel_size) { return byte_size(type, channel_size) % 16 == 0; };
  const bool is_ready = conv.is_channels_last() && is_aligned(conv.x.dims[1]) && is_aligned(conv.y.dims[1]);
  if (is_ready || is_depthwise || !has_tensor_cores) return time;
  return time + 6 * device.launch_time + 2 * plan::byte_count(piece) / device.bytes_per_time / 0.7;
}

}  // namespace opgraph::cudnn
