#include "utils/sample.h"

#include <numeric>
#include <sstream>

namespace samples {
namespace {

/// `order` lists the axes from the slowest to the fastest.
Tensor packed(const std::string& name, const Dims& dims, DataType type, const Dims& order) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= dims[*axis];
  }
  return Tensor().set_name(name).set_dim(dims).set_stride(strides).set_data_type(type);
}

Dims axes_of(const Dims& dims) {
  Dims axes(dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

std::string complaint(const Status& status) {
  std::ostringstream text;
  if (status.is_bad()) text << status;
  return text.str();
}

Graph make_graph(DataType io_type) {
  Graph graph;
  graph.set_io_data_type(io_type).set_intermediate_data_type(DataType::FLOAT).set_compute_data_type(DataType::FLOAT);
  return graph;
}

Tensor row_major(const std::string& name, const Dims& dims, DataType type) {
  return packed(name, dims, type, axes_of(dims));
}

Tensor column_major(const std::string& name, const Dims& dims, DataType type) {
  Dims order = axes_of(dims);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return packed(name, dims, type, order);
}

Tensor channels_last(const std::string& name, const Dims& dims, DataType type) {
  return packed(name, dims, type, {0, 2, 3, 1});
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
