#include "loops/fibers.h"

#include <ucontext.h>

#include <array>
#include <memory>
#include <vector>

#include "core/error.h"

namespace opgraph::testing {
namespace {

constexpr int64_t kLaneCount = 32;
constexpr size_t kStackByteSize = size_t{64} * 1024;

struct Fiber;

struct Barrier {
  size_t live_count = 0;
  std::vector<Fiber*> waiting;
};

struct Warp {
  Barrier barrier;
  std::array<std::array<unsigned long long, kLaneCount>, 2> words{};  ///< used in turn
};

struct Scheduler {
  ucontext_t context{};
  std::vector<Fiber*> ready;

  void release_if_full(Barrier& barrier) {
    if (barrier.waiting.size() < barrier.live_count) return;
    ready.insert(ready.end(), barrier.waiting.begin(), barrier.waiting.end());
    barrier.waiting.clear();
  }
};

DataType type_named(const char* name) {
  return static_cast<DataType>(index_of_item(enumerator_names(DataType()), name).value_or(0));
}

struct Fiber final : EmulatedThread {
  Scheduler* scheduler = nullptr;
  Warp* warp = nullptr;
  std::array<Barrier*, 3> barriers{};  ///< by scope
  ucontext_t context{};
  size_t turn = 0;

  void synchronize(Scope scope) override {
    barriers.at(scope)->waiting.push_back(this);
    scheduler->release_if_full(*barriers.at(scope));
    swapcontext(&context, &scheduler->context);
  }

  const unsigned long long* share(unsigned long long word) override {
    turn ^= 1;
    warp->words.at(turn).at(lane_idx) = word;
    synchronize(WARP);
    return warp->words.at(turn).data();
  }

  unsigned encode(const char* type, float value) const override { return opgraph::encode(type_named(type), value); }
  float decode(const char* type, unsigned bits) const override {
    return static_cast<float>(opgraph::decode(type_named(type), bits));
  }

  void leave() const {
    for (Barrier* barrier : barriers) {
      --barrier->live_count;
      scheduler->release_if_full(*barrier);
    }
  }
};

using Sizes = std::array<int64_t, 3>;

int64_t count_of(const Sizes& sizes) { return sizes[0] * sizes[1] * sizes[2]; }
Sizes coordinates(int64_t idx, const Sizes& sizes) {
  return {idx % sizes[0], idx / sizes[0] % sizes[1], idx / sizes[0] / sizes[1]};
}

EmulatedThread::Triple triple(const Sizes& values) {
  return {static_cast<unsigned>(values[0]), static_cast<unsigned>(values[1]), static_cast<unsigned>(values[2])};
}

/// `makecontext` passes no pointer to a fiber's function.
thread_local const std::function<void()>* fiber_body = nullptr;

class Cluster {
 public:
  explicit Cluster(const nvrtc::Entry& entry)
      : entry_(entry),
        block_count_(count_of(entry.cluster)),
        thread_count_(count_of(entry.block)),
        shared_byte_size_(round_up(entry.shared_memory_byte_size, 16)),
        fibers_(block_count_ * thread_count_),
        warps_(block_count_ * ceil_div(thread_count_, kLaneCount)),
        blocks_(block_count_),
        stacks_(std::make_unique_for_overwrite<char[]>(fibers_.size() * kStackByteSize)) {}

  void run(const Sizes& cluster_idx, EmulatedThread*& current) {
    shared_.assign(block_count_ * shared_byte_size_, 0xFF);
    for (int64_t idx = 0; idx < std::ssize(fibers_); ++idx) start(idx, cluster_idx);
    while (!scheduler_.ready.empty()) {
      Fiber* fiber = scheduler_.ready.back();
      scheduler_.ready.pop_back();
      current = fiber;
      swapcontext(&scheduler_.context, &fiber->context);
    }
    expect(all_.live_count == 0, "the threads of ", entry_.name, " wait for each other for ever");
  }

 private:
  void start(int64_t idx, const Sizes& cluster_idx) {
    const int64_t rank = idx / thread_count_;
    const int64_t thread_idx = idx % thread_count_;
    Sizes block_idx = coordinates(rank, entry_.cluster);
    for (size_t i = 0; i < block_idx.size(); ++i) block_idx.at(i) += cluster_idx.at(i) * entry_.cluster.at(i);

    Fiber& fiber = fibers_[idx];
    fiber.thread_idx = triple(coordinates(thread_idx, entry_.block));
    fiber.block_idx = triple(block_idx);
    fiber.block_size = triple(entry_.block);
    fiber.grid_size = triple(entry_.grid);
    fiber.lane_idx = static_cast<int>(thread_idx % kLaneCount);
    fiber.shared_ptr = shared_.data() + rank * shared_byte_size_;
    fiber.shared_byte_size = shared_byte_size_;
    fiber.block_rank = static_cast<int>(rank);
    fiber.scheduler = &scheduler_;
    fiber.warp = &warps_[rank * ceil_div(thread_count_, kLaneCount) + thread_idx / kLaneCount];
    fiber.barriers = {&fiber.warp->barrier, &blocks_[rank], &all_};
    fiber.turn = 0;
    for (Barrier* barrier : fiber.barriers) ++barrier->live_count;

    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = &stacks_[idx * kStackByteSize], .ss_size = kStackByteSize};
    fiber.context.uc_link = &scheduler_.context;
    makecontext(&fiber.context, [] { (*fiber_body)(); }, 0);
    scheduler_.ready.push_back(&fiber);
  }

  const nvrtc::Entry& entry_;
  int64_t block_count_;
  int64_t thread_count_;
  int64_t shared_byte_size_;
  Scheduler scheduler_;
  std::vector<Fiber> fibers_;
  std::vector<Warp> warps_;
  std::vector<Barrier> blocks_;
  Barrier all_;
  std::vector<unsigned char> shared_;
  std::unique_ptr<char[]> stacks_;
};

}  // namespace

void run_grid(const nvrtc::Entry& entry, EmulatedThread*& current, const std::function<void()>& body) {
  const std::function<void()> run_and_leave = [&] {
    body();
    static_cast<Fiber*>(current)->leave();
  };
  fiber_body = &run_and_leave;
  const Sizes counts = {entry.grid[0] / entry.cluster[0], entry.grid[1] / entry.cluster[1],
                        entry.grid[2] / entry.cluster[2]};
  Cluster cluster(entry);
  for (int64_t idx = 0; idx < count_of(counts); ++idx) cluster.run(coordinates(idx, counts), current);
  fiber_body = nullptr;
}

}  // namespace opgraph::testing
