// From the caller's tensors and attributes to the IR.
#include <algorithm>
#include <unordered_map>

#include "api/declaration.h"
#include "api/tensor.h"
#include "core/error.h"

namespace opgraph::api {
namespace {

template <class Spec>
size_t position(const ir::Node& node, const std::vector<Spec>& specs, std::string_view name, const char* what) {
  const auto found = std::ranges::find(specs, name, &Spec::name);
  if (found == specs.end()) fail(ErrorCode::INVALID_VALUE, node.label(), " has no ", what, ' ', quote(name));
  return found - specs.begin();
}

ir::Attribute to_attribute(const ir::Node& node, const ir::AttributeSpec& spec, const Attributes::Value& value) {
  using enum ir::AttributeKind;
  if (const auto* list = std::get_if<Dims>(&value); list != nullptr && spec.kind == LIST) return *list;
  if (const auto* real = std::get_if<double>(&value); real != nullptr && spec.kind == REAL) return *real;
  if (const auto* flag = std::get_if<bool>(&value); flag != nullptr && spec.kind == FLAG) return *flag;
  if (const auto* enumerator = std::get_if<std::string>(&value)) {
    if (const auto index = index_of_item(spec.enumerators, *enumerator)) return *index;
  }
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    if (spec.kind == FLAG) return *integer != 0;
    if (spec.kind == REAL) return static_cast<double>(*integer);
    if (spec.kind == INTEGER || (spec.kind == ENUMERATOR && item_at(spec.enumerators, *integer) != "?")) {
      return *integer;
    }
  }
  fail(ErrorCode::INVALID_VALUE, node.label(), " was given a value that its attribute ", spec.name, " cannot have");
}

/// Gives each tensor one value of `graph`, in the order in which it meets them.
class Translator {
 public:
  ir::Graph graph;
  std::vector<TensorPtr> tensors;

  ir::ValueId add(const TensorPtr& tensor) {
    if (!tensor) return ir::kNone;
    if (const auto found = ids_.find(tensor.get()); found != ids_.end()) return found->second;
    const ir::ValueId id = graph.add(TensorAccess::to_value(*tensor));
    ids_.emplace(tensor.get(), id);
    tensors.push_back(tensor);
    const ir::ValueId offset = add(tensor->get_ragged_offset());
    graph[id].ragged_offset = offset;
    return id;
  }

  void add(const Node& declared) {
    const Attributes& attributes = declared.attributes;
    ir::Node node(*declared.op, attributes.name);
    node.compute_type = attributes.compute_data_type;
    node.engines = attributes.engines;
    for (const auto& [key, value] : attributes.values) {
      const size_t index = position(node, node.op->attributes, key, "attribute");
      node.attributes[index] = to_attribute(node, node.op->attributes[index], value);
    }
    node.inputs = add_ports(node, node.op->inputs, attributes.inputs);
    add_extra_inputs(node, attributes.extra_inputs);
    if (declared.modifier) add_modifier(node, *declared.modifier);
    node.outputs = add_ports(node, node.op->outputs, attributes.outputs);
    graph.nodes.push_back(std::move(node));
  }

 private:
  std::vector<ir::ValueId> add_ports(const ir::Node& node, const std::vector<ir::Port>& specs,
                                     const std::map<PortName, TensorPtr>& ports) {
    std::vector<TensorPtr> ordered(specs.size());
    for (const auto& [port, tensor] : ports) {
      if (tensor) ordered[position(node, specs, port.text, "port")] = tensor;
    }
    std::vector<ir::ValueId> ids(ordered.size());
    std::ranges::transform(ordered, ids.begin(), [&](const TensorPtr& tensor) { return add(tensor); });
    return ids;
  }

  void add_extra_inputs(ir::Node& node, const std::vector<TensorPtr>& inputs) {
    for (const TensorPtr& input : inputs) {
      require(node.op->has_extra_inputs, ErrorCode::INVALID_VALUE, node.label(), " takes no extra inputs");
      require(input != nullptr, ErrorCode::ATTRIBUTE_NOT_SET, node.label(), ": input ", node.extra_inputs().size(),
              " is null");
      node.inputs.push_back(add(input));
    }
  }

  void add_modifier(ir::Node& node, const Modifier& modifier) {
    Translator inner;
    for (const TensorPtr& end : modifier.ends) inner.add(end);
    for (const Node& inner_node : modifier.nodes) inner.add(inner_node);

    const ir::Uses uses(inner.graph);
    for (ir::ValueId id = 0; id < std::ssize(inner.tensors); ++id) {
      ir::Value& value = inner.graph[id];
      const auto* end = std::ranges::find(modifier.ends, inner.tensors[id]);
      if (end != modifier.ends.end()) {
        value = {.name = value.name, .storage = ir::Storage::DEVICE, .uid = end - modifier.ends.begin()};
      } else if (uses.producer[id] == ir::kNone) {
        const int64_t uid = ops::kFirstCapture + std::ssize(node.extra_inputs());
        value = {.name = value.name, .storage = ir::Storage::DEVICE, .uid = uid};
        node.inputs.push_back(add(inner.tensors[id]));
      } else {
        decline_unless(value.is_virtual(), node.label(), ": its score modifier marks ", inner.graph.label(id),
                       " as an output; what a modifier computes must be virtual");
        value.uid.reset();
      }
    }
    node.subgraph = std::make_shared<const ir::Graph>(std::move(inner.graph));
  }

  std::unordered_map<const Tensor*, ir::ValueId> ids_;
};

}  // namespace

Translation translate(const Declaration& declaration) {
  Translator translator;
  for (const TensorPtr& tensor : declaration.tensors) translator.add(tensor);
  for (const Node& node : declaration.nodes) translator.add(node);
  return {{declaration.settings, std::move(translator.graph)}, std::move(translator.tensors)};
}

}  // namespace opgraph::api
