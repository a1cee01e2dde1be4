#include "engines/simd/blocking.h"

#include <unistd.h>

#include <algorithm>

#include "core/parallel.h"

namespace opgraph::simd {
namespace {

using Method = Blocking::Method;

/// Sums in a tile. If B must be packed anew for each tile, a tall one spreads that cost.
constexpr int64_t kSmallTileSize = 16 * 1024;
constexpr int64_t kTallTileRowSize = 768;
constexpr int64_t kLeastColSize = 64;
constexpr int64_t kMostColSize = 1024;
/// With no more rows than this, packing B would cost more than it saves.
constexpr int64_t kFewRows = 12;

/// A packed block of B takes a quarter of the second-level cache.
int64_t packed_byte_size() {
  static const int64_t size = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 4, 128 * 1024, 512 * 1024);
  return size;
}

Dims row_dims(const Contraction& contraction, const Dims& dims) {
  return {dims.begin() + static_cast<int64_t>(contraction.batch_rank), dims.end() - 1};
}

/// Of one core. Reading B is as slow as multiplying it by a few rows.
double contraction_time(const Contraction& contraction) {
  const Dims& extents = contraction.epilogue.extents;
  const double share = std::max(1.0, 8.0 / static_cast<double>(volume(row_dims(contraction, extents))));
  return share * static_cast<double>(volume(extents)) * static_cast<double>(volume(contraction.depth) + 16) /
         kProductsPerTime;
}

Method choose_method(const Contraction& contraction, const Dims& depth) {
  const Dims& extents = contraction.epilogue.extents;
  const Array& b = contraction.b;
  const bool has_few_rows = volume(row_dims(contraction, extents)) <= kFewRows;
  if (depth[0] != 1 || depth[1] == 0) return Method::PACKED;
  const bool has_dots = contraction.type == DataType::FLOAT && contraction.a.strides.back() == 1 &&
                        b.strides.back() == 1 && primitives().dots(b.type) != nullptr;
  if (has_dots && (has_few_rows || extents.back() <= 4)) return Method::DOTS;
  const bool is_streamable = b.type == contraction.type && b.strides[extents.size() - 1] == 1;
  return has_few_rows && is_streamable ? Method::STREAMED : Method::PACKED;
}

/// A packed block is as deep as it can be, since sums that stay in registers cost nothing.
Dims choose_depth_block(DataType type, Method method, const Dims& depth) {
  const int64_t run_count = std::max<int64_t>(depth[0], 1);
  const int64_t run_size = std::max<int64_t>(depth[1], 1);
  const int64_t most = method == Method::PACKED ? packed_byte_size() / byte_size(type, kLeastColSize)
                       : method == Method::DOTS ? run_size
                                                : kStreamedDepthSize;
  return {even_part(run_count, most / run_size), even_part(run_size, most, 16)};
}

Dims choose_tile(const Contraction& contraction, Method method, const Tiling& depth, int64_t wanted_count) {
  const Dims& extents = contraction.epilogue.extents;
  const int64_t panel_size = primitives().panel_size(contraction.type);
  int64_t most_cols = kMostColSize;
  if (method == Method::PACKED)
    most_cols = std::min(most_cols, packed_byte_size() / byte_size(contraction.type, volume(depth.block)));
  int64_t most_rows = depth.count() > 1
                          ? kTallTileRowSize
                          : std::max<int64_t>(kSmallTileSize / even_part(extents.back(), most_cols, panel_size), 48);
  for (;;) {
    Dims block = consecutive_block(row_dims(contraction, extents), most_rows, kProductRowSize);
    const int64_t row_size = volume(block);
    block.insert(block.begin(), contraction.batch_rank, 1);
    block.push_back(even_part(extents.back(), most_cols, panel_size));
    const int64_t count = Tiling{extents, block}.count();
    if (count >= wanted_count) return block;
    // Narrow tiles come first, since they pack nothing twice.
    if (block.back() > std::max(panel_size, kLeastColSize)) {
      most_cols = std::max(block.back() / 2, kLeastColSize);
    } else if (row_size > 8 * kProductRowSize && count % thread_count() != 0) {
      most_rows = row_size / 2 + kProductRowSize;
    } else {
      return block;
    }
  }
}

}  // namespace

Blocking choose_blocking(const Contraction& contraction) {
  const Dims& extents = contraction.epilogue.extents;
  const Dims runs = {volume({contraction.depth.begin(), contraction.depth.end() - 1}), contraction.depth.back()};
  const Method method = choose_method(contraction, runs);
  const Tiling depth = {runs, choose_depth_block(contraction.type, method, runs)};
  const int64_t wanted_count = task_count_for(INT64_MAX, contraction_time(contraction));
  Blocking blocking = {.method = method,
                       .depth = depth,
                       .cols = {extents, extents},
                       .rows = {extents, extents},
                       .block = choose_tile(contraction, method, depth, wanted_count),
                       .is_worth_threads = wanted_count > 1};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const bool is_row = axis >= contraction.batch_rank && axis + 1 < extents.size();
    (is_row ? blocking.rows : blocking.cols).block[axis] = blocking.block[axis];
  }
  return blocking;
}

}  // namespace opgraph::simd
