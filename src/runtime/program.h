#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/memory_planner.h"
#include "plan/planner.h"
#include "runtime/device.h"
#include "runtime/observer.h"
#include "runtime/platform.h"

namespace opgraph::runtime {

/// A plan with its kernels compiled and its memory laid out.
class Program {
 public:
  /// `kernels` has one for each step. `uids` are the arguments of a call, ascending.
  Program(plan::Plan plan, std::vector<std::shared_ptr<const plan::Kernel>> kernels, std::span<const int64_t> uids);

  const plan::Plan& plan() const { return plan_; }
  const plan::Kernel& kernel(size_t step) const { return *steps_[step].kernel; }
  /// With room to align a workspace that starts anywhere.
  int64_t workspace_byte_size() const { return workspace_byte_size_; }

  /// What holds a range of the workspace for some steps.
  struct Tenant {
    ir::ValueId value = ir::kNone;  ///< an intermediate of the placed graph; kNone for a step's scratch
    plan::Lease lease;
    int64_t byte_offset = 0;
  };

  const std::vector<Tenant>& tenants() const { return tenants_; }

  /// What the program does with one argument.
  struct Argument {
    ir::ValueId value = ir::kNone;  ///< in the placed graph
    int64_t byte_extent = 0;
    int64_t alignment = 1;  ///< that the kernels assume
    bool is_output = false;
    bool is_on_host = false;
    size_t first_step = SIZE_MAX;
    size_t last_step = 0;
  };

  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<size_t>& outputs() const { return outputs_; }
  /// Whether the results are right when an output is given the very buffer of an input.
  bool may_share(size_t input, size_t output) const;

  bool has_collectives() const { return !collectives_.empty(); }
  /// Fails unless the queue's group suits every collective.
  void check_collectives(const Queue& queue) const;

  /// The same program, less the steps that depend on nothing but the arguments that are not null here. Those run now,
  /// into memory that the new program owns, and the other kernels pack their constants. The device must be current.
  Program prepared(std::span<void* const> constants, const Queue& queue) const;

  void load() const;
  /// Keeps the kernels and the prepared memory for as long as a CUDA graph may use them. The device must be current.
  void lend_to(void* cuda_graph) const;
  /// The device must be current, and the addresses checked.
  void run(std::span<void* const> arguments, void* workspace, const Queue& queue,
           const Observer* observer = nullptr) const {
    launch_steps(false, arguments, workspace, queue, observer);
  }

 private:
  // What an address counts from, if not from an argument.
  static constexpr size_t kWorkspace = SIZE_MAX;
  static constexpr size_t kPrepared = SIZE_MAX - 1;

  struct Address {
    size_t argument = kWorkspace;
    int64_t byte_offset = 0;
    ir::ValueId value = ir::kNone;
  };

  struct Step {
    std::shared_ptr<const plan::Kernel> kernel;
    std::vector<Address> addresses;
    size_t input_count = 0;
    int64_t scratch_byte_offset = 0;
    bool is_collective = false;
    bool is_prepared = false;
  };

  /// One serves all CUDA graphs, so that one that is updated from this program again and again does not grow.
  struct Loan {
    std::once_flag once;
    Retainer retain;
  };

  void lay_out_workspace();
  void prepare_kernels(std::span<void* const> constants, void* workspace, void* stream);
  void launch_steps(bool are_prepared, std::span<void* const> arguments, void* workspace, const Queue& queue,
                    const Observer* observer = nullptr) const;

  plan::Plan plan_;
  std::vector<Step> steps_;
  std::vector<Argument> arguments_;
  std::vector<size_t> outputs_;
  std::vector<ir::NodeId> collectives_;
  std::vector<Tenant> tenants_;
  int64_t workspace_byte_size_ = 0;
  std::shared_ptr<void> prepared_memory_;
  std::shared_ptr<Loan> loan_ = std::make_shared<Loan>();
};

/// Artifacts from a plan file, by the id of their bid.
using Artifacts = std::unordered_map<uint64_t, std::string>;

/// Compiles a plan's kernels, several at a time. When an engine refuses late, the planner is told and plans again,
/// within the plan's numerical notes. `planner_mutex` is held whenever the planner is in use.
Program build_program(plan::Plan plan, plan::Planner& planner, std::mutex& planner_mutex, std::span<const int64_t> uids,
                      const Artifacts& artifacts = {});

/// The notes that a caller may have filtered by and that the plan does not have.
std::vector<NumericalNote> absent_notes(const plan::Plan& plan);

}  // namespace opgraph::runtime
