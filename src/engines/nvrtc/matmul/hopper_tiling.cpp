#include "engines/nvrtc/matmul/hopper_tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <optional>

#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

// Measured on an H100, for one multiprocessor in a microsecond.
constexpr double kCopiedBytesPerTime = 83e3;
constexpr double kEpilogueBytesPerTime = 50e3;
constexpr double kInstructionsPerTime = 128 * 1750;

constexpr int64_t kMostSums = 192;
constexpr size_t kMostHopperOffers = 4;

class HopperModel {
 public:
  HopperModel(const ir::Graph& piece, const MatmulShape& shape, const Epilogue& epilogue, const Device& device)
      : shape_(shape),
        device_(device),
        memory_time_(plan::byte_count(piece) / device.bytes_per_time),
        width_(epilogue.width(8)),
        fetched_byte_size_(epilogue.fetched_byte_size()),
        moved_byte_size_(fetched_byte_size_ + epilogue.stored_byte_size()),
        instruction_count_(epilogue.instruction_count() + 12.0 / width_) {}

  /// Fills in what follows from the sizes, or gives nothing if they do not fit a multiprocessor.
  std::optional<HopperTiling> complete(HopperTiling tiling) const {
    const int64_t sum_count = tiling.sum_count(shape_);
    const int64_t most_sums = fetched_byte_size_ > 0 || tiling.takes_turns == 0 ? 128 : kMostSums;
    if (sum_count > most_sums || tiling.col_size * std::ssize(shape_.b) > 256) return std::nullopt;
    const int64_t wave_count = ceil_div(tiling.patch_count(shape_) * tiling.split_count, device_.core_count);
    if (tiling.split_count > 1 && (wave_count > 1 || step_count(tiling) < 4)) return std::nullopt;
    if (sum_count <= 32 && wave_count > 2) tiling.blocks_per_core = 2;

    tiling.stage_count = std::clamp<int64_t>(wave_count * step_count(tiling), 2, 12);
    const int64_t room = device_.shared_memory_byte_size / tiling.blocks_per_core - 1024 * (tiling.blocks_per_core - 1);
    while (tiling.stage_count > 2 && tiling.shared_memory_byte_size(shape_) > room) --tiling.stage_count;
    if (tiling.shared_memory_byte_size(shape_) > room ||
        tiling.stage_count < std::min<int64_t>(4, step_count(tiling))) {
      return std::nullopt;
    }

    const bool holds_all_operands =
        sum_count <= 64 && fetched_byte_size_ * static_cast<double>(sum_count) <= 128 && width_ >= 4;
    tiling.ahead_count = holds_all_operands ? tiling.chunk_count() : (fetched_byte_size_ > 0 && width_ >= 4 ? 2 : 1);
    tiling.prefetch_mode = holds_all_operands ? 0 : 1;
    tiling.unroll_count = sum_count > 128 ? tiling.chunk_count() : 1;
    return tiling;
  }

  double time(const HopperTiling& tiling) const {
    const auto area = static_cast<double>(tiling.row_size() * tiling.col_size);
    const double core_rate = 1.055 * device_.tensor_operations_per_time / device_.core_count;
    const double step_time = std::max(2 * kHopperStepSize * area * static_cast<double>(shape_.b.size()) / core_rate,
                                      static_cast<double>(tiling.stage_byte_size(shape_)) / kCopiedBytesPerTime);
    const double main_time = static_cast<double>(step_count(tiling)) * step_time;
    const double issue_time = area * instruction_count_ / kInstructionsPerTime;
    const double epilogue_time = std::max(issue_time * (tiling.row_size() == tiling.group_row_size ? 1.8 : 1.1),
                                          area * moved_byte_size_ / kEpilogueBytesPerTime);
    // An epilogue that runs beside the products still slows them.
    const bool overlaps = tiling.takes_turns != 0 || tiling.blocks_per_core > 1;
    const double tile_time =
        overlaps ? std::max(main_time + 0.7 * issue_time, (main_time + epilogue_time) / 2) : main_time + epilogue_time;
    const auto wave_count = static_cast<double>(ceil_div(tiling.patch_count(shape_), device_.core_count));
    const double busy_time =
        main_time + epilogue_time + (wave_count - 1) * tile_time + (tiling.split_count > 1 ? 1 : 0);
    // Memory that is the limit idles while large tiles are finished.
    const double stall_time = overlaps ? 0.05 * tile_time * wave_count : 0.2 * epilogue_time * wave_count;
    return device_.launch_time + std::max(busy_time, 1.03 * memory_time_ + stall_time + epilogue_time);
  }

 private:
  int64_t step_count(const HopperTiling& tiling) const {
    return ceil_div(shape_.depth_size, kHopperStepSize * tiling.split_count);
  }

  const MatmulShape& shape_;
  const Device& device_;
  double memory_time_;
  int width_;
  double fetched_byte_size_;
  double moved_byte_size_;
  double instruction_count_;
};

}  // namespace

HopperTiling HopperTiling::from_knobs(const plan::Knobs& k) {
  return {k.at(0), k.at(1), k.at(2), k.at(3),  k.at(4),  k.at(5),  k.at(6),
          k.at(7), k.at(8), k.at(9), k.at(10), k.at(11), k.at(12), k.at(13)};
}

plan::Knobs HopperTiling::knobs() const {
  return {group_row_size, col_size,        group_count, takes_turns,  cluster_row_count, cluster_col_count,
          stage_count,    blocks_per_core, ahead_count, unroll_count, prefetch_mode,     prefetch_step_count,
          split_count,    round_count};
}

std::string HopperTiling::label() const {
  return concat("Hopper tiles of ", row_size(), " x ", col_size, takes_turns != 0 ? ", in turns" : "",
                split_count > 1 ? concat(", k split in ", split_count) : "");
}

int64_t HopperTiling::chunk_col_size() const { return std::min<int64_t>(64, std::bit_ceil<uint64_t>(col_size)); }

int64_t HopperTiling::patch_count(const MatmulShape& shape) const {
  return shape.batch_size() * ceil_div(shape.row_size(), row_size() * cluster_row_count) *
         ceil_div(shape.col_size(), col_size * cluster_col_count);
}

int64_t HopperTiling::cluster_count(const MatmulShape& shape, const Device& device) const {
  if (split_count > 1) return patch_count(shape);
  return std::clamp<int64_t>(round_count * blocks_per_core * device.core_count / cluster_size(), 1, patch_count(shape));
}

int64_t HopperTiling::sum_count(const MatmulShape& shape) const {
  return group_row_size * col_size * std::ssize(shape.b) / 128;
}

int64_t HopperTiling::stage_byte_size(const MatmulShape& shape) const {
  return byte_size(shape.a.type, (row_size() + col_size * std::ssize(shape.b)) * kHopperStepSize);
}

int64_t HopperTiling::shared_memory_byte_size(const MatmulShape& shape) const {
  constexpr int64_t kAlignment = 1024;
  constexpr int64_t kBarrierByteSize = 16;
  const int64_t staging_count = 4 * group_count * (split_count > 1 ? chunk_count() : 1);
  return kAlignment + stage_count * (stage_byte_size(shape) + kBarrierByteSize) +
         byte_size(DataType::FLOAT, staging_count * std::ssize(shape.b) * 8 * chunk_col_size());
}

std::vector<plan::Offer> hopper_offers(const ir::Graph& piece, const MatmulShape& shape, const Epilogue& epilogue,
                                       const Device& device) {
  constexpr std::array<HopperTiling, 8> kKinds = {{
      {.group_count = 2},
      {.group_row_size = 128, .group_count = 2},
      {.group_count = 2, .takes_turns = 1},
      {.group_row_size = 128, .group_count = 2, .takes_turns = 1},
      {},
      {.split_count = 2},
      {.split_count = 4},
      {.split_count = 8},
  }};
  const HopperModel model(piece, shape, epilogue, device);
  const int64_t col_step = shape.b[0].is_along_depth() ? 16 : 64;
  std::vector<plan::Offer> offers;
  for (HopperTiling kind : kKinds) {
    std::optional<HopperTiling> best;
    for (kind.col_size = col_step; kind.col_size < std::min<int64_t>(shape.col_size(), 256) + col_step;
         kind.col_size += col_step) {
      const std::optional<HopperTiling> tiling = model.complete(kind);
      if (tiling && (!best || model.time(*tiling) < model.time(*best))) best = tiling;
    }
    if (!best) continue;
    offers.push_back({.label = best->label(),
                      .knobs = best->knobs(),
                      .time = model.time(*best),
                      .numerical_notes = {NumericalNote::TENSOR_CORE},
                      .shared_memory_byte_size = best->shared_memory_byte_size(shape)});
  }
  std::ranges::stable_sort(offers, {}, &plan::Offer::time);
  offers.resize(std::min(offers.size(), kMostHopperOffers));
  return offers;
}

}  // namespace opgraph::nvrtc
