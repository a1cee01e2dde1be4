#include "core/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <optional>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#else
#include <cstdlib>
#include <thread>
#endif

namespace opgraph {
namespace {

std::atomic<bool> was_forked = false;
[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { was_forked = true; });

#ifdef _OPENMP

int allowed_thread_count() { return omp_get_max_threads(); }

// The team is never shrunk to the number of tasks: libgomp would end the spare threads and start them again.
template <class Work>
void run_team(int team_size, const Work& work) {
#pragma omp parallel num_threads(team_size)
  work(omp_get_thread_num());
}

#else  // Plain threads are for ThreadSanitizer, which cannot see how OpenMP's threads wait for each other.

int allowed_thread_count() {
  const char* wanted = std::getenv("OMP_NUM_THREADS");
  return static_cast<int>(
      std::max(1L, wanted ? std::strtol(wanted, nullptr, 10) : std::thread::hardware_concurrency()));
}

template <class Work>
void run_team(int team_size, const Work& work) {
  std::vector<std::jthread> team;
  for (int thread_idx = 0; thread_idx < team_size; ++thread_idx) team.emplace_back(work, thread_idx);
}

#endif

/// Consecutive tasks, in a cache line of their own.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;

  /// Relaxed, so that taking a task orders nothing and hides no race from ThreadSanitizer.
  std::optional<int64_t> take() {
    if (next.load(std::memory_order_relaxed) >= end) return std::nullopt;
    const int64_t task_idx = next.fetch_add(1, std::memory_order_relaxed);
    return task_idx < end ? std::optional(task_idx) : std::nullopt;
  }
};

}  // namespace

int thread_count() {
  static const int count = allowed_thread_count();
  return count;
}

bool is_forked_child() { return was_forked; }

void parallel_for(int64_t task_count, const std::function<void(int64_t, int)>& body) {
  const int team_size = task_count <= 1 || is_forked_child() ? 1 : std::min(thread_count(), allowed_thread_count());
  if (team_size == 1) {
    for (int64_t task_idx = 0; task_idx < task_count; ++task_idx) body(task_idx, 0);
    return;
  }
  std::vector<Share> shares(team_size);
  for (int i = 0; i < team_size; ++i) {
    shares[i].next.store(task_count * i / team_size, std::memory_order_relaxed);
    shares[i].end = task_count * (i + 1) / team_size;
  }
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  run_team(team_size, [&](int thread_idx) {
    try {
      for (int i = 0; i < team_size; ++i) {
        Share& share = shares[(thread_idx + i) % team_size];
        while (const std::optional<int64_t> task_idx = share.take()) body(*task_idx, thread_idx);
      }
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opgraph
