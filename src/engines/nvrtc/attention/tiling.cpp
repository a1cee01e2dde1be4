#include "engines/nvrtc/attention/tiling.h"

#include <algorithm>
#include <cmath>

#include "engines/nvrtc/attention/ports.h"

namespace opgraph::nvrtc::attention {
namespace {

constexpr int64_t kMaxFragmentRegisterCount = 200;
constexpr int64_t kOtherRegisterCount = 48;
constexpr int64_t kRegisterFileSize = 65536;

// Fitted to measurements on an H100.
constexpr double kStartTime = 1.2;      ///< until a block's first tile has arrived
constexpr double kTileLatency = 0.3;    ///< of a tile's barrier, products and softmax, where no other block hides it
constexpr double kLoadLatency = 0.55;   ///< which the stages share
constexpr double kCoreBandwidth = 2.4;  ///< the most that one multiprocessor loads, in equal shares of the device's
constexpr double kSlowCopyFactor = 3;   ///< for rows that pass through registers

/// The operations of one multiprocessor in a microsecond, allowing for loading operands and the work on the scores.
double product_rate(const Problem& problem, const Tiling& tiling, int64_t term_count) {
  const TileShape& shape = tiling.shape;
  const double peak = problem.device.tensor_operations_per_time / problem.device.core_count;
  const auto streamed_count = static_cast<double>(shape.streamed_per_warp);
  if (shape.uses_groups) {
    // The warpgroups of one block wait for each other. Those of two overlap better.
    const double overlap =
        tiling.grid(problem).resident_count == 1 || tiling.block_count <= problem.device.core_count ? 0.88 : 1;
    return overlap * peak / 1.5 / (1 + 64 / static_cast<double>(term_count));
  }
  // On Hopper a single warp's instructions fall short of the peak.
  const double warp_peak = problem.device.sm_version >= 90 ? 0.75 * peak : peak;
  const double loads = 1 / static_cast<double>(shape.band_count) + 8 / streamed_count;
  if (is_16_bit_float(problem.stored_type)) return warp_peak / (1.3 + loads);
  const double share = problem.stored_type == DataType::DOUBLE ? 0.04 : (problem.is_tf32 ? 0.5 : 0.167);
  return share * warp_peak / (1.3 + loads / 2);
}

std::string products_name(const Problem& problem, const TileShape& shape) {
  if (problem.stored_type == DataType::DOUBLE) return "WarpProducts<DoubleMath>";
  if (problem.stored_type == DataType::FLOAT) return concat("WarpProducts<FloatMath<", !problem.is_tf32, ">>");
  const std::string_view element = type_name(problem.stored_type);
  return shape.uses_groups ? concat("GroupProducts<", element, '>') : concat("WarpProducts<NarrowMath<", element, ">>");
}

}  // namespace

plan::Knobs TileShape::knobs() const {
  return {band_count, row_warp_count, streamed_per_warp, stage_count, key_warp_count, split_count, uses_groups ? 1 : 0};
}

TileShape TileShape::from(const plan::Knobs& knobs) {
  return {knobs.at(0), knobs.at(1), knobs.at(2), knobs.at(3), knobs.at(4), knobs.at(5), knobs.at(6) != 0};
}

Chunks::Chunks(const Problem& problem, const TileShape& shape, int64_t col_size)
    : count(ceil_div(col_size, problem.stored_type == DataType::DOUBLE ? 128 : 256)),
      width(shape.padded_width(ceil_div(col_size, count))) {}

bool Tiling::fits(const Problem& problem) const {
  if (shape.uses_groups && (problem.device.sm_version != 90 || !is_16_bit_float(problem.stored_type))) return false;
  const int64_t least_streamed_count = problem.stored_type == DataType::DOUBLE ? 8 : 16;
  return shape.streamed_per_warp >= least_streamed_count && register_count <= kMaxFragmentRegisterCount &&
         grid(problem).shared_memory_byte_size <= problem.device.shared_memory_byte_size;
}

Grid Tiling::grid(const Problem& problem) const {
  const int64_t byte_size = tile_byte_size + (shape.uses_groups ? 1024 : 0);  // for their alignment
  const int64_t by_memory = problem.device.shared_memory_byte_size / byte_size;
  const int64_t by_registers = kRegisterFileSize / (32 * shape.warp_count() * (register_count + kOtherRegisterCount));
  // The count is part of the source, so on a dynamic target it must not follow the grid closely.
  const bool is_crowded = problem.target.is_dynamic && shape.key_warp_count == 1;
  const int64_t needed = is_crowded                  ? by_memory
                         : problem.target.is_dynamic ? 2
                                                     : ceil_div(block_count, problem.device.core_count);
  return {block_count, shape.warp_count(), byte_size,
          std::max<int64_t>(std::min({by_memory, by_registers, needed}), 1)};
}

void Tiling::write(Source& source, const Problem& problem, std::string_view name) const {
  source.line();
  source.open("struct ", name);
  source.line("using Products = ", products_name(problem, shape), ';');
  source.line("static constexpr int kBandCount = ", shape.band_count, ", kRowWarpCount = ", shape.row_warp_count,
              ", kStreamedPerWarp = ", shape.streamed_per_warp, ", kStageCount = ", shape.stage_count, ';');
  source.line("static constexpr int kKeyWarpCount = ", shape.key_warp_count, ", kHeadCount = ", head_count, ';');
  source.line("static constexpr bool kIsSplit = ", shape.split_count > 1,
              ", kIsOneTile = ", tile_count == 1 && shape.key_warp_count > 1, ';');
  source.line("static constexpr int kQkWidth = ", qk_width, ", kVWidth = ", v_width, ", kChunkWidth = ", chunks.width,
              ", kChunkCount = ", chunks.count, ';');
  source.close(";");
}

int64_t row_byte_size(const Problem& problem, const TileShape& shape, int64_t width) {
  return byte_size(problem.stored_type, width) + (shape.uses_groups ? 0 : 16);
}

int64_t sum_register_count(const Problem& problem, const TileShape& shape, int64_t col_size) {
  return byte_size(problem.real_type(), shape.band_count * 16 * col_size) / 4 / 32;
}

int64_t weight_register_count(const Problem& problem, const TileShape& shape) {
  const bool is_split = problem.stored_type == DataType::FLOAT && !problem.is_tf32;
  return sum_register_count(problem, shape, shape.streamed_per_warp) * (is_split ? 2 : 1);
}

double kernel_time(const Problem& problem, const Tiling& tiling, double streamed_size, int64_t term_count) {
  const Device& device = problem.device;
  const TileShape& shape = tiling.shape;
  const double tile_count = std::ceil(streamed_size / static_cast<double>(shape.streamed_count() * shape.split_count)) *
                            static_cast<double>(tiling.chunks.count);
  const int64_t blocks_per_core = ceil_div(tiling.block_count, device.core_count);
  const int64_t resident_count = std::min(tiling.grid(problem).resident_count, blocks_per_core);

  const bool is_direct = is_copied_directly(problem, problem.piece[problem.node.input("K")]);
  const auto tile_byte_size =
      static_cast<double>(byte_size(problem.stored_type, shape.streamed_count() * (tiling.qk_width + tiling.v_width)));
  const double load_time =
      (is_direct ? 1 : kSlowCopyFactor) * tile_byte_size * device.core_count / (kCoreBandwidth * device.bytes_per_time);
  // A multiprocessor has four tensor cores, and each needs two warps to stay busy.
  const double busy_share = std::min(1.0, std::pow(static_cast<double>(resident_count * shape.warp_count()) / 8, 0.7));
  const double product_time = 2.0 * static_cast<double>(shape.kept_count() * shape.streamed_count() * term_count) /
                              (product_rate(problem, tiling, term_count) * busy_share);
  const double tile_time = shape.stage_count == 1 ? load_time + product_time : std::max(load_time, product_time);

  const double latency = kTileLatency + kLoadLatency / static_cast<double>(std::max<int64_t>(shape.stage_count - 1, 1));
  const auto wave_count = static_cast<double>(ceil_div(blocks_per_core, resident_count));
  return device.launch_time + kStartTime * wave_count +
         tile_count * std::max(static_cast<double>(blocks_per_core) * tile_time, wave_count * latency);
}

}  // namespace opgraph::nvrtc::attention
