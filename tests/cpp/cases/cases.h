// The one list of cases that every engine meets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/text.h"
#include "harness/trial.h"

namespace opgraph::testing {

using enum DataType;
using enum Layout;

class Cases {
 public:
  /// One case for each of `types`, named "<name> <type>".
  void add(const std::string& name, const std::vector<DataType>& types, const std::function<void(Problem&)>& declare);
  const std::vector<Case>& all() const { return cases_; }

 private:
  std::vector<Case> cases_;
};

void add_pointwise_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_view_cases(Cases& cases);
void add_matmul_cases(Cases& cases);
void add_convolution_cases(Cases& cases);
void add_norm_cases(Cases& cases);
void add_attention_cases(Cases& cases);

/// Runs `check` in a section of its own for each case in this process's shard, if its name contains
/// OPGRAPH_TEST_FILTER.
void for_each_case(const std::function<void(const Case&)>& check);

}  // namespace opgraph::testing
