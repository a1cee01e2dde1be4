#include <graph/inspection.h>

#include "api/fixtures.h"
#include "service/sandbox.h"

namespace opgraph::api_tests {

TEST_CASE("A trace has every lane of a vectorised output", "[inspect]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {1, 4, 1, 2});
  const TensorPtr y = graph.pointwise(x, PointwiseAttributes().set_mode(PointwiseMode::ABS));
  y->set_output(true).set_dim({1, 1, 1, 2}).set_stride({2, 2, 2, 1}).set_vector_count_and_dimension(4, 1);
  REQUIRE_GOOD(graph.build(Handle::cpu()));

  Floats values = {0, 1, 2, 3, 4, 5, 6, 7};
  Floats results(values.size());
  const testing::Folder folder;
  std::vector<TracedTensor> files;
  REQUIRE_GOOD(graph.trace(Handle::cpu(), TensorMap{{x, values.data()}, {y, results.data()}}, folder / "trace", files));
  CHECK(results == Floats{0, 2, 4, 6, 1, 3, 5, 7});

  REQUIRE(files.size() == 1);
  const std::string file = testing::contents(files[0].path);
  CHECK(file.find("'shape': (1, 4, 1, 2, )") != std::string::npos);
  CHECK(file.ends_with(std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float))));
}

}  // namespace opgraph::api_tests
