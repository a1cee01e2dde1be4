// OPGRAPH_CHECK is read once, so this test starts a second process that has it set.
#include <graph/compat/legacy/backend.h>

#include <cstdio>
#include <filesystem>

#include "api/fixtures.h"
#include "core/log.h"

namespace opgraph::api_tests {
namespace {

constexpr const char* kBuildersTestName = "OPGRAPH_CHECK covers the plans of the old builders";

template <class Kind>
std::shared_ptr<Kind> finalized_copy(const Kind& draft) {
  auto descriptor = std::make_shared<Kind>(draft);
  descriptor->finalize();
  REQUIRE_GOOD(descriptor->status);
  return descriptor;
}

legacy::DescriptorPtr pair_of_floats(int64_t id) {
  legacy::TensorDescriptor draft;
  draft.tensor.set_uid(id).set_data_type(DataType::FLOAT).set_alignment(sizeof(float));
  draft.dims = {2};
  draft.strides = {1};
  return finalized_copy(draft);
}

void negate_by_descriptors() {
  legacy::SettingsDescriptor settings;
  settings.kind = DescriptorType::POINTWISE_DESCRIPTOR;
  settings.set("mode", static_cast<int64_t>(PointwiseMode::NEG));
  legacy::OperationDescriptor operation;
  operation.kind = DescriptorType::OPERATION_POINTWISE_DESCRIPTOR;
  operation.settings = finalized_copy(settings);
  operation.connect("x", pair_of_floats(1));
  operation.connect("y", pair_of_floats(2));
  legacy::GraphDescriptor graph;
  graph.handle = Handle::cpu();
  graph.operations = {finalized_copy(operation)};
  legacy::HeuristicsDescriptor heuristics;
  heuristics.graph = finalized_copy(graph);
  legacy::PlanDescriptor draft;
  draft.config = finalized_copy(heuristics)->configs.at(0);
  const auto plan = finalized_copy(draft);

  Floats x = {1, 2};
  Floats y(2);
  std::vector<char> workspace(plan->workspace_byte_size);
  legacy::PackDescriptor pack;
  pack.ids = {1, 2};
  pack.pointers = {x.data(), y.data()};
  pack.workspace = workspace.data();
  REQUIRE_GOOD(legacy::execute(Handle::cpu(), plan.get(), finalized_copy(pack).get()));
  CHECK(y == Floats{-1, -2});
}

}  // namespace

TEST_CASE(kBuildersTestName, "[inspect]") {
  if (environment("OPGRAPH_CHECK") == "1") return negate_by_descriptors();
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string command =
      concat("OPGRAPH_CHECK=1 OPGRAPH_LOG=1 ", quote(program), ' ', quote(kBuildersTestName), " 2>&1");
  FILE* const process = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  REQUIRE(process != nullptr);
  std::string log;
  for (int letter = std::fgetc(process); letter != EOF; letter = std::fgetc(process)) log += static_cast<char>(letter);
  CHECK(pclose(process) == 0);
  CHECK_THAT(log, Catch::Matchers::ContainsSubstring("checked kernel 0"));
}

}  // namespace opgraph::api_tests
