#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string_view>

namespace opgraph {

/// A bar on standard error for a job that turns out to be long. It appears only on a terminal, after a second (or
/// OPGRAPH_PROGRESS_DELAY seconds), and is erased at the end. Of several jobs at once, the first has the line.
class Progress {
 public:
  /// `title` must outlive it.
  Progress(std::string_view title, size_t step_count);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts one step as done. Safe from several threads.
  void advance();

 private:
  using Clock = std::chrono::steady_clock;

  std::string_view title_;
  size_t step_count_;
  bool has_line_;
  Clock::time_point start_ = Clock::now();

  std::mutex mutex_;
  size_t done_count_ = 0;
  double next_draw_time_ = 0;  ///< in seconds from the start
  bool is_drawn_ = false;
};

}  // namespace opgraph
