#include "utils/sample.h"

#include <numeric>
#include <sstream>

namespace samples {
namespace {

/// `order` lists the axes from the fastest to the slowest.
Tensor packed(const std::string& name, const Dims& dims, DataType type, const Dims& order) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return Tensor().set_name(name).set_dim(dims).set_stride(strides).set_data_type(type);
}

Dims last_axis_first(const Dims& dims) {
  Dims axes(dims.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return axes;
}

}  // namespace

std::string outcome(const Status& status) {
  std::ostringstream text;
  text << status;
  return text.str();
}

Graph make_graph(DataType io_type) {
  Graph graph;
  graph.set_io_data_type(io_type).set_intermediate_data_type(DataType::FLOAT).set_compute_data_type(DataType::FLOAT);
  return graph;
}

Tensor row_major(const std::string& name, const Dims& dims, DataType type) {
  return packed(name, dims, type, last_axis_first(dims));
}

Tensor column_major(const std::string& name, const Dims& dims, DataType type) {
  Dims order = last_axis_first(dims);
  std::swap(order[0], order[1]);
  return packed(name, dims, type, order);
}

Tensor channels_last(const std::string& name, const Dims& dims, DataType type) {
  return packed(name, dims, type, {1, 3, 2, 0});
}

void set_output_like(const TensorPtr& result, const Tensor& layout) {
  result->set_output(true).set_dim(layout.get_dim()).set_stride(layout.get_stride());
  result->set_data_type(layout.get_data_type());
}

PointwiseAttributes mode(PointwiseMode pointwise_mode) { return PointwiseAttributes().set_mode(pointwise_mode); }

Data build_and_run(Graph& graph, const Inputs& inputs) {
  const Handle handle;
  REQUIRE_OK(graph.build(handle));
  Data data(graph, handle, inputs);
  REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));
  return data;
}

}  // namespace samples
