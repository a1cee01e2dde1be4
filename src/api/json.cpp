// The JSON of the parts that can be written by themselves: a tensor, and an attribute object.
#include "format/json.h"

#include <cmath>

#include "api/boundary.h"
#include "api/tensor.h"
#include "graph/attributes.h"

namespace opgraph {
namespace {

using api::guarded;
using format::Field;
using format::Json;
using enum ErrorCode;

/// The tensor's entry in a description.
Json write_entry(const Tensor& tensor) {
  ir::Description description;
  description.graph.add(TensorAccess::to_value(tensor));
  return format::write_description(description).at("tensors").front();
}

Tensor read_entry(const Field& field) {
  if (!field.json().is_object()) field.refuse("must be an object");
  Json description = format::write_description({});
  (description["tensors"]["tensor"] = field.json()).erase("ragged_offset");
  return TensorAccess::from_value(format::read_description({description, "the description"}).graph[0]);
}

Json write_tensor(const Tensor& tensor) {
  Json json = write_entry(tensor);
  if (const TensorPtr offset = tensor.get_ragged_offset()) json["ragged_offset"] = write_entry(*offset);
  return json;
}

TensorPtr read_tensor(const Field& field) {
  auto tensor = std::make_shared<Tensor>(read_entry(field));
  const Field offset = field["ragged_offset"];
  if (!offset.is_null()) tensor->set_ragged_offset(std::make_shared<Tensor>(read_entry(offset)));
  return tensor;
}

Json write_ports(const std::map<PortName, TensorPtr>& ports) {
  Json json = Json::object();
  for (const auto& [port, tensor] : ports) {
    if (tensor) json[port.text] = write_tensor(*tensor);
  }
  return json;
}

std::map<PortName, TensorPtr> read_ports(const Field& field) {
  std::map<PortName, TensorPtr> ports;
  for (const std::string& port : field.keys()) ports[port.c_str()] = read_tensor(field[port]);
  return ports;
}

Json write_setting(const Attributes::Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return std::isnan(*real) ? "nan" : concat(*real);
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Attributes::Value read_setting(const Field& field) {
  const Json& json = field.json();
  if (json.is_array()) return field.integers();
  if (json.is_boolean()) return field.flag();
  if (json.is_number_integer()) return field.integer();
  if (json.is_string() && !index_of_item("inf, -inf, nan", field.text())) return field.text();
  return field.real();
}

Attributes read_attributes(const Field& root) {
  Attributes attributes;
  root["name"].read(attributes.name);
  root["compute_data_type"].read(attributes.compute_data_type);
  root["engines"].read(attributes.engines);
  attributes.inputs = read_ports(root["inputs"]);
  attributes.outputs = read_ports(root["outputs"]);
  for (const Field& input : root["extra_inputs"].items()) attributes.extra_inputs.push_back(read_tensor(input));
  for (const std::string& key : root.keys()) {
    if (index_of_item("name, compute_data_type, engines, inputs, outputs, extra_inputs", key)) continue;
    attributes.values[key] = read_setting(root[key]);
  }
  return attributes;
}

}  // namespace

std::string Tensor::print() const { return format::dump(write_tensor(*this)); }

Status Tensor::parse(const std::string& json) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] { *this = *read_tensor({format::parse(json, "tensor"), "tensor"}); });
}

std::string Attributes::print() const {
  Json json = {{"name", name},
               {"compute_data_type", name_of(compute_data_type)},
               {"engines", engines},
               {"inputs", write_ports(inputs)},
               {"outputs", write_ports(outputs)}};
  for (const TensorPtr& input : extra_inputs) json["extra_inputs"].push_back(input ? write_tensor(*input) : Json());
  for (const auto& [key, value] : values) json[key] = write_setting(value);
  return format::dump(json);
}

Status Attributes::parse(const std::string& json) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT,
                 [&] { *this = read_attributes({format::parse(json, "attribute object"), "attributes"}); });
}

}  // namespace opgraph
