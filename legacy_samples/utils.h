// What the samples of the v0.x builders share. The first sample of plans.cpp does without the shorthands.
#pragma once

#include <cudnn_frontend.h>

#include "catch_shim.h"
#include "utils/data.h"
#include "utils/reference.h"

namespace fe = cudnn_frontend;

namespace samples {

/// A cuDNN handle if there is a GPU; otherwise null, which runs graphs on the CPU.
cudnnHandle_t handle();

// Packed tensors. The builder can be set further.
fe::TensorBuilder strided(int64_t id, const Dims& dims, const Dims& strides, cudnnDataType_t type);
fe::TensorBuilder nchw(int64_t id, const Dims& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT);
fe::TensorBuilder nhwc(int64_t id, const Dims& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT);
/// One number that is read from the host.
fe::Tensor by_value(int64_t id, cudnnDataType_t type = CUDNN_DATA_FLOAT);
Dims dims_of(const fe::Tensor& tensor);

/// A cross-correlation with the window of `reference::conv_fprop`.
fe::ConvDesc convolution(cudnnDataType_t compute_type = CUDNN_DATA_FLOAT, reference::Window window = {});

/// Gathers operations. Each shorthand returns its result, which is a new virtual FLOAT tensor unless `y` is given.
class Operations {
 public:
  using Maybe = std::optional<fe::Tensor>;

  void add(fe::OperationBuilder& operation) { operations_.push_back(operation.build()); }
  fe::Tensor intermediate(const Dims& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT);

  /// `operands` are x, b and t; in a backward mode, dy and x.
  fe::Tensor pointwise(cudnnPointwiseMode_t mode, const std::vector<fe::Tensor>& operands, const Maybe& y = {});
  fe::Tensor index(const fe::Tensor& x, int64_t axis);
  fe::Tensor reduce(cudnnReduceTensorOp_t mode, const fe::Tensor& x, const fe::Tensor& y);
  /// With a result of x's height and width.
  fe::Tensor convolve(const fe::Tensor& x, const fe::Tensor& w, const Maybe& y = {});
  /// A view with the last two dims swapped.
  fe::Tensor transpose(const fe::Tensor& x);

  /// For each batch, the part of a product that counts.
  struct Overrides {
    Maybe m, n, k;
  };
  fe::Tensor matmul(const fe::Tensor& a, const fe::Tensor& b, const Maybe& y = {}, const Overrides& overrides = {});

  fe::OperationGraph graph() const;

 private:
  std::vector<fe::Operation> operations_;
  int64_t next_id_ = 1000;
};

/// An input, which holds random numbers unless it is given values.
struct Input {
  Input(const fe::Tensor& described) : tensor(described) {}
  Input(const fe::Tensor& described, const Array& given) : tensor(described), values(given) {}

  fe::Tensor tensor;
  std::optional<Array> values;
};

/// Buffers, which `data[id]` reads back, and a workspace.
Data allocate(const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs, int64_t workspace_byte_size);
fe::VariantPack variant_pack(const Data& data);

/// The heuristics' first choice.
fe::ExecutionPlan best_plan(const fe::OperationGraph& graph);
Data run(const fe::ExecutionPlan& plan, const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs);
Data run(const Operations& operations, const std::vector<Input>& inputs, const std::vector<fe::Tensor>& outputs);

}  // namespace samples
