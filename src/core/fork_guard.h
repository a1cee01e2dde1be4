#pragma once

namespace opgraph {

/// While any thread has one, `fork` waits. It is for work under locks, such as a library's, that a child would inherit
/// in a held state. Guards do not nest, and their holders must not wait for other threads of opgraph's or the user's.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace opgraph
