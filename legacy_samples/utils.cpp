#include "utils.h"

namespace samples {
namespace {

opgraph::Argument argument_for(const fe::Tensor& tensor, bool is_output) {
  const auto described = std::make_shared<opgraph::Tensor>(tensor.data().tensor);
  int64_t last_off = 0;
  for (int64_t axis = 0; axis < tensor.getDimCount(); ++axis) {
    last_off += (tensor.getDim()[axis] - 1) * tensor.getStride()[axis];
  }
  return {.uid = tensor.getId(),
          .tensor = described,
          .storage_type = tensor.getDataType(),
          .is_output = is_output,
          .is_on_host = described->get_is_pass_by_value(),
          .byte_size = (last_off + 1) * opgraph::element_bit_size(tensor.getDataType()) / 8};
}

}  // namespace

cudnnHandle_t handle() {
  static cudnnHandle_t made = nullptr;
#ifdef SAMPLES_LINK_CUDNN
  if (made == nullptr && opgraph::cuda_device_count() > 0) REQUIRE(cudnnCreate(&made) == CUDNN_STATUS_SUCCESS);
#endif
  return made;
}

fe::TensorBuilder strided(int64_t id, const Dims& dims, const Dims& strides, cudnnDataType_t type) {
  return fe::TensorBuilder()
      .setDim(std::ssize(dims), dims.data())
      .setStride(std::ssize(strides), strides.data())
      .setId(id)
      .setAlignment(16)
      .setDataType(type);
}

fe::TensorBuilder nchw(int64_t id, const Dims& dims, cudnnDataType_t type) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strided(id, dims, strides, type);
}

fe::TensorBuilder nhwc(int64_t id, const Dims& dims, cudnnDataType_t type) {
  return strided(id, dims, {dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]}, type);
}

fe::Tensor by_value(int64_t id, cudnnDataType_t type) { return nchw(id, {1, 1, 1, 1}, type).setByValue().build(); }
Dims dims_of(const fe::Tensor& tensor) { return {tensor.getDim(), tensor.getDim() + tensor.getDimCount()}; }

fe::ConvDesc convolution(cudnnDataType_t compute_type, reference::Window window) {
  const int64_t padding[] = {window.padding, window.padding};
  const int64_t stride[] = {window.stride, window.stride};
  const int64_t dilation[] = {1, 1};
  return fe::ConvDescBuilder()
      .setComputeType(compute_type)
      .setMathMode(CUDNN_CROSS_CORRELATION)
      .setSpatialDimCount(2)
      .setSpatialStride(2, stride)
      .setPrePadding(2, padding)
      .setPostPadding(2, padding)
      .setDilation(2, dilation)
      .build();
}

fe::Tensor Operations::intermediate(const Dims& dims, cudnnDataType_t type) {
  return nchw(next_id_++, dims, type).setVirtual().build();
}

fe::Tensor Operations::pointwise(cudnnPointwiseMode_t mode, const std::vector<fe::Tensor>& operands, const Maybe& y) {
  const fe::Tensor result = y ? *y : intermediate(dims_of(operands[0]));
  fe::OperationBuilder operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.setpwDesc(fe::PointWiseDescBuilder().setMode(mode).setComputeType(CUDNN_DATA_FLOAT).build());
  if (mode >= CUDNN_POINTWISE_RELU_BWD && mode <= CUDNN_POINTWISE_GELU_APPROX_TANH_BWD) {
    operation.setdyDesc(operands[0]).setxDesc(operands[1]).setdxDesc(result);
  } else {
    operation.setxDesc(operands[0]).setyDesc(result);
    if (operands.size() > 1) operation.setbDesc(operands[1]);
    if (operands.size() > 2) operation.settDesc(operands[2]);
  }
  add(operation);
  return result;
}

fe::Tensor Operations::index(const fe::Tensor& x, int64_t axis) {
  const fe::Tensor result = intermediate(dims_of(x), CUDNN_DATA_INT32);
  add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .setpwDesc(fe::PointWiseDescBuilder().setMode(CUDNN_POINTWISE_GEN_INDEX).setAxis(axis).build())
          .setxDesc(x)
          .setyDesc(result));
  return result;
}

fe::Tensor Operations::reduce(cudnnReduceTensorOp_t mode, const fe::Tensor& x, const fe::Tensor& y) {
  add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .setreductionDesc(fe::ReductionDescBuilder().setReductionOp(mode).build())
          .setxDesc(x)
          .setyDesc(y));
  return y;
}

fe::Tensor Operations::convolve(const fe::Tensor& x, const fe::Tensor& w, const Maybe& y) {
  const Dims dims = {x.getDim()[0], w.getDim()[0], x.getDim()[2], x.getDim()[3]};
  const fe::Tensor result = y ? *y : intermediate(dims);
  const cudnnDataType_t compute_type = w.getDataType() == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
  add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
          .setcDesc(convolution(compute_type, {.padding = w.getDim()[2] / 2}))
          .setxDesc(x)
          .setwDesc(w)
          .setyDesc(result));
  return result;
}

fe::Tensor Operations::transpose(const fe::Tensor& x) {
  Dims dims = dims_of(x);
  Dims strides(x.getStride(), x.getStride() + 4);
  std::swap(dims[2], dims[3]);
  std::swap(strides[2], strides[3]);
  const fe::Tensor result = strided(next_id_++, dims, strides, x.getDataType()).setVirtual().build();
  add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR).setxDesc(x).setyDesc(result));
  return result;
}

fe::Tensor Operations::matmul(const fe::Tensor& a, const fe::Tensor& b, const Maybe& y, const Overrides& overrides) {
  Dims dims = dims_of(a);
  dims.back() = dims_of(b).back();
  const fe::Tensor result = y ? *y : intermediate(dims);
  fe::OperationBuilder operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  operation.setmatmulDesc(fe::MatMulDescBuilder().build()).setaMatDesc(a).setbMatDesc(b).setcMatDesc(result);
  if (overrides.m) operation.setmOverrideDesc(*overrides.m);
  if (overrides.n) operation.setnOverrideDesc(*overrides.n);
  if (overrides.k) operation.setkOverrideDesc(*overrides.k);
  add(operation);
  return result;
}

fe::OperationGraph Operations::graph() const {
  return fe::OperationGraphBuilder().setHandle(handle()).setOperationGraph(operations_).build();
}

Data allocate(const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs, int64_t workspace_byte_size) {
  std::vector<opgraph::Argument> arguments;
  Inputs given;
  for (const Input& input : inputs) {
    arguments.push_back(argument_for(input.tensor, false));
    if (input.values) given.emplace_back(arguments.back().tensor, *input.values);
  }
  for (const fe::Tensor& output : outputs) arguments.push_back(argument_for(output, true));
  return {arguments, workspace_byte_size, handle(), given};
}

fe::VariantPack variant_pack(const Data& data) {
  const std::set<std::pair<uint64_t, void*>> pointers(data.pack().begin(), data.pack().end());
  return fe::VariantPackBuilder().setWorkspacePointer(data.workspace()).setDataPointers(pointers).build();
}

fe::ExecutionPlan best_plan(const fe::OperationGraph& graph) {
  auto heuristics = fe::EngineHeuristicsBuilder().setOperationGraph(graph).setHeurMode(CUDNN_HEUR_MODE_A).build();
  return fe::ExecutionPlanBuilder()
      .setHandle(handle())
      .setEngineConfig(heuristics.getEngineConfig().at(0), graph.getTag())
      .build();
}

Data run(const fe::ExecutionPlan& plan, const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs) {
  Data data = allocate(inputs, outputs, plan.getWorkspaceSize());
  const cudnnStatus_t status = cudnnBackendExecute(handle(), plan.get_raw_desc(), variant_pack(data).get_raw_desc());
  if (status != CUDNN_STATUS_SUCCESS) FAIL(fe::to_string(status) << ": " << fe::getLastExecutionError());
  return data;
}

Data run(const Operations& operations, const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs) {
  return run(best_plan(operations.graph()), inputs, outputs);
}

}  // namespace samples
