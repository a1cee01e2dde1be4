#include "cases/cases.h"

#include "catch_shim.h"
#include "core/log.h"

namespace opgraph::testing {
namespace {

std::vector<Case> selected_cases() {
  Cases cases;
  add_pointwise_cases(cases);
  add_reduction_cases(cases);
  add_view_cases(cases);
  add_matmul_cases(cases);
  add_convolution_cases(cases);
  add_norm_cases(cases);
  add_attention_cases(cases);

  std::vector<Case> selected;
  int64_t idx = 0;
  for (const Case& test_case : cases.all()) {
    const bool is_named = test_case.name.find(environment("OPGRAPH_TEST_FILTER")) != std::string::npos;
    if (is_named && is_in_shard(idx++)) selected.push_back(test_case);
  }
  return selected;
}

}  // namespace

void Cases::add(const std::string& name, const std::vector<DataType>& types,
                const std::function<void(Problem&)>& declare) {
  for (const DataType type : types) cases_.push_back({concat(name, " ", type), type, declare});
}

void for_each_case(const std::function<void(const Case&)>& check) {
  static const std::vector<Case> cases = selected_cases();
  for (const Case& test_case : cases) {
    SECTION(test_case.name) { check(test_case); }
  }
}

}  // namespace opgraph::testing
