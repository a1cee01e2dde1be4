// New shapes find the code of earlier ones. NVRTC compiles with no device, so none is needed.
#include "catch_shim.h"
#include "shapes/series.h"

namespace opgraph::testing {
namespace {

int64_t code_count() { return cache_info().compilations + cache_info().disk_hits; }

/// Builds a graph for an H100, and returns how many kernels had to be compiled or fetched from the disk.
int64_t new_code_for(const Case& test_case, const std::string& engines, bool is_dynamic = true) {
  Problem problem(test_case.type);
  test_case.declare(problem);
  problem.finish();
  problem.set_dynamic_shape_enabled(is_dynamic).set_sm_version(90).set_engines(engines);
  const int64_t before = code_count();
  require_good(problem.build({HeurMode::A}));
  return code_count() - before;
}

}  // namespace

TEST_CASE("A growing cache compiles a few kernels, however long it gets", "[shapes]") {
  if (!has_engine("nvrtc")) SKIP("this build has no GPU engines");
  int64_t count = 0;
  for (int64_t length = 500; length < 700; ++length) count += new_code_for(series_named("decoder").at({2, length}), "");
  CHECK(count <= 6);
}

TEST_CASE("Each generator's code serves for another batch and length", "[shapes]") {
  if (!has_engine("nvrtc")) SKIP("this build has no GPU engines");
  const std::string name = GENERATE("gated unit", "float products over the length", "indexing", "depthwise");
  INFO(name);
  new_code_for(series_named(name).at({6, 200}), "nvrtc");
  CHECK(new_code_for(series_named(name).at({5, 200}), "nvrtc") == 0);
  CHECK(new_code_for(series_named(name).at({5, 232}), "nvrtc") == 0);
}

TEST_CASE("A static graph has code of its own for each shape", "[shapes]") {
  if (!has_engine("nvrtc")) SKIP("this build has no GPU engines");
  for (const int64_t length : {200, 232})
    CHECK(new_code_for(series_named("indexing").at({6, length}), "nvrtc", false) > 0);
}

}  // namespace opgraph::testing
