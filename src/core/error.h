// Inside the library a failure is an exception; src/api turns it into a Status at the boundary.
#pragma once

#include <stdexcept>
#include <string>

#include "core/text.h"
#include "graph/types.h"

namespace opgraph {

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorCode code, const Parts&... message) {
  throw Error(code, concat(message...));
}

/// The message's parts are evaluated even when the condition holds: on a hot path, test first and call `fail`.
template <class... Parts>
void require(bool condition, ErrorCode code, const Parts&... message) {
  if (!condition) fail(code, message...);
}

/// An engine's refusal: a sentence that `explain` shows to the user.
template <class... Parts>
[[noreturn]] void decline(const Parts&... reason) {
  fail(ErrorCode::GRAPH_NOT_SUPPORTED, reason...);
}

template <class... Parts>
void decline_unless(bool condition, const Parts&... reason) {
  if (!condition) decline(reason...);
}

/// Checks an invariant of our own. It throws, so that a bug in opgraph does not end the caller's process.
template <class... Parts>
void expect(bool invariant, const Parts&... what) {
  if (!invariant) throw std::logic_error(concat("internal error in opgraph: ", what...));
}

}  // namespace opgraph
