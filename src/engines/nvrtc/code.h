#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/driver.h"
#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

/// A compiled source. It serves every program with that source and that shared memory, whatever their parameters and
/// grids.
class Code {
 public:
  /// Compiles, unless `artifact` already holds the outcome of that very compilation.
  Code(const std::string& source, const Device& device, std::string_view artifact);
  ~Code();

  std::string artifact() const { return key_ + cubin_; }
  /// One for each entry. The first call loads them on the current device.
  const std::vector<CUkernel>& functions(const std::vector<Entry>& entries) const;

 private:
  class Library;

  std::string key_;
  std::string cubin_;

  mutable std::mutex mutex_;
  mutable std::atomic<bool> is_loaded_ = false;
  mutable std::unique_ptr<Library> library_;
  mutable std::vector<CUkernel> functions_;
};

}  // namespace opgraph::nvrtc
