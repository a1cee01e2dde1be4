#include <cmath>

#include "api/boundary.h"
#include "api/handle.h"
#include "format/json.h"

namespace opgraph {
namespace {

using api::guarded;
using format::Field;
using format::Json;
using enum ErrorCode;

/// Calls `visit(name, member)` for each number that describes a device's hardware.
template <class SomeDevice, class Visit>
void for_each_number(SomeDevice& device, const Visit& visit) {
  visit("index", device.index);
  visit("sm_version", device.sm_version);
  visit("core_count", device.core_count);
  visit("shared_memory_byte_size", device.shared_memory_byte_size);
  visit("cache_byte_size", device.cache_byte_size);
  visit("launch_time", device.launch_time);
  visit("bytes_per_time", device.bytes_per_time);
  visit("float_operations_per_time", device.float_operations_per_time);
  visit("tensor_operations_per_time", device.tensor_operations_per_time);
}

Json write_device(const Device& device) {
  Json json = {{"name", device.name}, {"is_cuda", device.is_cuda()}};
  for_each_number(device, [&](const char* name, auto number) { json[name] = number; });
  return json;
}

Device read_device(const Field& root) {
  Device device = {.kind = root["is_cuda"].flag() ? DeviceKind::CUDA : DeviceKind::CPU, .name = root["name"].text()};
  for_each_number(device, [&]<class T>(const char* name, T& number) {
    const double real = root[name].real();
    if (!std::isfinite(real) || real < 0) root[name].refuse("is ", real, "; it must be finite and not negative");
    if constexpr (std::integral<T>) {
      root[name].read(number);
    } else {
      number = real;
    }
  });
  if (device.core_count == 0) root["core_count"].refuse("is 0");
  return device;
}

}  // namespace

DeviceProperties& DeviceProperties::set_device_id(int32_t device_index) {
  return set_handle(Handle::cuda(device_index));
}

DeviceProperties& DeviceProperties::set_handle(const Handle& handle) {
  handle_ = handle;
  return *this;
}

Status DeviceProperties::build() {
  return guarded(INVALID_CUDA_DEVICE, [&] { device_ = std::make_shared<Device>(HandleAccess::device(handle_)); });
}

Status DeviceProperties::status() const {
  if (device_) return {};
  return {ATTRIBUTE_NOT_SET, "the device properties are empty: call build or deserialize first"};
}

std::string DeviceProperties::describe() const {
  return device_ ? concat(device_->label(), ": ", device_->name, ", ", device_->core_count, " cores") : "no device";
}

Status DeviceProperties::serialize(std::vector<uint8_t>& data) const {
  return guarded(INVALID_VALUE, [&] {
    const std::string text = format::dump(write_device(HandleAccess::device(*this)));
    data.assign(text.begin(), text.end());
  });
}

Status DeviceProperties::deserialize(const std::vector<uint8_t>& data) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] {
    require(!device_, INVALID_VALUE, "only empty device properties can be deserialized");
    const Json json = format::parse(std::string(data.begin(), data.end()), "device description");
    device_ = std::make_shared<Device>(read_device({json, "device"}));
  });
}

Device HandleAccess::device(const DeviceProperties& properties) {
  api::rethrow(properties.status());
  return *properties.device_;
}

}  // namespace opgraph
