#include "harness/image.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/data_type.h"
#include "core/text.h"

namespace opgraph::testing {
namespace {

DataType part_type(DataType type) {
  if (type == DataType::COMPLEX_FP32) return DataType::FLOAT;
  return type == DataType::COMPLEX_FP64 ? DataType::DOUBLE : type;
}

/// Each of `offs`, followed by its neighbours along one more axis.
std::vector<int64_t> with_axis(const std::vector<int64_t>& offs, int64_t size, int64_t stride) {
  std::vector<int64_t> result(offs.size() * size);
  int64_t* result_ptr = result.data();
  for (const int64_t off : offs) {
    for (int64_t idx = 0; idx < size; ++idx) *result_ptr++ = off + idx * stride;
  }
  return result;
}

std::vector<int64_t> element_offs(const Argument& argument) {
  const Tensor& tensor = *argument.tensor;
  const int64_t part_bit_size = bit_size(part_type(argument.storage_type));
  if (tensor.get_ragged_offset() || tensor.get_reordering_type() != TensorReordering::NONE) {
    return with_axis({0}, argument.byte_size * 8 / part_bit_size, 1);
  }
  const int64_t part_count = bit_size(argument.storage_type) / part_bit_size;
  const Dims dims = tensor.get_dim();
  const Dims strides = tensor.get_stride();
  std::vector<int64_t> offs = {0};
  for (size_t axis = 0; axis < dims.size(); ++axis) offs = with_axis(offs, dims[axis], strides[axis] * part_count);
  return with_axis(offs, part_count, 1);
}

double draw(Random& random, DataType type, const Range& range) {
  if (is_boolean(type)) return random.chance(0.5) ? 1 : 0;
  const double value = range.low + random.uniform() * (range.high - range.low);
  return range.step == 0 ? value : range.step * std::round(value / range.step);
}

}  // namespace

Image::Image(const Argument& argument, const Spec& spec, uint64_t seed)
    : argument_(argument), type_(part_type(argument.storage_type)), element_offs_(element_offs(argument)) {
  if (spec.layout == Layout::MISALIGNED || spec.layout == Layout::SHIFTED) {
    byte_off_ += byte_size(argument.storage_type);
  }
  bytes_.assign(byte_off_ + argument.byte_size + kGuardByteSize, kPoison);
  if (argument.is_output) return;

  Random random(seed);
  size_t idx = 0;
  for (const int64_t off : element_offs_) {
    const double value =
        spec.values.empty() ? draw(random, type_, spec.range) : spec.values[idx++ % spec.values.size()];
    store_bits(type_, &bytes_[byte_off_], off, encode(type_, value));
  }
}

std::vector<double> Image::values() const {
  std::vector<double> values(element_offs_.size());
  double* value_ptr = values.data();
  const uint8_t* first_ptr = &bytes_[byte_off_];
  for (const int64_t off : element_offs_) *value_ptr++ = decode(type_, load_bits(type_, first_ptr, off));
  return values;
}

void Image::keep_written_elements() {
  if (!argument_.tensor->get_ragged_offset()) return;
  const uint64_t poison = load_bits(type_, bytes_.data(), 0);
  std::erase_if(element_offs_, [&](int64_t off) { return load_bits(type_, &bytes_[byte_off_], off) == poison; });
}

std::string Image::stray_write(const std::vector<uint8_t>& actual) const {
  std::vector<uint8_t> allowed = bytes_;
  if (argument_.is_output) {
    std::fill(allowed.begin(), allowed.end(), kPoison);
    uint8_t* allowed_ptr = &allowed[byte_off_];
    const uint8_t* actual_ptr = &actual[byte_off_];
    for (const int64_t off : element_offs_) store_bits(type_, allowed_ptr, off, load_bits(type_, actual_ptr, off));
  }
  if (allowed == actual) return {};
  const int64_t byte_idx = std::mismatch(allowed.begin(), allowed.end(), actual.begin()).first - allowed.begin();
  return concat("byte ", byte_idx - byte_off_, " of ", argument_.byte_size, " was written, and is no output element");
}

}  // namespace opgraph::testing
