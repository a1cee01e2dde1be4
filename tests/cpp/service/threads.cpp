// Builds, calls and forks among many threads. ThreadSanitizer runs these too.
#include <atomic>
#include <chrono>
#include <thread>

#include "catch_shim.h"
#include "core/fork_guard.h"
#include "core/parallel.h"
#include "core/text.h"
#include "runtime/lru_cache.h"
#include "service/sandbox.h"

namespace opgraph::testing {
namespace {

/// Runs `work(thread_idx)` on several threads at once, and joins what they returned or threw.
std::string on_threads(int count, const std::function<std::string(int)>& work) {
  std::vector<std::string> results(count);
  std::vector<std::jthread> threads;
  for (int idx = 0; idx < count; ++idx) {
    threads.emplace_back([&, idx] {
      try {
        results[idx] = work(idx);
      } catch (const std::exception& error) {
        results[idx] = error.what();
      }
    });
  }
  threads.clear();
  return join(results, "");
}

std::string build_and_run(const Handle& handle, int64_t row_size) {
  Trial trial(layer_case(DataType::HALF, row_size));
  trial.plan(handle, "", Plans::BEST);
  trial.select(0);
  return trial.faults(trial.run(trial.graph(), handle));
}

/// ThreadSanitizer would take a thread that has ended, and that only the parent joins, for a leak of the child's.
void outlast_child(const std::stop_token& stop) {
  while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

TEST_CASE("Threads build equal and different graphs at once, while the cache is emptied", "[service][threads]") {
  const int64_t usual_limit = cache_info().limit;
  for (const Handle& handle : test_devices()) {
    CHECK(on_threads(6, [&](int idx) {
            std::string faults = build_and_run(handle, 16 + idx / 2);
            require_good(set_cache_limit(idx % 2 == 0 ? 0 : usual_limit));
            return faults + build_and_run(handle, 16);
          }) == std::string());
  }
  require_good(set_cache_limit(usual_limit));
}

TEST_CASE("Threads build the plans of one graph at once, and then run, explain and save it", "[service][threads]") {
  for (const Handle& handle : test_devices()) {
    Trial trial(layer_case(DataType::HALF));
    const int64_t plan_count = trial.plan(handle, "", Plans::ALL);
    CHECK(on_threads(6, [&](int idx) { return trial.graph().build_plan_at_index(idx % plan_count).err_msg; }) ==
          std::string());
    CHECK(on_threads(6, [&](int /*idx*/) {
            std::string explanation;
            std::vector<uint8_t> file;
            require_good(trial.graph().explain(explanation));
            require_good(trial.graph().serialize(file));
            return trial.faults(trial.run(trial.graph(), handle));
          }) == std::string());
  }
}

TEST_CASE("Threads share the plan that a misaligned buffer calls for", "[service][threads]") {
  Trial trial(
      {"", DataType::FLOAT, [](Problem& p) { p.output(p.softmax(p.input({9, 64}, {.layout = Layout::SHIFTED}))); }});
  for (const Handle& handle : test_devices()) {
    trial.plan(handle, "", Plans::BEST);
    trial.select(0);
    CHECK(on_threads(6, [&](int /*idx*/) { return trial.faults(trial.run(trial.graph(), handle)); }) == std::string());
  }
}

TEST_CASE("An exception on a worker thread reaches the caller", "[service][threads]") {
  CHECK_THROWS_AS(parallel_for(64, [](int64_t, int) { throw std::bad_alloc(); }), std::bad_alloc);
}

TEST_CASE("A child that is forked while another thread holds the caches can build", "[service][fork]") {
  REQUIRE(build_and_run(Handle::cpu(), 8) == std::string());
  std::atomic<bool> is_held = false;
  const std::jthread holder([&](const std::stop_token& stop) {
    {
      const std::scoped_lock lock(runtime::cache_mutex());
      is_held = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    outlast_child(stop);
  });
  while (!is_held) std::this_thread::yield();
  CHECK(Child([] { return build_and_run(Handle::cpu(), 9); }).result() == std::string());
}

TEST_CASE("A fork waits for a guard to end", "[service][fork]") {
  std::atomic<int> stage = 0;
  const std::jthread holder([&](const std::stop_token& stop) {
    {
      const ForkGuard guard;
      stage = 1;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      stage = 2;
    }
    outlast_child(stop);
  });
  while (stage == 0) std::this_thread::yield();
  CHECK(Child([&] { return concat(stage.load()); }).result() == "2");
}

}  // namespace opgraph::testing
