// What an attention node's band leaves of the scores, for engines to estimate their work.
#pragma once

#include "ops/attention.h"

namespace opgraph::ops {

/// How many keys a tile of `tile_row_size` neighbouring queries sees, on average and at full lengths.
double visited_key_count(const ir::Node& node, const AttentionSizes& sizes, int64_t tile_row_size);

}  // namespace opgraph::ops
