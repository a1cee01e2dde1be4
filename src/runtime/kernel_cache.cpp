#include "runtime/kernel_cache.h"

#include <atomic>
#include <tuple>

#include "core/error.h"
#include "core/log.h"
#include "ir/piece.h"
#include "runtime/compilation.h"
#include "runtime/disk_cache.h"
#include "runtime/lru_cache.h"
#include "runtime/timing.h"

namespace opgraph::runtime {
namespace {

constexpr int64_t kDefaultLimit = 4096;

std::atomic<int64_t> memory_hits = 0;
std::atomic<int64_t> disk_hits = 0;
std::atomic<int64_t> misses = 0;
std::atomic<int64_t> compilations = 0;

LruCache<plan::Kernel>& kernels() {
  // Never destroyed: at exit the libraries behind the kernels may have shut down already.
  static auto& cache = *new LruCache<plan::Kernel>(kDefaultLimit);
  return cache;
}

}  // namespace

std::string device_signature(const Device& device) {
  if (!device.is_cuda()) return concat("cpu, ", device.core_count, " threads");
  return concat("sm_", device.sm_version, ", ", device.core_count, " multiprocessors, ", device.shared_memory_byte_size,
                " bytes of shared memory");
}

std::string engine_signature(const plan::Engine& engine) { return concat(engine.name(), ' ', engine.version()); }

std::string persistent_key(const ir::Graph& piece, const plan::Bid& bid, const plan::Target& target) {
  return concat(device_signature(target.device), ';', engine_signature(*bid.engine), ';',
                plan::kernel_key(ir::fingerprint(piece), bid, target));
}

std::shared_ptr<const plan::Kernel> obtain_kernel(const ir::Graph& piece, const plan::Bid& bid,
                                                  const plan::Target& target, std::string_view artifact) {
  const std::string key = persistent_key(piece, bid, target);
  std::string memory_key = concat(target.device.label(), key);
  if (auto kernel = kernels().find(memory_key)) {
    ++memory_hits;
    return kernel;
  }
  if (auto kernel = target.is_dynamic ? bid.engine->reuse(piece, bid.offer.knobs, target) : nullptr) {
    ++memory_hits;
    kernels().insert(std::move(memory_key), kernel);
    return kernel;
  }
  const std::string stored = artifact.empty() ? read_cached(key) : std::string(artifact);
  auto kernel = bid.engine->compile(piece, bid.offer.knobs, target, stored);
  const std::string made = kernel->artifact();
  const bool was_stored = !stored.empty() && made == stored;
  ++(was_stored ? disk_hits : misses);
  log_line(LogLevel::INFO, was_stored ? "loaded " : "compiled ", bid.engine->name(), ' ', bid.offer.label);
  if (!was_stored && !made.empty()) {
    ++compilations;
    write_cached(key, made);
  }
  kernels().insert(std::move(memory_key), kernel);
  return kernel;
}

CacheInfo cache_info() {
  CacheInfo info{.memory_hits = memory_hits, .disk_hits = disk_hits, .misses = misses, .compilations = compilations};
  std::tie(info.entries, info.limit) = kernels().occupancy();
  std::tie(info.tuning_hits, info.tuning_misses) = tuning_counts();
  return info;
}

void set_cache_limit(int64_t entries) {
  require(entries >= 0, ErrorCode::INVALID_VALUE, "the cache limit is ", entries, "; it must not be negative");
  kernels().set_limit(entries);
}

}  // namespace opgraph::runtime
