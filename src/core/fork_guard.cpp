#include "core/fork_guard.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace opgraph {
namespace {

constinit std::mutex gate;  // closed to new guards during a fork
std::atomic<int> guard_count = 0;

void close_gate() {
  gate.lock();
  while (guard_count > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void open_gate() { gate.unlock(); }

[[maybe_unused]] const int kGateHook = pthread_atfork(close_gate, open_gate, open_gate);

}  // namespace

ForkGuard::ForkGuard() {
  const std::scoped_lock lock(gate);
  ++guard_count;
}

ForkGuard::~ForkGuard() { --guard_count; }

}  // namespace opgraph
