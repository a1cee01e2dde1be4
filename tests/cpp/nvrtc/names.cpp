#include "cases/cases.h"
#include "catch_shim.h"
#include "engines/nvrtc/engine.h"
#include "format/description_json.h"
#include "ops/lower.h"
#include "runtime/subject.h"

namespace opgraph::testing {
namespace {

constexpr std::string_view kUsersWord = "users_word";

void rename_all(ir::Graph& graph) {
  for (ir::Value& value : graph.values) value.name = kUsersWord;
  for (ir::Node& node : graph.nodes) {
    node.name = kUsersWord;
    if (!node.subgraph) continue;
    ir::Graph modifier = *node.subgraph;
    rename_all(modifier);
    node.subgraph = std::make_shared<const ir::Graph>(std::move(modifier));
  }
}

}  // namespace

TEST_CASE("No name of the user's reaches generated source", "[sharded][names]") {
  for_each_case([](const Case& test_case) {
    Problem problem(test_case.type);
    test_case.declare(problem);
    problem.finish();
    require_good(problem.set_engines("nvrtc").set_sm_version(90).build_operation_graph());
    ir::Description description = format::description_from_json(problem.print());
    description.settings.name = kUsersWord;
    rename_all(description.graph);
    ops::infer(description);

    const runtime::Subject subject(std::move(description), Device::typical_cuda(90));
    for (const plan::Plan& plan : subject.planner->rank({}, 3)) {
      for (const plan::Step& step : plan.steps) {
        const nvrtc::Program program = nvrtc::generate(plan.piece(step).graph, step.bid.offer.knobs, plan.target);
        CHECK(program.source.find(kUsersWord) == std::string::npos);
      }
    }
  });
}

}  // namespace opgraph::testing
