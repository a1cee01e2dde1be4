#include "utils/data.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <stdexcept>

namespace samples {
namespace {

using opgraph::Argument;
using opgraph::DataType;
using opgraph::Number;
using Bytes = std::vector<uint8_t>;

void throw_if_bad(const opgraph::Status& status) {
  if (status.is_bad()) throw std::runtime_error(status.get_message());
}

/// Where F8_128x4 puts the scale of block `k` in line `m`: in tiles of 128 lines by 4 blocks.
int64_t tiled_offset(int64_t batch_idx, int64_t m, int64_t k, int64_t m_size, int64_t k_size) {
  const int64_t tile_idx = (batch_idx * ((m_size + 127) / 128) + m / 128) * ((k_size + 3) / 4) + k / 4;
  return tile_idx * 512 + m % 32 * 16 + m % 128 / 32 * 4 + k % 4;
}

/// Calls `visit(index, bit_off)` for each element.
template <class Visit>
void for_each_element(const Argument& argument, const Visit& visit) {
  const Dims dims = Array::zeros(argument.tensor->get_dim()).dims();
  Dims strides = argument.tensor->get_stride();
  strides.insert(strides.begin(), 4 - strides.size(), 0);
  const bool is_tiled = argument.tensor->get_reordering_type() == opgraph::TensorReordering::F8_128x4;
  const size_t k_axis = strides[3] <= strides[2] ? 3 : 2;
  const size_t m_axis = 5 - k_axis;
  const int bit_size = opgraph::element_bit_size(argument.storage_type);
  for_each_index(dims, [&](const Index& i) {
    const int64_t off = is_tiled ? tiled_offset(i[0] * dims[1] + i[1], i[m_axis], i[k_axis], dims[m_axis], dims[k_axis])
                                 : i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3];
    visit(i, off * bit_size);
  });
}

Bytes encode(const Argument& argument, const Array& array) {
  const Array values = stretched(array, argument.tensor->get_dim());
  const int byte_size = (opgraph::element_bit_size(argument.storage_type) + 7) / 8;
  Bytes bytes(argument.byte_size);
  for_each_element(argument, [&](const Index& index, int64_t bit_off) {
    const uint64_t bits = Number::of(argument.storage_type, values[index]).bits << (bit_off % 8);
    for (int byte = 0; byte < byte_size; ++byte) bytes[bit_off / 8 + byte] |= static_cast<uint8_t>(bits >> (8 * byte));
  });
  return bytes;
}

Array decode(const Argument& argument, const Bytes& bytes) {
  const int bit_size = opgraph::element_bit_size(argument.storage_type);
  Array values = Array::zeros(argument.tensor->get_dim());
  for_each_element(argument, [&](const Index& index, int64_t bit_off) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[bit_off / 8], (bit_size + 7) / 8);
    bits = (bits >> (bit_off % 8)) & (~uint64_t{0} >> (64 - bit_size));
    values[index] = Number::from_bits(argument.storage_type, bits).as_double();
  });
  return values;
}

Array initial_values(const Argument& argument, const Inputs& inputs) {
  for (const auto& [tensor, values] : inputs) {
    if (tensor->get_uid() == argument.uid) return values;
  }
  const Array values = random_array(argument.tensor->get_dim());
  const DataType type = argument.storage_type;
  if (type == DataType::BOOLEAN || type == DataType::BIT) return values > 0;
  const bool is_coarse = Number::of(type, 0.25).as_double() != 0.25;
  return is_coarse ? values * 4 : values;
}

}  // namespace

Data::Data(const std::vector<Argument>& arguments, int64_t workspace_byte_size, const opgraph::Handle& handle,
           const Inputs& inputs) {
  constexpr uint8_t kNanByte = 0xFF;
  for (const Argument& argument : arguments) {
    Slot& slot = slots_[argument.uid];
    slot.argument = argument;
    throw_if_bad(slot.buffer.allocate(argument.is_on_host ? opgraph::Handle::cpu() : handle, argument.byte_size));
    throw_if_bad(argument.is_output
                     ? slot.buffer.fill(kNanByte)
                     : slot.buffer.copy_from_host(encode(argument, initial_values(argument, inputs)).data()));
    pack_[argument.uid] = slot.buffer.data();
  }
  throw_if_bad(workspace_.allocate(handle, workspace_byte_size));
  throw_if_bad(workspace_.fill(kNanByte));
  throw_if_bad(handle.synchronize());
}

Array Data::operator[](int64_t uid) const {
  const Slot& slot = slots_.at(uid);
  Bytes bytes(slot.argument.byte_size);
  throw_if_bad(slot.buffer.copy_to_host(bytes.data()));
  return decode(slot.argument, bytes);
}

Array random_array(const Dims& dims) {
  static std::atomic<uint32_t> call_count = 0;
  std::mt19937 generator(++call_count);
  std::uniform_real_distribution<double> uniform(-1, 1);
  return map(Array::zeros(dims), [&](double /*zero*/) { return uniform(generator); });
}

Array rounded(const Array& array, DataType type) {
  return map(array, [&](double value) { return Number::of(type, value).as_double(); });
}

}  // namespace samples
