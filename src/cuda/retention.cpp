#include "cuda/retention.h"

#include <link.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace opgraph::cuda {
namespace {

struct Retained {
  CUcontext context = nullptr;
  std::shared_ptr<const void> resources;
};

uint64_t library_load_count() {
  uint64_t count = 0;
  const auto read = [](dl_phdr_info* info, size_t /*size*/, void* result) {
    *static_cast<uint64_t*>(result) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

/// The driver's callback must not call CUDA, which freeing does. So a thread of ours frees.
class Reaper {
 public:
  static Reaper& instance() {
    static Reaper& reaper = *new Reaper;
    return reaper;
  }

  /// Nothing may be freed once its library has shut down. Exit handlers run from the last to the first, so ours must
  /// follow those of every library that has been loaded.
  void stop_before_libraries() {
    const uint64_t count = library_load_count();
    if (seen_load_count_.exchange(count) != count) std::atexit([] { instance().stop(); });
  }

  void take(Retained* retained) {
    const std::scoped_lock lock(queue_mutex_);
    queue_.push_back(retained);
    has_work_.notify_one();
  }

 private:
  Reaper() {
    std::thread([this] { run(); }).detach();
  }

  void stop() {
    if (getpid() != process_) return;  // a child has no such thread, and may have inherited its lock
    const std::scoped_lock lock(freeing_mutex_);
    is_stopped_ = true;
  }

  Retained* next() {
    std::unique_lock lock(queue_mutex_);
    has_work_.wait(lock, [&] { return !queue_.empty(); });
    Retained* retained = queue_.back();
    queue_.pop_back();
    return retained;
  }

  void run() {
    while (true) {
      const Retained* retained = next();
      const std::scoped_lock lock(freeing_mutex_);
      if (is_stopped_) return;
      driver().cuCtxSetCurrent(retained->context);
      delete retained;
    }
  }

  const pid_t process_ = getpid();
  std::atomic<uint64_t> seen_load_count_ = 0;
  std::mutex queue_mutex_;
  std::condition_variable has_work_;
  std::vector<Retained*> queue_;
  std::mutex freeing_mutex_;
  bool is_stopped_ = false;
};

}  // namespace

std::function<void(void* graph)> make_retainer(std::shared_ptr<const void> resources) {
  const Driver& api = driver();
  Reaper::instance().stop_before_libraries();
  CUcontext context = nullptr;
  check(api.cuCtxGetCurrent(&context), "find the current context");
  auto* retained = new Retained{context, std::move(resources)};
  const auto hand_over = [](void* pointer) { Reaper::instance().take(static_cast<Retained*>(pointer)); };
  CUuserObject object = nullptr;
  const CUresult result = api.cuUserObjectCreate(&object, retained, hand_over, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (result != CUDA_SUCCESS) hand_over(retained);
  check(result, "tie a plan to a CUDA graph");

  const std::shared_ptr<CUuserObject_st> owned(object, [&api](CUuserObject last) { api.cuUserObjectRelease(last, 1); });
  return [owned](void* graph) {
    check(driver().cuGraphRetainUserObject(static_cast<CUgraph>(graph), owned.get(), 1, 0),
          "tie a plan to a CUDA graph");
  };
}

}  // namespace opgraph::cuda
