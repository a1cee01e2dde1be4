// The threads of opgraph's own CPU kernels. They are OpenMP's, so the pool is shared with oneDNN and PyTorch.
#pragma once

#include <cstdint>
#include <functional>

namespace opgraph {

/// The most threads that `parallel_for` ever uses. It is fixed for the life of the process, so scratch may be sized by
/// it.
int thread_count();

/// Whether this process was forked from one that had loaded opgraph. OpenMP's threads do not survive that.
bool is_forked_child();

/// Calls `body(task_idx, thread_idx)` once for each task, in any order, and waits for all. If any throws, one of
/// the exceptions reaches the caller, and some tasks may be left undone.
/// Each thread goes through its own share of consecutive tasks and then helps with the others', so a repeatable result
/// may depend on `task_idx` but not on `thread_idx`.
void parallel_for(int64_t task_count, const std::function<void(int64_t, int)>& body);

}  // namespace opgraph
