#include "runtime/lru_cache.h"

#include <pthread.h>

namespace opgraph::runtime {
namespace {

constinit std::mutex the_cache_mutex;

void lock_caches() { the_cache_mutex.lock(); }
void unlock_caches() { the_cache_mutex.unlock(); }
[[maybe_unused]] const int kCacheForkHook = pthread_atfork(lock_caches, unlock_caches, unlock_caches);

}  // namespace

std::mutex& cache_mutex() { return the_cache_mutex; }

}  // namespace opgraph::runtime
