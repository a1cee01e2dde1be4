#include "engines/reference/tensor.h"

#include <numeric>
#include <type_traits>

namespace opgraph::reference {

bool advance(Dims& index, const Dims& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t dot(const Dims& index, const Dims& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

template <class T>
T Tensor::get(int64_t element_off) const {
  const uint64_t bits = load_bits(type, data, offset + element_off);
  if constexpr (std::is_integral_v<T>) {
    return decode_integer(type, bits);
  } else {
    return decode(type, bits);
  }
}

void Tensor::set(int64_t element_off, double number) const {
  store_bits(type, data, offset + element_off, encode(type, number));
}

void Tensor::set(int64_t element_off, int64_t number) const {
  store_bits(type, data, offset + element_off, encode_integer(type, number));
}

template <class T>
std::vector<T> Tensor::read(const Dims& to_dims, DataType compute_type) const {
  std::vector<T> numbers(volume(to_dims));
  Dims index(to_dims.size());
  for (T& number : numbers) {
    number = get<T>(dot(index, strides));
    if constexpr (std::is_integral_v<T>) number = Scalar::of_integer(compute_type, number).as_integer();
    advance(index, to_dims);
  }
  return numbers;
}

template <class T>
void Tensor::write(const std::vector<T>& numbers, DataType compute_type) const {
  Dims index(dims.size());
  for (T number : numbers) {
    if constexpr (std::is_integral_v<T>)
      number = compute_type == DataType::INT32 ? static_cast<int32_t>(number) : number;
    set(dot(index, strides), number);
    advance(index, dims);
  }
}

template double Tensor::get(int64_t) const;
template int64_t Tensor::get(int64_t) const;
template std::vector<double> Tensor::read(const Dims&, DataType) const;
template std::vector<int64_t> Tensor::read(const Dims&, DataType) const;
template void Tensor::write(const std::vector<double>&, DataType) const;
template void Tensor::write(const std::vector<int64_t>&, DataType) const;

Frame::Frame(const ir::Graph& graph, std::span<void* const> arguments) {
  for (const ir::Value& value : graph.values) {
    Tensor& tensor = tensors_.emplace_back(Tensor{.type = value.type, .dims = value.dims});
    if (value.is_argument()) {
      tensor.strides = broadcast_strides(value.dims, value.strides);
      tensor.data = arguments[value.uid.value_or(0)];
    } else if (value.is_constant()) {
      tensor.strides = Dims(value.rank(), 0);
      tensor.data = buffers_.emplace_back(1, value.constant.converted_to(value.type).bits).data();
    } else {
      if (may_keep_precision(value.type)) tensor.type = DataType::DOUBLE;
      tensor.strides = broadcast_strides(value.dims, row_major_strides(value.dims));
      tensor.data = buffers_.emplace_back(volume(value.dims)).data();
    }
  }
}

}  // namespace opgraph::reference
