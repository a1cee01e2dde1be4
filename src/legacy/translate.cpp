#include "legacy/translate.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "api/boundary.h"
#include "api/new_node.h"
#include "legacy/descriptor.h"
#include "legacy/ragged.h"
#include "ops/rows.h"

namespace opgraph::legacy {
namespace {

using enum ErrorCode;
using Operations = std::vector<const OperationDescriptor*>;

/// Whether two descriptions read the same elements from one buffer.
bool is_same_view(const Tensor& a, const Tensor& b) {
  const auto view = [](const Tensor& tensor) {
    Dims strides = tensor.get_stride();
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (tensor.get_dim()[axis] == 1) strides[axis] = 0;
    }
    const TensorPtr offset = tensor.get_ragged_offset();
    return std::tuple(tensor.get_dim(), strides, tensor.get_data_type(), tensor.get_vector_count(),
                      tensor.get_is_virtual(), tensor.get_is_pass_by_value(), offset ? offset->get_uid() : -1);
  };
  return view(a) == view(b);
}

/// The virtual tensor that holds the same elements, with its vectors taken apart.
Tensor virtual_form(const Tensor& declared) {
  Dims dims = declared.get_dim();
  Dims strides = declared.get_stride();
  if (declared.get_vector_count() > 1) {
    require(is_addressable({declared.get_vector_count(), dims[declared.get_vector_dimension()]}, {}, 64), INVALID_VALUE,
            "tensor ", quote(declared.get_name()), " is too large to address");
    dims[declared.get_vector_dimension()] *= declared.get_vector_count();
    strides.clear();
  }
  Tensor tensor;
  tensor.set_name(declared.get_name()).set_data_type(declared.get_data_type()).set_is_virtual(true);
  return tensor.set_dim(dims).set_stride(strides);
}

/// A convolution's tensors may have an axis for the groups: [N, G, C, ...], and [G, K, C, ...] for the filter.
Dims without_group_axis(const OperationDescriptor& operation, std::string_view port, Dims dims) {
  const auto* settings = static_cast<const SettingsDescriptor*>(operation.settings.get());
  const bool is_convolution = settings != nullptr && settings->kind == DescriptorType::CONVOLUTION_DESCRIPTOR;
  if (!is_convolution || std::ssize(dims) != settings->spatial_rank + 3 || !is_addressable(dims, {}, 64)) return dims;
  const auto groups = dims.begin() + (port.ends_with('W') ? 0 : 1);
  groups[1] *= groups[0];
  dims.erase(groups);
  return dims;
}

bool is_blended(const OperationDescriptor& operation, std::string_view port) {
  using namespace ops;
  const auto rows = {&kConvFprop, &kConvDgrad, &kConvWgrad, &kResample, &kResampleBackward};
  return std::ranges::count(rows, operation.op) > 0 && port == operation.op->outputs.front().name;
}

double operand_factor(const OperationDescriptor& operation, std::string_view port) {
  if (operation.op != &ops::kPointwise || port == "IN_2") return 1;
  const std::string_view x_port = operation.tag.ends_with("_BWD") ? "IN_1" : "IN_0";
  return port == x_port ? operation.alpha : operation.alpha2;
}

class Translator {
 public:
  /// Its operands are read first, so an operation that writes the id that it reads works in place.
  void add(const OperationDescriptor& operation) {
    check_dropout(operation);
    Attributes node = operation.node;
    scaling_type_ = node.compute_data_type == DataType::DOUBLE ? DataType::DOUBLE : DataType::FLOAT;
    for (auto& [port, tensor] : node.inputs) {
      const Dims dims = virtual_form(*tensor).get_dim();
      tensor = scaled(read(*tensor), operand_factor(operation, port.text));
      tensor = reshaped(tensor, dims, without_group_axis(operation, port.text, dims));
    }
    for (TensorPtr& peer : node.extra_inputs) peer = read(*peer);
    for (auto& [port, tensor] : node.outputs) {
      const Dims dims = without_group_axis(operation, port.text, virtual_form(*tensor).get_dim());
      tensor = std::make_shared<Tensor>(Tensor().set_name(tensor->get_name()).set_is_virtual(true).set_dim(dims));
    }
    api::NewNode(&result_.graph, *operation.op, node, {});

    for (const auto& [port, declared] : operation.node.outputs) {
      TensorPtr value = node.outputs.at(port);
      value = reshaped(value, value->get_dim(), virtual_form(*declared).get_dim());
      if (is_blended(operation, port.text)) value = blended(operation, value, *declared);
      write(*declared, value, operation);
    }
  }

  Translation finish() && {
    api::rethrow(result_.graph.validate());
    return std::move(result_);
  }

 private:
  struct Known {
    Tensor declared;
    TensorPtr value;
    const OperationDescriptor* maker = nullptr;
  };

  Tensor argument(Tensor declared) {
    if (const TensorPtr offset = declared.get_ragged_offset()) declared.set_ragged_offset(read(*offset));
    result_.ids.push_back(declared.get_uid());
    const int64_t alignment = declared.get_alignment();
    return declared.set_uid(std::ssize(result_.ids) - 1).set_alignment(alignment & -alignment);
  }

  /// What the tensor's buffer holds when the plan starts.
  TensorPtr load(const Tensor& declared) {
    TensorPtr buffer = result_.graph.tensor(argument(declared));
    if (!declared.get_ragged_offset()) return buffer;
    TensorPtr dense = unpack_ragged(result_.graph, buffer);
    *dense = virtual_form(declared);
    return dense;
  }

  /// An input may be described in several ways, such as a matrix and its transpose.
  TensorPtr read(const Tensor& declared) {
    if (const auto found = made_.find(declared.get_uid()); found != made_.end()) {
      const Known& known = found->second;
      if (is_same_view(known.declared, declared)) return known.value;
      fail(INVALID_VALUE, "tensor ", quote(declared.get_name()), " is read by another description than ",
           known.maker->tag, " makes it by; give that one its own id, and add a reshape");
    }
    require(!declared.get_is_virtual(), INVALID_VALUE, "tensor ", quote(declared.get_name()),
            " is virtual, but no operation makes it");
    for (const Known& known : loaded_[declared.get_uid()]) {
      if (is_same_view(known.declared, declared) && !declared.get_value()) return known.value;
    }
    TensorPtr value = load(declared);
    loaded_[declared.get_uid()].push_back({declared, value});
    return value;
  }

  /// Gives a result, which is still blank, its description.
  void write(const Tensor& declared, const TensorPtr& value, const OperationDescriptor& maker) {
    const bool is_ragged = !declared.get_is_virtual() && declared.get_ragged_offset();
    *value = declared.get_is_virtual() || is_ragged ? virtual_form(declared) : argument(declared);
    if (is_ragged) pack_ragged(result_.graph, value, argument(declared));
    made_[declared.get_uid()] = {declared, value, &maker};
  }

  TensorPtr apply(PointwiseMode mode, const TensorPtr& a, const TensorPtr& b) {
    return result_.graph.pointwise(a, b, PointwiseAttributes().set_mode(mode).set_compute_data_type(scaling_type_));
  }

  TensorPtr scaled(const TensorPtr& x, double factor) {
    if (factor == 1) return x;
    return apply(PointwiseMode::MUL, x, std::make_shared<Tensor>(Number::of(scaling_type_, factor)));
  }

  TensorPtr blended(const OperationDescriptor& operation, const TensorPtr& result, const Tensor& declared) {
    TensorPtr fresh = scaled(result, operation.alpha);
    if (operation.beta == 0) return fresh;
    require(!declared.get_is_virtual(), INVALID_VALUE, operation.tag, " has beta = ", operation.beta,
            ", but its output ", quote(declared.get_name()), " is virtual and so holds nothing to add");
    return apply(PointwiseMode::ADD, fresh, scaled(load(declared), operation.beta));
  }

  TensorPtr reshaped(const TensorPtr& x, const Dims& from, const Dims& to) {
    if (from == to) return x;
    return result_.graph.reshape(x, ReshapeAttributes().set_dim(to).set_reshape_mode(ReshapeMode::LOGICAL));
  }

  /// cuDNN's attention for short sequences saves such a product as the undropped probabilities with the mask in their
  /// signs, and the backward graphs written for it count on that. The product itself would give wrong gradients.
  void check_dropout(const OperationDescriptor& operation) const {
    if (operation.op != &ops::kPointwise || operation.tag != "MUL") return;
    const Tensor& product = *operation.node.outputs.begin()->second;
    if (product.get_is_virtual() || product.get_reordering_type() != TensorReordering::F16x16) return;
    for (const auto& [port, operand] : operation.node.inputs) {
      const auto found = made_.find(operand->get_uid());
      decline_unless(found == made_.end() || found->second.maker->op != &ops::kRng, "tensor ",
                     quote(product.get_name()),
                     " saves dropout in the layout F16x16, where cuDNN hides the mask in a way of its own; draw the "
                     "mask again in the backward graph, or use Graph::sdpa");
    }
  }

  Translation result_;
  // Both by id.
  std::unordered_map<int64_t, Known> made_;
  std::unordered_map<int64_t, std::vector<Known>> loaded_;
  DataType scaling_type_ = DataType::FLOAT;  ///< of the current operation's alpha and beta
};

/// The ids of all that an operation reads.
Integers source_ids(const OperationDescriptor& operation) {
  Integers ids;
  for (const auto& [port, tensor] : operation.node.inputs) ids.push_back(tensor->get_uid());
  for (const auto* ports : {&operation.node.inputs, &operation.node.outputs}) {
    for (const auto& [port, tensor] : *ports) {
      if (const TensorPtr offset = tensor->get_ragged_offset()) ids.push_back(offset->get_uid());
    }
  }
  return ids;
}

/// An order in which the operations can run; the given one, if that will do.
Operations in_running_order(const Operations& given) {
  std::unordered_map<int64_t, size_t> makers;
  for (size_t index = 0; index < given.size(); ++index) {
    for (const auto& [port, tensor] : given[index]->node.outputs) {
      const auto [other, is_new] = makers.emplace(tensor->get_uid(), index);
      require(is_new, INVALID_VALUE, "tensor ", quote(tensor->get_name()), " is made by both ",
              given[other->second]->tag, " and ", given[index]->tag);
    }
  }
  std::vector<std::vector<size_t>> readers(given.size());
  std::vector<int> wait_counts(given.size());
  std::set<size_t> ready;
  for (size_t index = 0; index < given.size(); ++index) {
    for (const int64_t id : source_ids(*given[index])) {
      const auto maker = makers.find(id);
      if (maker == makers.end() || maker->second == index) continue;
      readers[maker->second].push_back(index);
      ++wait_counts[index];
    }
    if (wait_counts[index] == 0) ready.insert(index);
  }
  Operations order;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    order.push_back(given[index]);
    for (const size_t reader : readers[index]) {
      if (--wait_counts[reader] == 0) ready.insert(reader);
    }
  }
  require(order.size() == given.size(), INVALID_VALUE, given.size() - order.size(),
          " operations wait for results that are made in a cycle; to work in place, give one buffer two ids");
  return order;
}

}  // namespace

Translation translate(const GraphDescriptor& descriptor) {
  Operations operations;
  for (const DescriptorPtr& operation : descriptor.operations) {
    operations.push_back(&finalized<OperationDescriptor>(operation, concat("operation ", operations.size())));
  }
  Translator translator;
  for (const OperationDescriptor* operation : in_running_order(operations)) translator.add(*operation);
  Translation translation = std::move(translator).finish();
  translation.graph.set_dynamic_shape_enabled(descriptor.is_dynamic_shape_enabled);
  translation.graph.set_override_shape_enabled(descriptor.is_override_shape_enabled);
  return translation;
}

void check_alone(const OperationDescriptor& operation) {
  OperationDescriptor alone = operation;
  for (auto& [port, tensor] : alone.node.inputs) {
    if (!tensor->get_is_virtual()) continue;
    tensor = std::make_shared<Tensor>(*tensor);
    tensor->set_is_virtual(false).set_ragged_offset(nullptr).set_reordering_type(TensorReordering::NONE);
  }
  Translator translator;
  translator.add(alone);
  std::move(translator).finish();
}

}  // namespace opgraph::legacy
