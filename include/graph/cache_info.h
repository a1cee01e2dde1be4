#pragma once

#include <cstdint>

namespace opgraph {

/// The counts of the caches of compiled kernels since the process began.
struct CacheInfo {
  int64_t memory_hits = 0;
  int64_t disk_hits = 0;
  int64_t misses = 0;
  int64_t entries = 0;
  int64_t limit = 0;
};

}  // namespace opgraph
