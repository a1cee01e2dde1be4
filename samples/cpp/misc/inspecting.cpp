// Seeing inside a built graph: where its time goes, whether each kernel is right, and what lies between them.
#include <filesystem>
#include <random>
#include <vector>

#include "utils/sample.h"

namespace samples {

TEST_CASE("Profile, check, trace and draw", "[graph][inspect]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {1, 64, 32}));
  const auto up = graph.matmul(x, graph.tensor(row_major("w_up", {1, 32, 128})), MatmulAttributes().set_name("up"));
  const auto y = graph.matmul(up, graph.tensor(row_major("w_down", {1, 128, 32})), MatmulAttributes().set_name("down"));
  y->set_output(true);
  const Handle handle;
  REQUIRE_OK(graph.build(handle));
  const Data data(graph, handle);

  Profile profile;
  REQUIRE_OK(graph.profile(handle, data.pack(), profile));
  INFO(profile.print());
  REQUIRE(profile.kernels.size() == 2);
  CHECK(profile.kernels[0].operation_count == 2 * 64 * 32 * 128);

  CheckReport report;
  REQUIRE_OK(graph.check_kernels(handle, data.pack(), report));
  INFO(report.print());
  CHECK(report.first_difference() == nullptr);

  const auto folder = std::filesystem::temp_directory_path() / ("trace-" + std::to_string(std::random_device()()));
  std::vector<TracedTensor> files;
  REQUIRE_OK(graph.trace(handle, data.pack(), folder.string(), files));
  REQUIRE(files.size() == 2);
  CHECK(files[0].name == "up::C");
  CHECK(std::filesystem::file_size(files[0].path) == 128 + sizeof(float) * 64 * 128);  // a header, then the elements
  std::filesystem::remove_all(folder);

  std::string dot;
  REQUIRE_OK(graph.to_dot(dot));
  CHECK(dot.find("kernel 1: " + profile.kernels[1].engine) != std::string::npos);
}

}  // namespace samples
