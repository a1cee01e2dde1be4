#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "ir/description.h"
#include "plan/precedent.h"
#include "runtime/compilation.h"
#include "runtime/lru_cache.h"
#include "runtime/program.h"

namespace opgraph::runtime {

/// A description, lowered for a device, with its planner.
struct Subject {
  /// Applies the settings, and OPGRAPH_ENGINES and OPGRAPH_ALLOW_TF32 where they are silent.
  Subject(ir::Description declared, Device chosen);

  ir::Description description;
  Device device;
  std::vector<int64_t> argument_uids;
  mutable std::mutex mutex;  ///< guards the planner
  std::unique_ptr<plan::Planner> planner;
};

struct Executable::State {
  static constexpr int64_t kMostVariants = 256;

  State(std::shared_ptr<const Subject> owner, Program built) : subject(std::move(owner)), program(std::move(built)) {}

  std::shared_ptr<const Subject> subject;
  Program program;
  /// Takes the program's place once constants have been given.
  std::optional<Program> prepared;
  /// Programs for other shapes and alignments, built on first need.
  mutable LruCache<Program> variants{kMostVariants};
  /// Of the program, for the variants to follow. It is made on first need, under the subject's mutex.
  mutable std::optional<plan::Precedent> precedent;
};

}  // namespace opgraph::runtime
