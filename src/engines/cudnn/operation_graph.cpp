#include "engines/cudnn/operation_graph.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace opgraph::cudnn {

cudnnDataType_t to_cudnn(DataType type) {
  switch (type) {
    case DataType::FLOAT:
      return CUDNN_DATA_FLOAT;
    case DataType::DOUBLE:
      return CUDNN_DATA_DOUBLE;
    case DataType::HALF:
      return CUDNN_DATA_HALF;
    case DataType::BFLOAT16:
      return CUDNN_DATA_BFLOAT16;
    case DataType::FP8_E4M3:
      return CUDNN_DATA_FP8_E4M3;
    case DataType::FP8_E5M2:
      return CUDNN_DATA_FP8_E5M2;
    case DataType::INT32:
      return CUDNN_DATA_INT32;
    case DataType::INT64:
      return CUDNN_DATA_INT64;
    case DataType::BOOLEAN:
      return CUDNN_DATA_BOOLEAN;
    default:
      decline("it takes no tensor of type ", type);
  }
}

Descriptor pointwise_settings(cudnnPointwiseMode_t mode, DataType compute_type) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, to_cudnn(compute_type));
}

Tensor OperationGraph::describe(const ir::Value& value) {
  const bool is_by_value = value.is_constant() || value.storage == ir::Storage::HOST;
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_uid_)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, to_cudnn(value.type))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, value.dims)
      .set(CUDNN_ATTR_TENSOR_STRIDES, value.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, is_by_value ? 16 : std::min<int64_t>(value.alignment, 16))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, value.is_virtual())
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, is_by_value);
  return {tensor.finalize("describe a tensor"), value.dims, value.strides};
}

Tensor OperationGraph::bound(const ir::Value& value, const Dims& dims, const Dims& strides) {
  Tensor tensor = describe(
      {.type = value.type, .dims = dims, .strides = strides, .storage = value.storage, .alignment = value.alignment});
  if (value.is_constant()) {
    bindings_.push_back({last_uid_, Binding::Source::CONSTANT, value.constant.converted_to(value.type).bits});
  } else {
    bindings_.push_back({last_uid_, Binding::Source::ARGUMENT, static_cast<uint64_t>(value.uid.value_or(0))});
  }
  return tensor;
}

Tensor OperationGraph::scalar(const ir::Value& value, size_t rank, DataType constant_type) {
  if (value.is_constant()) return constant(value.constant.converted_to(value.type).converted_to(constant_type), rank);
  return bound(value, Dims(rank, 1), Dims(rank, 1));
}

Tensor OperationGraph::constant(Scalar value, size_t rank) {
  return bound({.type = value.type, .storage = ir::Storage::CONSTANT, .constant = value}, Dims(rank, 1), Dims(rank, 1));
}

Tensor OperationGraph::scratch(DataType type, const Dims& dims) {
  Tensor tensor =
      describe({.type = type, .dims = dims, .strides = row_major_strides(dims), .storage = ir::Storage::DEVICE});
  bindings_.push_back({last_uid_, Binding::Source::SCRATCH, static_cast<uint64_t>(scratch_byte_size_)});
  scratch_byte_size_ += round_up(byte_size(type, volume(dims)), 256);
  return tensor;
}

Tensor OperationGraph::intermediate(DataType type, const Dims& dims, const Dims& strides) {
  return describe({.type = type, .dims = dims, .strides = strides.empty() ? row_major_strides(dims) : strides});
}

void OperationGraph::add(Descriptor& operation) { operations_.push_back(operation.finalize("describe an operation")); }

Tensor OperationGraph::pointwise(const Descriptor& settings, const std::vector<Tensor>& operands,
                                 const Tensor& result) {
  constexpr std::array kPorts = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                 CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (size_t i = 0; i < operands.size(); ++i) operation.set(kPorts.at(i), operands[i].descriptor);
  add(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor));
  return result;
}

Tensor OperationGraph::pointwise(cudnnPointwiseMode_t mode, DataType compute_type, const std::vector<Tensor>& operands,
                                 const Tensor& result) {
  return pointwise(pointwise_settings(mode, compute_type).finalize("describe a pointwise mode"), operands, result);
}

Tensor OperationGraph::reduce(cudnnReduceTensorOp_t mode, const Tensor& x, const Tensor& result) {
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, mode).set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings.finalize("describe a reduction"))
          .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor));
  return result;
}

Tensor OperationGraph::reshape(const Tensor& x, const Tensor& result) {
  add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor));
  return result;
}

}  // namespace opgraph::cudnn
