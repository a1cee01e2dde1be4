// v0.x: tensors.
#pragma once

#include "builder.h"

namespace cudnn_frontend {

class Tensor : public opgraph::compat::Product<opgraph::legacy::TensorDescriptor> {
 public:
  using Product::Product;

  const int64_t* getDim() const { return data().dims.data(); }
  const int64_t* getStride() const { return data().strides.data(); }
  int64_t getDimCount() const { return static_cast<int64_t>(data().dims.size()); }
  opgraph::compat::AnyDataType getDataType() const { return data().tensor.get_data_type(); }
  int64_t getId() const { return data().tensor.get_uid(); }
  int64_t getAlignment() const { return data().tensor.get_alignment(); }
  bool isVirtualTensor() const { return data().tensor.get_is_virtual(); }
  /// With each lane of a vector counted.
  int64_t getPackedElementCount() const { return data().tensor.get_volume() * data().tensor.get_vector_count(); }

  const int64_t* getDimArray() const { return getDim(); }
  const int64_t* getStrideArray() const { return getStride(); }
  int64_t getDimensionCount() const { return getDimCount(); }
};

class TensorBuilder : public opgraph::compat::Builder<TensorBuilder, Tensor> {
 public:
  TensorBuilder& setDim(int64_t rank, const int64_t* dims) { return set(draft_.dims, draft_.read_axes(rank, dims)); }
  TensorBuilder& setStride(int64_t rank, const int64_t* strides) {
    return set(draft_.strides, draft_.read_axes(rank, strides));
  }
  TensorBuilder& setStrides(int64_t rank, const int64_t* strides) { return setStride(rank, strides); }
  TensorBuilder& setDataType(opgraph::compat::AnyDataType type) { return after(draft_.tensor.set_data_type(type)); }
  /// Operations are linked by their tensors' ids, and a variant pack names buffers by them.
  TensorBuilder& setId(int64_t id) { return after(draft_.tensor.set_uid(id)); }
  /// In bytes, and required.
  TensorBuilder& setAlignment(int64_t alignment) { return after(draft_.tensor.set_alignment(alignment)); }
  TensorBuilder& setVirtual(bool is_virtual = true) { return after(draft_.tensor.set_is_virtual(is_virtual)); }
  TensorBuilder& setByValue(bool is_by_value = true) { return after(draft_.tensor.set_is_pass_by_value(is_by_value)); }
  TensorBuilder& setConstValue(const opgraph::Number& value) {
    return after(draft_.tensor.set_compile_time_constant(value));
  }
  /// Dims and strides then count vectors.
  TensorBuilder& setVectorCountAndDimension(int64_t count, int64_t dimension) {
    return after(draft_.tensor.set_vector_count_and_dimension(count, dimension));
  }
  TensorBuilder& setReorderType(opgraph::compat::AnyReordering reordering) {
    return after(draft_.tensor.set_reordering_type(reordering));
  }
  TensorBuilder& setRaggedOffset(const std::shared_ptr<Tensor>& offset) {
    if (offset && offset->data().status.is_bad()) draft_.refuse(offset->data().status.code, offset->get_error());
    return after(
        draft_.tensor.set_ragged_offset(offset ? std::make_shared<opgraph::Tensor>(offset->data().tensor) : nullptr));
  }
  TensorBuilder& cloneFrom(const Tensor& other, int64_t id) { return set(draft_, other.data()).setId(id); }

 private:
  TensorBuilder& after(const opgraph::Tensor& /*changed*/) { return *this; }
};

using Tensor_v8 = Tensor;
using TensorBuilder_v8 = TensorBuilder;

}  // namespace cudnn_frontend
