// Builds a cuDNN operation graph, and records where each of its tensors will lie.
#pragma once

#include <cstdint>
#include <vector>

#include "engines/cudnn/descriptor.h"
#include "ir/graph.h"

namespace opgraph::cudnn {

/// Where a launch finds a tensor.
struct Binding {
  enum class Source { ARGUMENT, SCRATCH, CONSTANT };

  int64_t uid = 0;
  Source source = Source::ARGUMENT;
  uint64_t detail = 0;  ///< the argument's position, the byte offset in the scratch, or the constant's bits
};

struct Tensor {
  Descriptor descriptor;
  Dims dims;
  Dims strides;
};

/// Fails for a type that this engine never proposes.
cudnnDataType_t to_cudnn(DataType type);

class OperationGraph {
 public:
  /// An argument or constant of the piece, with other dims and strides. A constant must have one element.
  Tensor bound(const ir::Value& value, const Dims& dims, const Dims& strides);
  /// A value of one element. A constant is converted to `constant_type`.
  Tensor scalar(const ir::Value& value, size_t rank, DataType constant_type = DataType::FLOAT);
  Tensor constant(Scalar value, size_t rank);
  /// A row-major tensor in the kernel's scratch.
  Tensor scratch(DataType type, const Dims& dims);
  /// A virtual tensor, row-major unless it has strides.
  Tensor intermediate(DataType type, const Dims& dims, const Dims& strides = {});

  void add(Descriptor& operation);

  // Each of these adds an operation and returns its result.

  /// `settings` is a finalized pointwise descriptor.
  Tensor pointwise(const Descriptor& settings, const std::vector<Tensor>& operands, const Tensor& result);
  Tensor pointwise(cudnnPointwiseMode_t mode, DataType compute_type, const std::vector<Tensor>& operands,
                   const Tensor& result);
  Tensor reduce(cudnnReduceTensorOp_t mode, const Tensor& x, const Tensor& result);
  Tensor reshape(const Tensor& x, const Tensor& result);

  const std::vector<Descriptor>& operations() const { return operations_; }
  const std::vector<Binding>& bindings() const { return bindings_; }
  /// A multiple of 256.
  int64_t scratch_byte_size() const { return scratch_byte_size_; }

 private:
  Tensor describe(const ir::Value& value);

  std::vector<Descriptor> operations_;
  std::vector<Binding> bindings_;
  int64_t last_uid_ = 0;
  int64_t scratch_byte_size_ = 0;
};

/// A pointwise descriptor that is not yet finalized.
Descriptor pointwise_settings(cudnnPointwiseMode_t mode, DataType compute_type);

}  // namespace opgraph::cudnn
