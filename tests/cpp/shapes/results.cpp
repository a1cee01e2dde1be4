// Changing shapes give the reference's results: in a graph for each, and overridden.
#include <memory>

#include "catch_shim.h"
#include "core/log.h"
#include "shapes/series.h"

namespace opgraph::testing {
namespace {

/// The first is the one declared. Then come its transpose, near ones, odd ones, ones of 1, and far larger ones.
const std::vector<Extents> kExtents = {{4, 8}, {8, 4}, {3, 8},  {5, 9},  {1, 24},
                                       {6, 1}, {1, 1}, {2, 64}, {3, 77}, {2, 136}};

/// Executes `graph`, which was declared for other shapes, on the trial's arguments.
Snapshot run_overridden(const Graph& graph, const Trial& trial, const Handle& handle, bool has_guards = true) {
  Uids uids;
  Shapes dims;
  Shapes strides;
  for (const Image& image : trial.images()) {
    uids.push_back(image.argument().uid);
    dims.push_back(image.argument().tensor->get_dim());
    strides.push_back(image.argument().tensor->get_stride());
  }
  Memory memory(handle, trial.images(), graph.get_workspace_size(), has_guards);
  require_good(graph.execute(handle, memory.pack(), memory.workspace(), uids, dims, strides));
  require_good(handle.synchronize());
  return has_guards ? memory.download() : Snapshot();
}

void for_each_series(const std::function<void(const Series&)>& check) {
  int64_t idx = 0;
  for (const Series& series : all_series()) {
    if (!is_in_shard(idx++) || series.name.find(environment("OPGRAPH_TEST_FILTER")) == std::string::npos) continue;
    SECTION(series.name) { check(series); }
  }
}

void check_series(const std::vector<std::unique_ptr<Trial>>& trials, const Handle& handle, const std::string& engines) {
  Trial& declared = *trials.front();
  if (declared.plan(handle, engines, Plans::BEST) == 0) return;
  declared.select(0);
  for (size_t idx = 1; idx < trials.size(); ++idx) {
    Trial& trial = *trials[idx];
    INFO(kExtents[idx].batch << " x " << kExtents[idx].length << " on " << (engines.empty() ? "all engines" : engines));
    if (trial.plan(handle, engines, Plans::BEST) == 0) continue;  // a lone engine may decline a shape
    INFO(trial.select(0));
    CHECK(trial.faults(trial.run(trial.graph(), handle)) == std::string());
    CHECK(trial.faults(run_overridden(declared.graph(), trial, handle)) == std::string());
  }
}

}  // namespace

TEST_CASE("Every engine is right as shapes change", "[sharded][shapes]") {
  for_each_series([](const Series& series) {
    std::vector<std::unique_ptr<Trial>> trials;
    for (const Extents extents : kExtents) trials.push_back(std::make_unique<Trial>(series.at(extents)));
    for (const Handle& handle : test_devices()) {
      check_series(trials, handle, "");
      if (!handle.is_cuda()) {
        check_series(trials, handle, "simd");
        continue;
      }
      for (const std::string engines : {"nvrtc", "-cudnn"}) check_series(trials, handle, engines);
    }
  });
}

TEST_CASE("cuDNN alone is right as shapes change", "[shapes][gpu]") {
  const Handle handle = test_devices().back();
  if (!handle.is_cuda() || !has_engine("cudnn")) SKIP("there is no GPU");
  for (const std::string name : {"convolution", "attention and its gradients"}) {
    Trial declared(series_named(name).at({4, 8}));
    Trial larger(series_named(name).at({3, 72}));
    REQUIRE(declared.plan(handle, "cudnn", Plans::BEST) == 1);
    INFO(declared.select(0));
    CHECK(larger.faults(run_overridden(declared.graph(), larger, handle)) == std::string());
  }
}

// On the CPU the flag changes no kernel.
TEST_CASE("Every shared case is right with its sizes as arguments", "[sharded][shapes][gpu]") {
  const Handle handle = test_devices().back();
  if (!handle.is_cuda()) SKIP("there is no GPU");
  for_each_case([&](const Case& test_case) {
    Trial trial(test_case);
    trial.graph().set_dynamic_shape_enabled(true);
    REQUIRE(trial.plan(handle, "nvrtc", Plans::BEST) == 1);
    INFO(trial.select(0));
    CHECK(trial.faults(trial.run(trial.graph(), handle)) == std::string());
  });
}

// To be run under compute-sanitizer.
TEST_CASE("Our own kernels stay inside their buffers as shapes change", "[.sanitizer]") {
  for_each_series([](const Series& series) {
    const Handle handle = test_devices().back();
    Trial declared(series.at(kExtents.front()));
    REQUIRE(declared.plan(handle, handle.is_cuda() ? "nvrtc" : "", Plans::BEST) == 1);
    declared.select(0);
    for (const Extents extents : kExtents) run_overridden(declared.graph(), Trial(series.at(extents)), handle, false);
  });
}

}  // namespace opgraph::testing
