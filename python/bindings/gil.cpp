// A daemon thread that is inside the library when Python exits would crash the process: the library's static objects
// are destroyed under it, and taking the GIL back ends the thread in a way that C++ cannot unwind. So the exit waits
// for the calls that are under way, and later calls keep the GIL, which the exiting thread needs in order to go on.
#include <pthread.h>

#include <chrono>
#include <thread>

#include "bindings.h"

namespace opgraph::python {
namespace {

/// A call may never return, such as one that waits for another process.
constexpr std::chrono::seconds kLongestWaitAtExit(30);

// The GIL guards both.
int released_count = 0;
bool is_exiting = false;

void wait_for_calls() {
  is_exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtExit;
  while (released_count > 0 && std::chrono::steady_clock::now() < deadline) {
    const py::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

GilRelease::GilRelease() {
  if (is_exiting) return;
  ++released_count;
  state_ = PyEval_SaveThread();
}

GilRelease::~GilRelease() {
  if (state_ == nullptr) return;
  PyEval_RestoreThread(state_);
  --released_count;
}

void GilRelease::guard_exit() {
  py::module_::import("atexit").attr("register")(py::cpp_function(&wait_for_calls));
  pthread_atfork(nullptr, nullptr, [] { released_count = 0; });  // a child has no other thread
}

}  // namespace opgraph::python
