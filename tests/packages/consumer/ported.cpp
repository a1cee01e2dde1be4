// Knows opgraph only by the names of the cuDNN frontend.
#include <cudnn_frontend.h>

#include <iostream>

namespace fe = cudnn_frontend;

int main() {
  fe::graph::Graph graph;
  graph.set_io_data_type(fe::DataType_t::HALF).set_compute_data_type(fe::DataType_t::FLOAT);
  const auto a = graph.tensor(fe::graph::Tensor_attributes().set_dim({1, 8, 4}).set_stride({32, 4, 1}));
  const auto b = graph.tensor(fe::graph::Tensor_attributes().set_dim({1, 4, 6}).set_stride({24, 6, 1}));
  const auto c = graph.matmul(a, b, fe::graph::Matmul_attributes());
  c->set_output(true);
  if (graph.validate().is_bad()) return 1;
  std::cout << "c has " << c->get_volume() << " elements\n";
}
