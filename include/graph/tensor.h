#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/number.h"
#include "graph/status.h"
#include "graph/types.h"

namespace opgraph {

class Tensor;
/// A tensor of a graph. Its properties may change until the graph is validated. Null means "not given".
using TensorPtr = std::shared_ptr<Tensor>;

/// The description of a tensor. It owns no data, except for a stored scalar.
class Tensor {
 public:
  using uid_t = int64_t;
  using pass_by_values_t = Number::Variant<__half, __nv_bfloat16>;

  Tensor();
  /// A tensor of one element that stores its value, and so needs no buffer.
  template <class T, class = std::enable_if_t<std::is_convertible_v<const T&, Number>>>
  Tensor(const T& scalar, ScalarType scalar_type = ScalarType::RUNTIME_PARAM) : Tensor() {
    store(scalar, scalar_type);
  }
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();

  Tensor& set_name(const std::string& name);
  /// NOT_SET stands for the graph's intermediate type if the tensor is virtual, else for its io type.
  Tensor& set_data_type(DataType type);
  Tensor& set_dim(const std::vector<int64_t>& dims);
  /// In elements.
  Tensor& set_stride(const std::vector<int64_t>& strides);
  /// A virtual tensor is an intermediate: it has no buffer, and may never reach memory.
  Tensor& set_is_virtual(bool is_virtual);
  Tensor& set_output(bool is_output) { return set_is_virtual(!is_output); }
  /// Unless the tensor stores a value, its buffer is then one element of host memory, which is read during the call.
  Tensor& set_is_pass_by_value(bool is_pass_by_value);
  Tensor& set_compile_time_constant(const Number& value);
  Tensor& set_as_runtime_parameter();
  Tensor& set_reordering_type(TensorReordering reordering);
  /// Of the buffer, in bytes.
  Tensor& set_alignment(int64_t alignment);
  Tensor& set_vector_count_and_dimension(int64_t count, int64_t dimension);
  Tensor& set_uid(int64_t uid);
  Tensor& clear_uid();
  /// Entry b of `offset`, times the multiplier, is where batch b begins, in elements.
  Tensor& set_ragged_offset(const TensorPtr& offset);
  Tensor& set_ragged_offset_multiplier(int64_t multiplier);

  std::string get_name() const { return name_; }
  DataType get_data_type() const { return type_; }
  std::vector<int64_t> get_dim() const { return dims_; }
  std::vector<int64_t> get_stride() const { return strides_; }
  int64_t get_volume() const;
  bool get_is_virtual() const { return is_virtual_; }
  bool get_is_pass_by_value() const { return is_pass_by_value_; }
  bool get_has_compile_time_constant() const { return constant_.has_value(); }
  TensorReordering get_reordering_type() const { return reordering_; }
  int64_t get_alignment() const { return alignment_; }
  int64_t get_vector_count() const { return vector_count_; }
  int64_t get_vector_dimension() const { return vector_dimension_; }
  int64_t get_uid() const { return uid_.value_or(0); }
  bool has_uid() const { return uid_.has_value(); }
  TensorPtr get_ragged_offset() const { return ragged_offset_; }
  int64_t get_ragged_offset_multiplier() const { return ragged_offset_multiplier_; }
  /// The stored scalar or compile-time constant.
  std::optional<Number> get_value() const { return constant_ ? constant_ : parameter_; }

  // The value as the frontend gives it. Calling these needs CUDA's definitions of its 16-bit floats.
  template <class Half = __half, class Bfloat16 = __nv_bfloat16>
  std::optional<Number::Variant<Half, Bfloat16>> get_pass_by_value() const {
    if (!parameter_) return std::nullopt;
    return parameter_->as_variant<Half, Bfloat16>();
  }
  template <class Half = __half, class Bfloat16 = __nv_bfloat16>
  std::optional<Number::Variant<Half, Bfloat16>> get_compile_time_constant() const {
    if (!constant_) return std::nullopt;
    return constant_->as_variant<Half, Bfloat16>();
  }

  /// Checks that the properties are complete and agree with each other.
  Status validate() const;

  /// As JSON.
  std::string print() const;
  /// Becomes the tensor that `print` described.
  Status parse(const std::string& json);

 private:
  friend struct TensorAccess;

  void store(const Number& scalar, ScalarType scalar_type);
  template <class Member, class T>
  Tensor& set(Member& member, const T& value) {
    member = value;
    return *this;
  }

  std::string name_;
  DataType type_ = DataType::NOT_SET;
  std::vector<int64_t> dims_;
  std::vector<int64_t> strides_;
  bool is_virtual_ = false;
  bool is_pass_by_value_ = false;
  std::optional<Number> parameter_;
  std::optional<Number> constant_;
  TensorReordering reordering_ = TensorReordering::NONE;
  int64_t alignment_ = 16;
  int64_t vector_count_ = 1;
  int64_t vector_dimension_ = -1;
  std::optional<int64_t> uid_;
  TensorPtr ragged_offset_;
  int64_t ragged_offset_multiplier_ = 1;
};

}  // namespace opgraph
