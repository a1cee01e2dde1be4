#include "api/tensor.h"

#include "api/boundary.h"

namespace opgraph {
namespace {

void check(bool condition, const Tensor& tensor, const char* complaint) {
  if (!condition) fail(ErrorCode::ATTRIBUTE_NOT_SET, "tensor ", quote(tensor.get_name()), ' ', complaint);
}

bool has_single_numbers(DataType type) { return is_float(type) || is_integral(type); }

}  // namespace

Number Number::of(DataType type, double value) {
  return from_bits(type, has_single_numbers(type) ? encode(type, value) : 0);
}

double Number::as_double() const { return has_single_numbers(type) ? decode(type, bits) : 0; }

Tensor::Tensor() = default;
Tensor::Tensor(const Tensor& other) = default;
Tensor::Tensor(Tensor&& other) noexcept = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor& Tensor::operator=(Tensor&& other) noexcept = default;
Tensor::~Tensor() = default;

void Tensor::store(const Number& scalar, ScalarType scalar_type) {
  (scalar_type == ScalarType::COMPILE_TIME_CONST ? constant_ : parameter_) = scalar;
  set_data_type(scalar.type).set_dim({1}).set_stride({1}).set_is_pass_by_value(true);
}

Tensor& Tensor::set_name(const std::string& name) { return set(name_, name); }
Tensor& Tensor::set_data_type(DataType type) { return set(type_, type); }
Tensor& Tensor::set_dim(const Dims& dims) { return set(dims_, dims); }
Tensor& Tensor::set_stride(const Dims& strides) { return set(strides_, strides); }
Tensor& Tensor::set_is_virtual(bool is_virtual) { return set(is_virtual_, is_virtual); }
Tensor& Tensor::set_is_pass_by_value(bool is_pass_by_value) { return set(is_pass_by_value_, is_pass_by_value); }
Tensor& Tensor::set_reordering_type(TensorReordering reordering) { return set(reordering_, reordering); }
Tensor& Tensor::set_alignment(int64_t alignment) { return set(alignment_, alignment); }
Tensor& Tensor::set_uid(int64_t uid) { return set(uid_, uid); }
Tensor& Tensor::clear_uid() { return set(uid_, std::nullopt); }
Tensor& Tensor::set_ragged_offset(const TensorPtr& offset) { return set(ragged_offset_, offset); }
Tensor& Tensor::set_ragged_offset_multiplier(int64_t multiplier) { return set(ragged_offset_multiplier_, multiplier); }
Tensor& Tensor::set_compile_time_constant(const Number& value) {
  return set(constant_, value).set_is_pass_by_value(true);
}
Tensor& Tensor::set_as_runtime_parameter() { return set(constant_, std::nullopt).set_is_pass_by_value(true); }

Tensor& Tensor::set_vector_count_and_dimension(int64_t count, int64_t dimension) {
  return set(vector_count_, count).set(vector_dimension_, dimension);
}

int64_t Tensor::get_volume() const { return volume(dims_); }

Status Tensor::validate() const {
  return api::guarded(ErrorCode::ATTRIBUTE_NOT_SET, [&] {
    check(!dims_.empty(), *this, "has no dims");
    check(!strides_.empty(), *this, "has no strides");
    require(dims_.size() == strides_.size(), ErrorCode::ATTRIBUTE_NOT_SET, "tensor ", quote(name_), " has dims ", dims_,
            " but strides ", strides_, "; it needs a stride for each dim");
    TensorAccess::check_storage(*this);
  });
}

bool TensorAccess::is_still(const Tensor& tensor, const ir::Value& value) {
  const DataType type = value.type == DataType::BIT ? tensor.type_ : value.type;  // see api/masks.h
  return tensor.dims_ == value.dims && tensor.strides_ == value.strides && tensor.type_ == type &&
         tensor.uid_ == value.uid && tensor.is_virtual_ == value.is_virtual();
}

void TensorAccess::check_storage(const Tensor& tensor) {
  check(!(tensor.is_virtual_ && tensor.is_pass_by_value_), tensor, "cannot be both virtual and passed by value");
  check(tensor.is_pass_by_value_ || !tensor.get_value(), tensor, "stores a value, so it must be passed by value");
  check(!(tensor.constant_ && tensor.parameter_), tensor, "has both a compile-time constant and a run-time value");
}

ir::Value TensorAccess::to_value(const Tensor& tensor) {
  ir::Value value = {.name = tensor.name_,
                     .type = tensor.type_,
                     .dims = tensor.dims_,
                     .strides = tensor.strides_,
                     .storage = tensor.is_virtual_ ? ir::Storage::VIRTUAL : ir::Storage::DEVICE,
                     .uid = tensor.uid_,
                     .alignment = tensor.alignment_,
                     .is_compile_time_constant = tensor.constant_.has_value(),
                     .ragged_offset_multiplier = tensor.ragged_offset_multiplier_,
                     .reordering = tensor.reordering_,
                     .vector_count = tensor.vector_count_,
                     .vector_dimension = tensor.vector_dimension_};
  if (const std::optional<Number> number = tensor.get_value()) {
    value.storage = ir::Storage::CONSTANT;
    value.constant = {number->type, number->bits};
    if (value.type == DataType::NOT_SET) value.type = number->type;
    if (value.type != number->type && has_single_numbers(value.type)) {
      value.constant = value.constant.converted_to(value.type);
    }
  } else if (tensor.is_pass_by_value_) {
    value.storage = ir::Storage::HOST;
  }
  return value;
}

Tensor TensorAccess::from_value(const ir::Value& value) {
  Tensor tensor;
  if (value.is_constant()) {
    tensor.store(Number::from_bits(value.constant.type, value.constant.bits),
                 value.is_compile_time_constant ? ScalarType::COMPILE_TIME_CONST : ScalarType::RUNTIME_PARAM);
  }
  tensor.uid_ = value.uid;
  return tensor.set_name(value.name)
      .set_data_type(value.type)
      .set_dim(value.dims)
      .set_stride(value.strides)
      .set_is_virtual(value.is_virtual())
      .set_is_pass_by_value(value.is_constant() || value.storage == ir::Storage::HOST)
      .set_alignment(value.alignment)
      .set_ragged_offset_multiplier(value.ragged_offset_multiplier)
      .set_reordering_type(value.reordering)
      .set_vector_count_and_dimension(value.vector_count, value.vector_dimension);
}

}  // namespace opgraph
