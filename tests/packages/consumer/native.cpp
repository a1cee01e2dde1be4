// Runs a layer on the GPU or else the CPU, and prints the libraries, the plan and the result.
#include <graph/opgraph.h>

#include <cstdlib>
#include <iostream>
#include <vector>

using namespace opgraph;

namespace {

constexpr int64_t kSize = 256;

void check(const Status& status) {
  if (status.is_good()) return;
  std::cerr << status.err_msg << '\n';
  std::exit(1);
}

}  // namespace

int main() {
  for (const auto& [name, version] : versions()) std::cout << "has " << name << ": " << version << '\n';

  Graph graph;
  graph.set_io_data_type(DataType::FLOAT).set_intermediate_data_type(DataType::FLOAT);
  graph.set_compute_data_type(DataType::FLOAT);
  const auto x = graph.tensor(Tensor().set_dim({kSize, kSize}).set_stride({kSize, 1}));
  const auto y = graph.pointwise(graph.matmul(x, x), PointwiseAttributes().set_mode(PointwiseMode::SQRT));
  y->set_output(true);

  const Handle handle;
  std::vector<float> numbers(kSize * kSize, 3);
  Buffer input;
  check(input.allocate(handle, kSize * kSize * sizeof(float)));
  check(input.copy_from_host(numbers.data()));
  std::unordered_map<TensorPtr, Buffer> outputs;
  check(graph.run(handle, {{x, input.data()}}, outputs));
  check(outputs[y].copy_to_host(numbers.data()));

  std::string explanation;
  check(graph.explain(explanation));
  std::cout << explanation << "y = " << numbers.back() << '\n';
}
