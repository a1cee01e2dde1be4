#include "graph/attributes.h"

#include <algorithm>

#include "core/data_type.h"
#include "core/layout.h"
#include "core/text.h"
#include "graph/norm_attributes.h"
#include "graph/op_attributes.h"

namespace opgraph {
namespace {

void connect(std::map<PortName, TensorPtr>& ports, const PortName& port, const TensorPtr& tensor) {
  if (tensor) {
    ports[port] = tensor;
  } else {
    ports.erase(port);
  }
}

template <class T>
std::optional<T> setting(const Attributes& attributes, std::string_view key) {
  const auto found = attributes.values.find(key);
  if (found == attributes.values.end() || !std::holds_alternative<T>(found->second)) return std::nullopt;
  return std::get<T>(found->second);
}

}  // namespace

PortName::PortName(std::string_view names, int index) : text(item_at(names, index)) {}

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

void Attributes::store(std::string_view key, int64_t value) { values[std::string(key)] = value; }
void Attributes::store(std::string_view key, double value) { values[std::string(key)] = value; }
void Attributes::store(std::string_view key, const Dims& value) { values[std::string(key)] = value; }
void Attributes::store(std::string_view key, bool value) { values[std::string(key)] = value; }
void Attributes::store_input(const PortName& port, const TensorPtr& tensor) { connect(inputs, port, tensor); }
void Attributes::store_output(const PortName& port, const TensorPtr& tensor) { connect(outputs, port, tensor); }
void Attributes::erase(std::string_view key) { values.erase(std::string(key)); }

void Attributes::store(std::string_view key, std::string_view enumerators, int64_t index) {
  values[std::string(key)] = std::string(item_at(enumerators, index));
}

std::optional<int64_t> Attributes::get_integer(std::string_view key, std::string_view enumerators) const {
  if (const auto flag = setting<bool>(*this, key)) return *flag;
  if (const auto enumerator = setting<std::string>(*this, key)) return index_of_item(enumerators, *enumerator);
  return setting<int64_t>(*this, key);
}

bool Attributes::get_or(std::string_view key, bool otherwise) const {
  return get_integer(key).value_or(otherwise) != 0;
}
std::optional<double> Attributes::get_real(std::string_view key) const { return setting<double>(*this, key); }
Dims Attributes::get_list(std::string_view key) const { return setting<Dims>(*this, key).value_or(Dims()); }

bool Attributes::has_input(const PortName& port) const {
  const auto found = inputs.find(port);
  return found != inputs.end() && found->second != nullptr;
}

std::optional<ReductionMode> ReductionAttributes::get_mode() const {
  if (!values.contains("mode")) return std::nullopt;
  return get_or("mode", ReductionMode::NOT_SET);
}

MatmulAttributes& MatmulAttributes::clone_fp8_attributes(const MatmulFp8Attributes& other) {
  for (const auto& [port, tensor] : other.inputs) {
    if (port.text.ends_with("_override")) input(port, tensor);
  }
  return set_padding(other.get_padding());
}

ResampleAttributes& ResampleAttributes::set_ratios(std::string_view key, const Dims& numerators,
                                                   const Dims& denominators) {
  const bool is_whole = std::ranges::all_of(denominators, [](int64_t denominator) { return denominator == 1; });
  return set(key, numerators).set(concat(key, "_denominators"), is_whole ? std::nullopt : std::optional(denominators));
}

SliceAttributes& SliceAttributes::set_slices(const std::vector<std::pair<int64_t, int64_t>>& slices) {
  Dims starts;
  Dims ends;
  for (const auto& [start, end] : slices) {
    starts.push_back(start);
    ends.push_back(end);
  }
  return set("starts", starts).set("ends", ends);
}

int64_t SliceAttributes::get_offset() const {
  if (!has_input("X")) return 0;
  const Tensor& x = *inputs.at("X");
  const Dims starts = get_list("starts");
  const Dims strides = x.get_stride();
  int64_t offset = 0;
  for (size_t axis = 0; axis < std::min(starts.size(), strides.size()); ++axis) offset += starts[axis] * strides[axis];
  return byte_size(x.get_data_type(), offset);
}

BlockScaleDequantizeAttributes& BlockScaleDequantizeAttributes::set_block_size(const std::vector<int32_t>& sizes) {
  return set("block_size", Dims(sizes.begin(), sizes.end()));
}

BlockScaleDequantizeAttributes& BlockScaleDequantizeAttributes::set_block_size(const int32_t* sizes, int32_t count) {
  return set("block_size", sizes != nullptr && count > 0 ? Dims(sizes, sizes + count) : Dims());
}

BlockScaleDequantizeAttributes& BlockScaleDequantizeAttributes::set_block_size(int32_t size, int32_t index) {
  if (index < 0) return *this;
  Dims sizes = get_list("block_size");
  if (index >= std::ssize(sizes)) sizes.resize(static_cast<size_t>(index) + 1, 1);
  sizes[index] = size;
  return set("block_size", sizes);
}

BatchnormAttributes& BatchnormAttributes::set_peer_stats(const std::vector<TensorPtr>& peer_stats) {
  extra_inputs = peer_stats;
  return *this;
}

BatchnormBackwardAttributes& BatchnormBackwardAttributes::set_peer_stats(const std::vector<TensorPtr>& peer_stats) {
  extra_inputs = peer_stats;
  return *this;
}

}  // namespace opgraph
