// A graph on its way from a description to running kernels.
// Every failure is an Error with the code that the interface specifies.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/cache_info.h"
#include "ir/description.h"
#include "runtime/device.h"

namespace opgraph::plan {
struct Plan;
}  // namespace opgraph::plan

namespace opgraph::runtime {

class Program;
struct Observer;

/// Dims and strides that replace those of an argument for one call.
struct ShapeOverride {
  int64_t uid = 0;
  Dims dims;
  Dims strides;
};

/// The buffers of one call.
struct Call {
  Queue queue;
  std::span<void* const> arguments;  ///< in the order of `Compilation::argument_uids`
  void* workspace = nullptr;
  std::span<const ShapeOverride> overrides = {};
  const Observer* observer = nullptr;  ///< if there is one, it launches the kernels
};

struct PlanSummary {
  std::string name;  ///< "eng<engine>_k<knob>=<value>", then the names of the engines that run it
  double time = 0;   ///< estimated, or measured in mode B, in microseconds
  std::vector<NumericalNote> numerical_notes;
  std::vector<BehaviorNote> behavior_notes;
  int64_t shared_memory_byte_size = 0;
  /// What `add_plan` turns back into this plan.
  int64_t engine = 0;
  int64_t kernel_config = 0;
};

/// A built plan. Any number of threads may run it at once, each with its own workspace.
class Executable {
 public:
  struct State;
  explicit Executable(std::unique_ptr<State> state);
  ~Executable();

  /// For the declared shapes and alignments.
  const Program& program() const;

  int64_t workspace_byte_size() const;
  int64_t workspace_byte_size(std::span<const ShapeOverride> overrides) const;

  /// Checks the call (device, null and misaligned addresses, shared buffers), and only then runs it.
  void execute(const Call& call) const;
  /// The time of one run, in microseconds. It writes the outputs.
  double measure(const Call& call) const;
  /// `cuda_graph` is a cudaGraph_t: an empty one, or one that was filled from this plan (or a clone of that).
  void populate_cuda_graph(const Call& call, void* cuda_graph) const;
  void update_cuda_graph(const Call& call, void* cuda_graph) const;
  /// Declares the arguments that are not null here constant. What depends on them alone, such as a padded or
  /// channels-last copy, is computed now into memory that the plan owns. It waits for the device, replaces any earlier
  /// declaration, and must not overlap a run. Later calls still supply every argument.
  void prepare(const Queue& queue, std::span<void* const> constants) const;
  /// Loads the kernels on the queue's device. It touches no data.
  void warm_up(const Queue& queue) const;

  /// The plan file: versioned JSON with the description, the choices and the compiled kernels.
  std::string serialize() const;

 private:
  std::unique_ptr<State> state_;
};

/// A description, lowered for one device, and its ranked plans.
class Compilation {
 public:
  /// `description` is inferred, and its arguments have uids. `device` need not be present.
  Compilation(ir::Description description, Device device);
  /// From a plan file, with its one plan built. On another device or library version it is planned again.
  Compilation(std::string_view plan_file, Device device);
  ~Compilation();

  const ir::Description& description() const;
  const Device& device() const;
  /// Ascending: what a call must supply.
  const std::vector<int64_t>& argument_uids() const;

  /// Appends the plans of a mode that are not listed yet, best first. Fails with HEURISTIC_QUERY_FAILED, giving each
  /// engine's reason, if the allowed engines cannot run the graph.
  void add_plans(HeurMode mode);

  // To the frontend's engine-and-knob interface, an "engine" is a way of planning, and its one knob, KERNEL_CFG,
  // picks among the plans of that way.
  static int64_t engine_count();
  /// KERNEL_CFG runs from 0 to one less than this. Values past the last distinct plan repeat it.
  static int64_t kernel_config_count();
  void add_plan(int64_t engine, int64_t kernel_config);

  int64_t plan_count() const;
  plan::Plan plan(int64_t index) const;
  PlanSummary summary(int64_t index) const;
  /// Each kernel: its nodes, engine and estimated time, and why the other engines declined; then the workspace.
  std::string explain(int64_t index) const;
  /// Keeps these plans alone, in this order.
  void reorder(std::span<const int64_t> indices);

  /// Compiles a plan, going round any engine that refuses late. Repeatable, and safe from several threads.
  const Executable& build(int64_t index);
  /// Null unless the plan has been built.
  const Executable* built(int64_t index) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

CacheInfo cache_info();
/// Bounds the kernels that are kept in memory for later graphs.
void set_cache_limit(int64_t entries);

}  // namespace opgraph::runtime
