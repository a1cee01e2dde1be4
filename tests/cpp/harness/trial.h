// Comparing plans with the reference engine.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/memory.h"
#include "harness/problem.h"

namespace opgraph::testing {

struct Case {
  std::string name;
  DataType type = DataType::FLOAT;
  std::function<void(Problem&)> declare;
};

/// Which of the listed plans to try.
enum class Plans { BEST, ALL };

/// A case, declared, with the reference engine's results.
class Trial {
 public:
  explicit Trial(const Case& test_case);

  Problem& graph() { return problem_; }
  const std::vector<Image>& images() const { return images_; }

  /// Plans anew, and returns how many plans to try. With a filter that is 0 if its engines decline.
  int64_t plan(const Handle& handle, const std::string& engines, Plans plans);
  /// Builds and selects a plan, and explains it.
  std::string select(int64_t index);
  /// Executes `graph`, this one or a copy of it, on fresh memory.
  Snapshot run(const Graph& graph, const Handle& handle) const;
  /// The positions of the inputs and outputs that could share a buffer: a few pairs.
  std::vector<std::pair<size_t, size_t>> matching_arguments() const;
  /// Runs with an output in an input's buffer. The snapshot shows them apart, as if the input had been kept.
  Snapshot run_in_place(const Handle& handle, size_t input_idx, size_t output_idx) const;
  /// What is wrong with the memory after a run; empty if nothing is.
  std::string faults(const Snapshot& snapshot) const;
  /// The same for a run that has no one right result: what was written outside the outputs.
  std::string stray_writes(const Snapshot& snapshot) const;

 private:
  std::string wrong_values(size_t argument_idx, const std::vector<uint8_t>& bytes) const;

  Problem problem_;
  std::vector<Image> images_;
  std::vector<Image> expected_;
};

/// The CPU, and the GPU if there is one; or the one that OPGRAPH_TEST_DEVICE names.
std::vector<Handle> test_devices();

/// Whether this build has an engine.
bool has_engine(std::string_view name);

/// Whether item `idx` of a list falls to this process: OPGRAPH_TEST_SHARD=2/8 takes items 2, 10, 18 and so on.
bool is_in_shard(int64_t idx);

/// Checks plans on each device: with all engines, which must take the case, and then with each alone, which may not.
bool check_on_every_engine(const Case& test_case, Plans plans);

/// Checks one plan on each device, with all engines: for half of the seeds the best, and for the others any.
bool check_one_plan(const Case& test_case, uint64_t seed);

/// Prints how many cases each engine has passed and declined since the last call.
void print_tally();

}  // namespace opgraph::testing
