// What belongs to the process rather than to a graph: versions, caches and the log.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "graph/cache_info.h"
#include "graph/status.h"
#include "graph/types.h"
#include "graph/version.h"

namespace opgraph {

/// opgraph, the library behind each engine (or why it is missing), and each device: a name and a text for each.
std::vector<std::pair<std::string, std::string>> versions();
/// 0 if there is no GPU or no driver.
int cuda_device_count();

/// Bits of storage for one element.
int element_bit_size(DataType type);

CacheInfo cache_info();
/// Bounds the kernels that are kept in memory for later graphs.
Status set_cache_limit(int64_t entries);

/// The frontend's way to share kernels between graphs. All of opgraph's graphs share one cache, in memory and on disk,
/// so this object holds no kernels: it keeps the frontend's life cycle.
class KernelCache {
 public:
  /// Whether a graph that uses it has built its operation graph.
  bool is_finalized() const { return is_finalized_; }
  Status status() const;
  std::string describe() const;
  Status to_json(std::string& json) const;
  /// Only for a fresh cache, and only once.
  Status from_json(const std::string& json);

 private:
  friend class Graph;

  std::atomic<bool> is_finalized_{false};
  bool is_loaded_ = false;
};

/// The frontend's log, which gets each graph's JSON as it is built. It is on at first if CUDNN_FRONTEND_LOG_INFO is
/// above 0 and CUDNN_FRONTEND_LOG_FILE is "stdout", "stderr" or a path.
bool& is_frontend_log_enabled();
std::ostream& frontend_log();

}  // namespace opgraph
