// How long cuDNN takes over a convolution. The shares and penalties are fitted to measurements on an H100.
#include <algorithm>

#include "engines/cudnn/convolution.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::cudnn {
namespace {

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

  if (in_channel_size == 1 && out_channel_size == 1) {
    return plan::estimate(piece, device, {.memory = 0.3, .arithmetic = has_tensor_cores ? 0.01 : 0.15});
  }
  plan::Efficiency efficiency{.memory = 0.7, .arithmetic = 0.75};
  if (is_tf32) efficiency.arithmetic *= device.tensor_operations_per_time / 2 / plan::matrix_rate(device, type);
  if (!has_tensor_cores) {
    efficiency.arithmetic /= tile_waste(out_channel_size, 32);
    return plan::estimate(piece, device, efficiency);
  }
  efficiency.arithmetic /= tile_waste(in_channel_size, 64) * tile_waste(out_channel_size, 64);
  const double time = plan::estimate(piece, device, efficiency);

  // Tensor cores need channels last and in multiples of 16 bytes. Otherwise cuDNN copies each tensor, and not quickly.
  const int64_t multiple = 16 / byte_size(type);
  const bool is_ready = conv.is_channels_last() && in_channel_size % multiple == 0 && out_channel_size % multiple == 0;
  return is_ready ? time : time + 3 * device.launch_time + 2 * plan::byte_count(piece) / device.bytes_per_time / 0.6;
}

}  // namespace opgraph::cudnn
