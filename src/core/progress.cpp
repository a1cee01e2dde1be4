#include "core/progress.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>

#include "core/log.h"

namespace opgraph {
namespace {

constexpr size_t kBarWidth = 24;
constexpr double kRedrawInterval = 0.1;  // seconds

std::atomic<bool> is_line_taken = false;

/// A log's lines would run into the bar, and a job in the background would draw over the shell.
bool may_draw_progress() {
  if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb" || is_logging(LogLevel::INFO)) return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground < 0 || foreground == getpgrp();
}

double progress_delay() {
  const std::string_view text = environment("OPGRAPH_PROGRESS_DELAY");
  double seconds = 1;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return seconds;
}

void replace_line(std::string_view text) { std::fputs(concat('\r', text, "\x1b[K").c_str(), stderr); }

}  // namespace

Progress::Progress(std::string_view title, size_t step_count)
    : title_(title),
      step_count_(step_count),
      has_line_(step_count > 1 && may_draw_progress() && !is_line_taken.exchange(true)),
      next_draw_time_(has_line_ ? progress_delay() : 0) {}

Progress::~Progress() {
  if (is_drawn_) replace_line("");
  if (has_line_) is_line_taken = false;
}

void Progress::advance() {
  if (!has_line_) return;
  const std::scoped_lock lock(mutex_);
  done_count_ = std::min(done_count_ + 1, step_count_);
  const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
  if (elapsed < next_draw_time_) return;
  next_draw_time_ = elapsed + kRedrawInterval;
  is_drawn_ = true;

  std::string bar(kBarWidth * done_count_ / step_count_, '#');
  bar.resize(kBarWidth, '.');
  const double time_left = elapsed * static_cast<double>(step_count_ - done_count_) / static_cast<double>(done_count_);
  replace_line(concat("opgraph: ", title_, " [", bar, "] ", done_count_, '/', step_count_, ", ", fixed(time_left, 0),
                      " s left"));
}

}  // namespace opgraph
