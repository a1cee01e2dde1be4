// The JSON of the parts that can be written by themselves: a tensor, an attribute object, a device's properties.
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "api/boundary.h"
#include "api/handle.h"
#include "api/tensor.h"
#include "format/description_json.h"
#include "graph/attributes.h"

namespace opgraph {
namespace {

using Json = nlohmann::json;
using api::guarded;
using enum ErrorCode;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// The tensor's entry in a description, with its ragged offset inside it.
Json tensor_to_json(const Tensor& tensor, bool has_offset = true) {
  ir::Description description;
  description.graph.add(TensorAccess::to_value(tensor));
  Json json = Json::parse(format::to_json(description)).at("tensors").front();
  if (has_offset && tensor.get_ragged_offset())
    json["ragged_offset"] = tensor_to_json(*tensor.get_ragged_offset(), false);
  return json;
}

Tensor tensor_from_json(const Json& json, bool has_offset = true) {
  Json description = Json::parse(format::to_json({}));
  Json& entry = description["tensors"]["0"] = json;
  entry.erase("ragged_offset");
  Tensor tensor = TensorAccess::from_value(format::description_from_json(text_of(description)).graph[0]);
  if (has_offset && json.contains("ragged_offset")) {
    tensor.set_ragged_offset(std::make_shared<Tensor>(tensor_from_json(json["ragged_offset"], false)));
  }
  return tensor;
}

Json ports_to_json(const std::map<PortName, TensorPtr>& ports) {
  Json json = Json::object();
  for (const auto& [port, tensor] : ports) {
    if (tensor) json[port.text] = tensor_to_json(*tensor);
  }
  return json;
}

std::map<PortName, TensorPtr> ports_from_json(const Json& json) {
  std::map<PortName, TensorPtr> ports;
  for (const auto& [port, tensor] : json.items())
    ports[port.c_str()] = std::make_shared<Tensor>(tensor_from_json(tensor));
  return ports;
}

Json setting_to_json(const Attributes::Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return {{"bits", std::bit_cast<uint64_t>(*real)}};
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Attributes::Value setting_from_json(const Json& json) {
  if (json.is_object()) return std::bit_cast<double>(json.at("bits").get<uint64_t>());
  if (json.is_array()) return json.get<Dims>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  return json.get<int64_t>();
}

DataType type_from_json(const Json& json) {
  const auto index = index_of_item(enumerator_names(DataType()), json.get<std::string>());
  require(index.has_value(), UNSUPPORTED_GRAPH_FORMAT, text_of(json), " is not a data type");
  return static_cast<DataType>(*index);
}

/// Calls `visit(name, member)` for each number of a Device.
template <class SomeDevice, class Visit>
void for_each_number(SomeDevice& device, const Visit& visit) {
  visit("sm_version", device.sm_version);
  visit("core_count", device.core_count);
  visit("shared_memory_byte_size", device.shared_memory_byte_size);
  visit("cache_byte_size", device.cache_byte_size);
  visit("launch_time", device.launch_time);
  visit("bytes_per_time", device.bytes_per_time);
  visit("float_operations_per_time", device.float_operations_per_time);
  visit("tensor_operations_per_time", device.tensor_operations_per_time);
}

Json device_to_json(const Device& device) {
  Json json = {{"name", device.name}, {"is_cuda", device.is_cuda()}, {"index", device.index}};
  for_each_number(device, [&](const char* name, auto number) { json[name] = number; });
  return json;
}

Device device_from_json(const Json& json) {
  Device device = {.kind = json.at("is_cuda").get<bool>() ? DeviceKind::CUDA : DeviceKind::CPU,
                   .index = json.at("index").get<int>(),
                   .name = json.at("name").get<std::string>()};
  for_each_number(device, [&](const char* name, auto& number) {
    json.at(name).get_to(number);
    require(number >= 0, UNSUPPORTED_GRAPH_FORMAT, "the device's ", name, " is ", number, "; it cannot be negative");
  });
  require(device.core_count > 0, UNSUPPORTED_GRAPH_FORMAT, "the device has no cores");
  return device;
}

}  // namespace

std::string Tensor::print() const { return text_of(tensor_to_json(*this)); }

Status Tensor::parse(const std::string& json) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] { *this = tensor_from_json(Json::parse(json)); });
}

std::string Attributes::print() const {
  Json json = {{"name", name},
               {"compute_data_type", name_of(compute_data_type)},
               {"engines", engines},
               {"inputs", ports_to_json(inputs)},
               {"outputs", ports_to_json(outputs)}};
  for (const TensorPtr& input : extra_inputs) json["extra_inputs"].push_back(input ? tensor_to_json(*input) : Json());
  for (const auto& [key, value] : values) json[key] = setting_to_json(value);
  return text_of(json);
}

Status Attributes::parse(const std::string& json) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] {
    const Json object = Json::parse(json);
    require(object.is_object(), UNSUPPORTED_GRAPH_FORMAT, "the JSON of attributes must be an object");
    Attributes parsed;
    for (const auto& [key, value] : object.items()) {
      if (key == "name") {
        value.get_to(parsed.name);
      } else if (key == "compute_data_type") {
        parsed.compute_data_type = type_from_json(value);
      } else if (key == "engines") {
        value.get_to(parsed.engines);
      } else if (key == "inputs" || key == "outputs") {
        (key == "inputs" ? parsed.inputs : parsed.outputs) = ports_from_json(value);
      } else if (key == "extra_inputs") {
        for (const Json& input : value)
          parsed.extra_inputs.push_back(std::make_shared<Tensor>(tensor_from_json(input)));
      } else {
        parsed.values[key] = setting_from_json(value);
      }
    }
    *this = std::move(parsed);
  });
}

Status DeviceProperties::serialize(std::vector<uint8_t>& data) const {
  return guarded(INVALID_VALUE, [&] {
    const std::string text = text_of(device_to_json(HandleAccess::device(*this)));
    data.assign(text.begin(), text.end());
  });
}

Status DeviceProperties::deserialize(const std::vector<uint8_t>& data) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] {
    require(!device_, INVALID_VALUE, "only empty device properties can be deserialized");
    device_ = std::make_shared<Device>(device_from_json(Json::parse(std::string(data.begin(), data.end()))));
  });
}

}  // namespace opgraph
