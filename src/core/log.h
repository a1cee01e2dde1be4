// Logging, by OPGRAPH_LOG=1 (plans, compilations, late refusals) or 2 (generated source too), to standard error.
#pragma once

#include <string_view>

#include "core/text.h"

namespace opgraph {

enum class LogLevel { INFO = 1, SOURCE = 2 };

/// An environment variable's value; empty if it is not set.
std::string_view environment(const char* name);

bool is_logging(LogLevel level);
void write_log_line(std::string_view line);

template <class... Parts>
void log_line(LogLevel level, const Parts&... parts) {
  if (is_logging(level)) write_log_line(concat(parts...));
}

}  // namespace opgraph
