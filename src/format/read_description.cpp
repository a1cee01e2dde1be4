#include <memory>
#include <unordered_map>

#include "core/limits.h"
#include "format/description_json.h"
#include "format/json.h"
#include "ops/ops.h"

namespace opgraph::format {
namespace {

using ir::ValueId;

Scalar read_scalar(const Field& field, DataType type) {
  if (!is_float(type) && !is_integral(type)) field.refuse("needs a type of number, not ", type);
  if (is_integral(type)) {
    const Scalar scalar = Scalar::of_integer(type, field.integer());
    if (scalar.as_integer() != field.integer()) field.refuse("is ", field.integer(), ", which ", type, " cannot hold");
    return scalar;
  }
  const std::optional<uint64_t> bits = field.bits(type);
  return bits ? Scalar{type, *bits} : Scalar::of(type, field.real());
}

ir::Value read_tensor(const Field& field) {
  field.allow_only({"name", "data_type", "dim", "stride", "is_virtual", "is_pass_by_value", "pass_by_value",
                    "pass_by_value_type", "is_compile_time_constant", "reordering_type", "uid", "uid_assigned",
                    "alignment", "vector_count", "vector_dimension", "ragged_offset_uid", "ragged_offset_name",
                    "ragged_offset_multiplier"});
  ir::Value value;
  field["name"].read(value.name);
  field["data_type"].read(value.type);
  field["dim"].read(value.dims);
  field["stride"].read(value.strides);
  field["reordering_type"].read(value.reordering);
  field["alignment"].read(value.alignment);
  field["vector_count"].read(value.vector_count);
  field["vector_dimension"].read(value.vector_dimension);
  field["ragged_offset_multiplier"].read(value.ragged_offset_multiplier);
  field["is_compile_time_constant"].read(value.is_compile_time_constant);

  bool has_uid = !field["uid"].is_null();
  field["uid_assigned"].read(has_uid);
  if (has_uid) value.uid = field["uid"].integer();

  const bool has_value = !field["pass_by_value"].is_null();
  bool is_virtual = false;
  bool is_by_value = has_value;
  field["is_virtual"].read(is_virtual);
  field["is_pass_by_value"].read(is_by_value);
  if (is_virtual && is_by_value) field.refuse("is both virtual and passed by value");
  if (has_value && !is_by_value) field.refuse("has a value but is not passed by value");
  value.storage = is_virtual ? ir::Storage::VIRTUAL : ir::Storage::DEVICE;
  if (is_by_value) value.storage = has_value ? ir::Storage::CONSTANT : ir::Storage::HOST;
  if (has_value) {
    DataType type = value.type;
    field["pass_by_value_type"].read(type);
    value.constant = read_scalar(field["pass_by_value"], type);
  }
  return value;
}

ir::Attribute read_attribute(const Field& field, const ir::AttributeSpec& spec) {
  if (field.is_null()) return spec.initial;
  switch (spec.kind) {
    case ir::AttributeKind::FLAG:
      return field.flag();
    case ir::AttributeKind::INTEGER:
      return field.integer();
    case ir::AttributeKind::REAL:
      return field.real();
    case ir::AttributeKind::LIST:
      return field.integers();
    default:
      return field.choice(spec.enumerators);
  }
}

void check_count(const Field& field, int64_t limit) {
  if (std::ssize(field.json()) > limit) field.refuse("has ", field.json().size(), " entries; the limit is ", limit);
}

class GraphReader {
 public:
  GraphReader(const Field& root, bool is_subgraph)
      : nodes_(root["nodes"]), tensors_(root["tensors"]), is_subgraph_(is_subgraph) {}

  ir::Graph read() && {
    check_count(nodes_, kMostNodes);
    check_count(tensors_, kMostTensors);
    for (const Field& field : nodes_.items()) graph_.nodes.push_back(read_node(field));
    for (const std::string& key : tensors_.keys()) tensor(key);
    for (const std::string& key : tensors_.keys()) {
      const Field uid = tensors_[key]["ragged_offset_uid"];
      const Field offset = uid.is_null() ? tensors_[key]["ragged_offset_name"] : uid;
      if (!offset.is_null()) graph_[tensor(key)].ragged_offset = resolve(offset);
    }
    return std::move(graph_);
  }

 private:
  /// Tensors get their ids in the order in which the nodes meet them, whatever the order of the keys.
  ValueId tensor(const std::string& key) {
    const auto [entry, is_new] = ids_.try_emplace(key);
    if (is_new) entry->second = graph_.add(read_tensor(tensors_[key]));
    return entry->second;
  }

  ValueId resolve(const Field& reference) {
    const std::string key = reference.json().is_string() ? reference.text() : concat(reference.integer());
    if (tensors_[key].is_null()) reference.refuse("refers to ", quote(key), ", which is not among the tensors");
    return tensor(key);
  }

  std::vector<ValueId> read_ports(const Field& field, const std::vector<ir::Port>& ports, bool has_extras) {
    std::vector<std::string> names;
    for (const ir::Port& port : ports) names.emplace_back(port.name);
    while (has_extras && !field[concat(names.size() - ports.size())].is_null()) {
      names.push_back(concat(names.size() - ports.size()));
    }
    field.allow_only({names.begin(), names.end()});
    std::vector<ValueId> ids;
    for (const std::string& name : names) ids.push_back(field[name].is_null() ? ir::kNone : resolve(field[name]));
    return ids;
  }

  ir::Node read_node(const Field& field) {
    const ir::Op* op = ops::find_op(field["tag"].text());
    if (op == nullptr) field["tag"].refuse("is ", quote(field["tag"].text()), ", which names no operation");
    std::vector<std::string_view> keys = {"tag", "name", "compute_data_type", "inputs", "outputs", "engines"};
    if (op->has_extra_inputs && !is_subgraph_) keys.emplace_back("subgraph");
    for (const ir::AttributeSpec& spec : op->attributes) keys.push_back(spec.name);
    field.allow_only(keys);

    ir::Node node(*op);
    field["name"].read(node.name);
    field["compute_data_type"].read(node.compute_type);
    field["engines"].read(node.engines);
    node.inputs = read_ports(field["inputs"], op->inputs, op->has_extra_inputs);
    node.outputs = read_ports(field["outputs"], op->outputs, false);
    for (size_t i = 0; i < op->attributes.size(); ++i) {
      node.attributes[i] = read_attribute(field[std::string(op->attributes[i].name)], op->attributes[i]);
    }
    if (const Field subgraph = field["subgraph"]; !subgraph.is_null()) {
      subgraph.allow_only({"nodes", "tensors"});
      node.subgraph = std::make_shared<const ir::Graph>(GraphReader(subgraph, true).read());
    }
    return node;
  }

  Field nodes_;
  Field tensors_;
  bool is_subgraph_;
  ir::Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

ir::Description read_description(const Field& root) {
  if (const Field version = root["json_version"]; !version.is_null() && version.text() != kJsonVersion) {
    version.refuse("is ", quote(version.text()), "; this release of opgraph reads ", quote(kJsonVersion));
  }
  if (const Field fault = root["fault"]; !fault.is_null())
    fault.refuse("says that it is not a whole graph: ", fault.text());
  root.allow_only({"json_version", "cudnn_backend_version", "cudnn_frontend_version", "context", "nodes", "tensors"});
  if (root["nodes"].is_null()) root["nodes"].refuse("is missing");

  ir::Settings settings;
  const Field context = root["context"];
  context.allow_only({"name", "io_data_type", "intermediate_data_type", "compute_data_type", "sm_count",
                      "is_dynamic_shape_enabled", "is_override_shape_enabled", "allow_tf32", "engines"});
  context["name"].read(settings.name);
  context["io_data_type"].read(settings.io_type);
  context["intermediate_data_type"].read(settings.intermediate_type);
  context["compute_data_type"].read(settings.compute_type);
  context["sm_count"].read(settings.sm_count);
  context["is_dynamic_shape_enabled"].read(settings.is_dynamic_shape_enabled);
  context["is_override_shape_enabled"].read(settings.is_override_shape_enabled);
  context["allow_tf32"].read(settings.should_allow_tf32);
  context["engines"].read(settings.engines);
  return {std::move(settings), GraphReader(root, false).read()};
}

ir::Description description_from_json(std::string_view text) {
  const Json json = parse(text, "graph description");
  return read_description({json, "description"});
}

}  // namespace opgraph::format
