#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace opgraph {
namespace {

std::atomic<bool> was_forked = false;
[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { was_forked = true; });

}  // namespace

int thread_count() {
  static const int count = omp_get_max_threads();
  return count;
}

bool is_forked_child() { return was_forked; }

void parallel_for(int64_t task_count, const std::function<void(int64_t, int)>& body) {
  // The team is never shrunk to the number of tasks: libgomp would end the spare threads and start them again.
  const int team_size = task_count <= 1 || is_forked_child() ? 1 : std::min(thread_count(), omp_get_max_threads());
  if (team_size == 1) {
    for (int64_t task_idx = 0; task_idx < task_count; ++task_idx) body(task_idx, 0);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(team_size)
  for (int64_t task_idx = 0; task_idx < task_count; ++task_idx) body(task_idx, omp_get_thread_num());
}

}  // namespace opgraph
