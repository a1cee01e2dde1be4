#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <unordered_set>

#include "core/hash.h"
#include "format/description_json.h"
#include "format/json.h"
#include "graph/version.h"

namespace opgraph::format {
namespace {

using ir::kNone;
using ir::ValueId;

/// An unusual NaN is written as its bits, so that its sign and payload survive.
Json write_real(double number) {
  const auto bits = std::bit_cast<uint64_t>(number);
  if (bits == std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN())) return "nan";
  if (std::isnan(number)) return "0x" + to_hex(bits);
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  return number;
}

/// What a number would not bring back is written as its bits: a NaN, or an infinity of a type that saturates.
Json write_scalar(Scalar scalar) {
  if (is_integral(scalar.type)) return scalar.as_integer();
  const double number = scalar.as_double();
  const bool is_exact = !std::isnan(number) && Scalar::of(scalar.type, number) == scalar;
  return is_exact ? write_real(number) : Json("0x" + to_hex(scalar.bits));
}

Json write_attribute(const ir::AttributeSpec& spec, const ir::Attribute& attribute) {
  if (!attribute.is_set()) return nullptr;
  switch (spec.kind) {
    case ir::AttributeKind::FLAG:
      return attribute.as<bool>();
    case ir::AttributeKind::INTEGER:
      return attribute.as<int64_t>();
    case ir::AttributeKind::REAL:
      return write_real(attribute.as<double>());
    case ir::AttributeKind::LIST:
      return attribute.as<Dims>();
    default:
      return item_at(spec.enumerators, attribute.as<int64_t>());
  }
}

class GraphWriter {
 public:
  explicit GraphWriter(const ir::Graph& graph) : graph_(graph), references_(graph.values.size()) {
    // A uid is a reference only once, as a graph that is not validated yet may repeat it.
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const auto& uid = graph[id].uid;
      if (uid && taken_.insert(concat(*uid)).second) references_[id] = *uid;
    }
  }

  Json write() {
    Json nodes = Json::array();
    for (const ir::Node& node : graph_.nodes) nodes.push_back(write_node(node));
    Json tensors = Json::object();
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const Json& name = reference(id);
      tensors[name.is_string() ? name.get<std::string>() : name.dump()] = write_tensor(graph_[id]);
    }
    return {{"nodes", std::move(nodes)}, {"tensors", std::move(tensors)}};
  }

 private:
  /// The uid, or else the name, numbered if it is empty or taken. Numbers follow the order in which the nodes meet the
  /// tensors, which reading the description back does not change.
  const Json& reference(ValueId id) {
    if (!references_[id].is_null()) return references_[id];
    const std::string name = Json::parse(dump(graph_[id].name)).get<std::string>();
    std::string text = name;
    while (text.empty() || !taken_.insert(text).second) text = concat(name, '#', ++numbered_count_);
    return references_[id] = text;
  }

  Json write_ports(const std::vector<ir::Port>& ports, const std::vector<ValueId>& ids) {
    Json json = Json::object();
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != kNone)
        json[i < ports.size() ? concat(ports[i].name) : concat(i - ports.size())] = reference(ids[i]);
    }
    return json;
  }

  Json write_node(const ir::Node& node) {
    Json json = {{"tag", node.op->tag}, {"name", node.name}, {"compute_data_type", name_of(node.compute_type)}};
    json["inputs"] = write_ports(node.op->inputs, node.inputs);
    json["outputs"] = write_ports(node.op->outputs, node.outputs);
    for (size_t i = 0; i < node.attributes.size(); ++i) {
      const ir::AttributeSpec& spec = node.op->attributes[i];
      json[std::string(spec.name)] = write_attribute(spec, node.attributes[i]);
    }
    if (node.subgraph) json["subgraph"] = GraphWriter(*node.subgraph).write();
    if (!node.engines.empty()) json["engines"] = node.engines;
    return json;
  }

  Json write_tensor(const ir::Value& value) {
    Json json = {{"name", value.name},
                 {"data_type", name_of(value.type)},
                 {"dim", value.dims},
                 {"stride", value.strides},
                 {"is_virtual", value.is_virtual()},
                 {"is_pass_by_value", value.is_constant() || value.storage == ir::Storage::HOST},
                 {"pass_by_value", value.is_constant() ? write_scalar(value.constant) : Json()},
                 {"reordering_type", name_of(value.reordering)},
                 {"uid", value.uid.value_or(0)},
                 {"uid_assigned", value.uid.has_value()}};
    const ir::Value usual;
    if (value.is_constant() && value.constant.type != value.type)
      json["pass_by_value_type"] = name_of(value.constant.type);
    if (value.is_compile_time_constant) json["is_compile_time_constant"] = true;
    if (value.alignment != usual.alignment) json["alignment"] = value.alignment;
    if (value.vector_count != usual.vector_count) json["vector_count"] = value.vector_count;
    if (value.vector_dimension != usual.vector_dimension) json["vector_dimension"] = value.vector_dimension;
    if (value.ragged_offset_multiplier != 1) json["ragged_offset_multiplier"] = value.ragged_offset_multiplier;
    if (value.ragged_offset != kNone) {
      const Json& offset = reference(value.ragged_offset);
      json["ragged_offset_uid"] = offset.is_string() ? Json() : offset;
      json["ragged_offset_name"] = offset.is_string() ? offset : Json(graph_[value.ragged_offset].name);
    }
    return json;
  }

  const ir::Graph& graph_;
  std::vector<Json> references_;
  std::unordered_set<std::string> taken_;
  int numbered_count_ = 0;
};

}  // namespace

Json write_description(const ir::Description& description) {
  const ir::Settings& settings = description.settings;
  Json json = GraphWriter(description.graph).write();
  json["json_version"] = kJsonVersion;
  json["cudnn_backend_version"] = version_text(backend_version());
  json["cudnn_frontend_version"] = OPGRAPH_FRONTEND_LEVEL;
  json["context"] = {{"name", settings.name},
                     {"io_data_type", name_of(settings.io_type)},
                     {"intermediate_data_type", name_of(settings.intermediate_type)},
                     {"compute_data_type", name_of(settings.compute_type)},
                     {"sm_count", settings.sm_count},
                     {"is_dynamic_shape_enabled", settings.is_dynamic_shape_enabled},
                     {"is_override_shape_enabled", settings.is_override_shape_enabled}};
  if (settings.should_allow_tf32) json["context"]["allow_tf32"] = true;
  if (!settings.engines.empty()) json["context"]["engines"] = settings.engines;
  return json;
}

std::string to_json(const ir::Description& description, std::string_view fault) {
  Json json = write_description(description);
  if (!fault.empty()) json["fault"] = fault;
  return dump(json);
}

}  // namespace opgraph::format
