#include "core/log.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace opgraph {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_logging(LogLevel level) {
  static const int most = [] {
    const std::string_view text = environment("OPGRAPH_LOG");
    int value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  }();
  return static_cast<int>(level) <= most;
}

void write_log_line(std::string_view line) {
  const std::string text = concat("opgraph: ", line, '\n');
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace opgraph
