// The code that has been compiled for dynamic targets, for as long as some kernel uses it.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engines/nvrtc/code.h"

namespace opgraph::nvrtc {

/// Safe from several threads, and across a fork.
class Repertoire {
 public:
  /// Null unless there is code for the program.
  std::shared_ptr<const Code> find(const Program& program, const Device& device);
  void add(const Program& program, const Device& device, const std::shared_ptr<const Code>& code);

  /// A kind is the pieces that differ in nothing but their shapes. Records that the code serves one, with these knobs.
  void note(const std::string& kind, const plan::Knobs& knobs, const std::shared_ptr<const Code>& code);
  /// For each code that has served the kind, the knobs with which it first did.
  std::vector<plan::Knobs> knobs_of(const std::string& kind);

 private:
  struct Use {
    plan::Knobs knobs;
    std::weak_ptr<const Code> code;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Code>> codes_;
  std::unordered_map<std::string, std::vector<Use>> uses_;  ///< by kind
};

}  // namespace opgraph::nvrtc
