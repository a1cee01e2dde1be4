#include "engines/nvrtc/matmul/hopper_tiling.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

int64_t sum_count(const HopperTiling& tiling, const MatmulShape& shape) {
  return tiling.group_row_size * tiling.col_size * std::ssize(shape.b) / 128;
}

}  // namespace

HopperTiling HopperTiling::from_knobs(const plan::Knobs& k) {
  return {k.at(0), k.at(1), k.at(2), k.at(3), k.at(4), k.at(5), k.at(6), k.at(7), k.at(8), k.at(9), k.at(10), k.at(11)};
}

plan::Knobs HopperTiling::knobs() const {
  return {group_row_size, col_size,        group_count, takes_turns,  cluster_row_count, cluster_col_count,
          stage_count,    blocks_per_core, ahead_count, unroll_count, prefetch_mode,     prefetch_step_count};
}

std::string HopperTiling::label() const {
  return concat("Hopper tiles of ", row_size(), " x ", col_size, takes_turns != 0 ? ", in turns" : "",
                cluster_size() > 1 ? concat(", clusters of ", cluster_row_count, " x ", cluster_col_count) : "");
}

int64_t HopperTiling::chunk_col_size() const { return std::gcd(col_size, 64); }

int64_t HopperTiling::patch_count(const MatmulShape& shape) const {
  return shape.batch_size() * ceil_div(shape.row_size(), row_size() * cluster_row_count) *
         ceil_div(shape.col_size(), col_size * cluster_col_count);
}

int64_t HopperTiling::cluster_count(const MatmulShape& shape, const Device& device) const {
  return std::clamp<int64_t>(blocks_per_core * device.core_count / cluster_size(), 1, patch_count(shape));
}

int64_t HopperTiling::stage_byte_size(const MatmulShape& shape) const {
  return byte_size(shape.a.type, (row_size() + col_size * std::ssize(shape.b)) * kHopperStepSize);
}

int64_t HopperTiling::shared_memory_byte_size(const MatmulShape& shape) const {
  constexpr int64_t kAlignment = 1024;
  constexpr int64_t kBarrierByteSize = 16;
  const int64_t staging_size = 4 * group_count * std::ssize(shape.b) * 8 * chunk_col_size();
  return kAlignment + stage_count * (stage_byte_size(shape) + kBarrierByteSize) +
         byte_size(DataType::FLOAT, staging_size);
}

bool HopperTiling::moves_registers(const MatmulShape& shape) const {
  return group_count == 2 && sum_count(*this, shape) > 64;
}

std::vector<plan::Offer> hopper_offers(const ir::Graph& piece, const MatmulShape&, const Epilogue&,
                                       const Device& device) {
  const HopperTiling tiling{64, 64, 2, 0, 1, 1, 4};
  return {{tiling.label(), tiling.knobs(), plan::estimate(piece, device)}};
}

}  // namespace opgraph::nvrtc
