// What must hold for every case of the shared list.

#include "cases/cases.h"
#include "catch_shim.h"

using namespace opgraph;
using namespace opgraph::testing;

TEST_CASE("Every listed plan of every engine matches the reference", "[sharded][cases]") {
  for_each_case([](const Case& test_case) { check_on_every_engine(test_case, Plans::ALL); });
  SECTION("tally") { print_tally(); }
}

TEST_CASE("The best plan of every engine matches the reference", "[.best]") {
  for_each_case([](const Case& test_case) { check_on_every_engine(test_case, Plans::BEST); });
  SECTION("tally") { print_tally(); }
}

TEST_CASE("Every case survives its JSON and its plan file", "[sharded][serialization]") {
  for_each_case([](const Case& test_case) {
    Trial trial(test_case);
    const Handle handle = test_devices().back();
    trial.plan(handle, "", Plans::BEST);
    Graph parsed;
    require_good(parsed.parse(trial.graph().print()));
    require_good(parsed.build(handle));
    CHECK(parsed.key() == trial.graph().key());

    std::vector<uint8_t> file;
    require_good(parsed.serialize(file));
    Graph loaded;
    require_good(loaded.deserialize(handle, file));
    CHECK(trial.faults(trial.run(loaded, handle)) == std::string());
  });
}

TEST_CASE("An output may be an input's buffer", "[sharded][aliasing]") {
  for_each_case([](const Case& test_case) {
    Trial trial(test_case);
    const Handle handle = test_devices().back();
    trial.plan(handle, "", Plans::BEST);
    for (const auto& [input_idx, output_idx] : trial.matching_arguments()) {
      INFO("argument " << output_idx << " over argument " << input_idx << " in " << trial.select(0));
      CHECK(trial.faults(trial.run_in_place(handle, input_idx, output_idx)) == std::string());
    }
  });
}

TEST_CASE("Every case has a plan for each generation of GPU", "[sharded][planning]") {
  if (!has_engine("nvrtc")) SKIP("this build has no GPU engines");
  for_each_case([](const Case& test_case) {
    Problem problem(test_case.type);
    test_case.declare(problem);
    problem.finish();
    for (const int sm_version : {80, 90, 100}) {
      require_good(problem.set_sm_version(sm_version).build_operation_graph());
      require_good(problem.create_execution_plans({HeurMode::A, HeurMode::FALLBACK}));
      CHECK(problem.get_execution_plan_count() > 0);
    }
  });
}

// To be run under compute-sanitizer.
TEST_CASE("Our own kernels stay inside buffers that have no guards", "[.sanitizer]") {
  for_each_case([](const Case& test_case) {
    Trial trial(test_case);
    const Handle handle = test_devices().back();
    REQUIRE(trial.plan(handle, handle.is_cuda() ? "nvrtc" : "", Plans::BEST) == 1);
    INFO(trial.select(0));
    Memory memory(handle, trial.images(), trial.graph().get_workspace_size(), /*has_guards=*/false);
    require_good(trial.graph().execute(handle, memory.pack(), memory.workspace()));
    require_good(handle.synchronize());
  });
}
