#include "ops/attention_band.h"

#include <algorithm>

namespace opgraph::ops {

double visited_key_count(const ir::Node& node, const AttentionSizes& sizes, int64_t tile_row_size) {
  constexpr int64_t kSampleCount = 16;
  const int64_t reach = sizes.q_row_size + sizes.kv_row_size;
  const int64_t left = std::clamp(node.get_or("left_bound", reach), -reach, reach);
  const int64_t right = std::clamp(node.get_or("right_bound", reach), -reach, reach);
  const int64_t diagonal = node.get<bool>("is_bottom_right") ? sizes.kv_row_size - sizes.q_row_size : 0;
  int64_t total = 0;
  for (int64_t sample = 0; sample < kSampleCount; ++sample) {
    const int64_t first = (2 * sample + 1) * sizes.q_row_size / (2 * kSampleCount) / tile_row_size * tile_row_size;
    const int64_t end = std::min(first + tile_row_size, sizes.q_row_size);
    const int64_t first_key = std::max<int64_t>(first + diagonal - left + 1, 0);
    total += std::max<int64_t>(std::min(end + diagonal + right, sizes.kv_row_size) - first_key, 0);
  }
  return static_cast<double>(total) / kSampleCount;
}

}  // namespace opgraph::ops
