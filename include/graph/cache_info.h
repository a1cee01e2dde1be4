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
  int64_t compilations = 0;   ///< the misses for which NVRTC or cuDNN compiled code
  int64_t tuning_hits = 0;    ///< times that mode B found on disk
  int64_t tuning_misses = 0;  ///< and that it had to measure
};

}  // namespace opgraph
