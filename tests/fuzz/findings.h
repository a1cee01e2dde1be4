// What a fuzzer counts as a fault, besides a crash or a sanitizer's report.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "graph/status.h"

namespace opgraph::fuzz {

inline void insist(bool condition, const std::string& finding) {
  if (condition) return;
  std::fprintf(stderr, "finding: %s\n", finding.c_str());
  std::abort();
}

/// Any input may be refused, but only with a sentence of ours: a broken invariant or a library's exception is a fault.
inline bool is_accepted(const Status& status) {
  for (const char* start : {"internal error", "std::", "vector::", "basic_string", "bad optional", "the host is out"}) {
    insist(!status.err_msg.starts_with(start), status.err_msg);
  }
  return status.is_good();
}

}  // namespace opgraph::fuzz
