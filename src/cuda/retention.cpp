#include "cuda/retention.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/parallel.h"

namespace opgraph::cuda {
namespace {

struct Retained {
  CUcontext context = nullptr;
  std::shared_ptr<const void> resources;
};

/// The driver's callback must not call CUDA, which freeing does. So a thread of ours frees.
class Reaper {
 public:
  static Reaper& instance() {
    static Reaper& reaper = *new Reaper;
    return reaper;
  }

  void take(Retained* retained) {
    const std::scoped_lock lock(queue_mutex_);
    queue_.push_back(retained);
    has_work_.notify_one();
  }

 private:
  Reaper() {
    std::thread([this] { run(); }).detach();
    // The libraries behind the resources shut down after this, so nothing may be freed from then on.
    std::atexit([] {
      if (!is_forked_child()) instance().freeing_mutex_.lock();
    });
  }

  std::unique_ptr<Retained> next() {
    std::unique_lock lock(queue_mutex_);
    has_work_.wait(lock, [&] { return !queue_.empty(); });
    std::unique_ptr<Retained> retained(queue_.back());
    queue_.pop_back();
    return retained;
  }

  [[noreturn]] void run() {
    while (true) {
      const std::unique_ptr<Retained> retained = next();
      const std::scoped_lock lock(freeing_mutex_);
      driver().cuCtxSetCurrent(retained->context);
      retained->resources.reset();
    }
  }

  std::mutex queue_mutex_;
  std::condition_variable has_work_;
  std::vector<Retained*> queue_;
  std::mutex freeing_mutex_;
};

}  // namespace

std::function<void(void* graph)> make_retainer(std::shared_ptr<const void> resources) {
  const Driver& api = driver();
  Reaper::instance();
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
