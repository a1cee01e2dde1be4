// A compiled graph as the interface sees it: its arguments, and which plans are barred, built and selected.
#pragma once

#include <atomic>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "api/declaration.h"
#include "graph/graph.h"
#include "runtime/compilation.h"

namespace opgraph::api {

/// The filters that apply to every plan, whenever it was created.
struct Limits {
  std::vector<std::string> barred_names;
  int64_t workspace_byte_size = std::numeric_limits<int64_t>::max();
  int64_t shared_memory_byte_size = std::numeric_limits<int64_t>::max();
};

/// Notes that a plan must have, or must not.
struct NoteFilter {
  bool is_required = false;
  std::vector<BehaviorNote> behavior_notes = {};
  std::vector<NumericalNote> numerical_notes = {};
};

class Plans {
 public:
  /// `tensors` has the caller's tensor for each value of the compilation's description.
  Plans(std::unique_ptr<runtime::Compilation> compilation, const std::vector<TensorPtr>& tensors);

  const runtime::Compilation& compilation() const { return *compilation_; }
  const std::vector<Argument>& arguments() const { return arguments_; }
  /// Whether the declaration that these were made from has changed since, in more than names.
  bool is_outdated(const Declaration& declaration) const;

  void add(HeurMode mode);
  void add(int64_t engine, int64_t kernel_config);
  /// Applies to the plans so far.
  void filter(const NoteFilter& filter);

  int64_t count() const { return std::ssize(plans_); }
  runtime::PlanSummary summary(int64_t index) const;
  std::string explain(int64_t index) const;

  /// The first plan that passes the filters and compiles. It does not count as built yet.
  int64_t first_supported(const Limits& limits);
  /// Builds a plan and selects it. Safe from several threads.
  void build(int64_t index, const Limits& limits);
  /// Builds those that it can, and selects the first.
  void build_all(const Limits& limits);
  /// Keeps the built plans that run, fastest first, and selects the first.
  void rank_by_time(const runtime::Call& call);

  /// -1 if there is none.
  int64_t selected_index() const { return selected_; }
  bool is_built(int64_t index) const { return index >= 0 && index < count() && plans_[index].executable != nullptr; }
  /// Both fail with GRAPH_EXECUTION_FAILED unless the plan is built.
  const runtime::Executable& built(int64_t index) const;
  const runtime::Executable& selected() const;

 private:
  struct Plan {
    std::vector<NoteFilter> filters;
    std::atomic<const runtime::Executable*> executable = nullptr;
  };

  void check_index(int64_t index) const;
  void check_filters(int64_t index, const Limits& limits) const;
  const runtime::Executable& compile(int64_t index, const Limits& limits);

  std::unique_ptr<runtime::Compilation> compilation_;
  std::vector<TensorPtr> tensors_;
  std::vector<Argument> arguments_;
  std::deque<Plan> plans_;
  std::atomic<int64_t> selected_ = -1;
};

}  // namespace opgraph::api
