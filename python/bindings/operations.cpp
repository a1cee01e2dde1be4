// Adds a node by the name of its operation. Python fills in the untyped `Attributes`, so that no setter is bound.
#include <pybind11/functional.h>

#include <functional>
#include <map>
#include <string_view>
#include <type_traits>
#include <utility>

#include "bindings.h"

namespace opgraph::python {
namespace {

using Results = std::vector<TensorPtr>;

struct Node {
  std::vector<TensorPtr> operands;
  Attributes attributes;
  ScoreModifier score_mod;
  ScoreModifier score_mod_bprop;

  /// The argument at `position` of a Graph method, whose parameters are its operands and then its attributes.
  template <class Parameter>
  Parameter argument(size_t position) const {
    if constexpr (std::is_same_v<Parameter, TensorPtr>) {
      return position < operands.size() ? operands[position] : nullptr;
    } else if constexpr (std::is_same_v<Parameter, std::vector<TensorPtr>>) {
      return operands;
    } else {
      Parameter typed;
      static_cast<Attributes&>(typed) = attributes;
      if constexpr (requires { typed.score_mod; }) typed.score_mod = score_mod;
      if constexpr (requires { typed.score_mod_bprop; }) typed.score_mod_bprop = score_mod_bprop;
      return typed;
    }
  }
};

using Operation = std::function<Results(Graph&, const Node&)>;

template <class Result, class... Parameters>
Operation operation(Result (Graph::*method)(Parameters...)) {
  return [method](Graph& graph, const Node& node) -> Results {
    const Result result = [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      return (graph.*method)(node.argument<std::remove_cvref_t<Parameters>>(kPositions)...);
    }(std::index_sequence_for<Parameters...>());
    if constexpr (std::is_same_v<Result, TensorPtr>) {
      return {result};
    } else {
      return {result.begin(), result.end()};
    }
  };
}

const std::map<std::string_view, Operation>& operations() {
  static const std::map<std::string_view, Operation> table = {
      {"adalayernorm", operation(&Graph::adalayernorm)},
      {"adalayernorm_backward", operation(&Graph::adalayernorm_backward)},
      {"all_gather", operation(&Graph::all_gather)},
      {"all_reduce", operation(&Graph::all_reduce)},
      {"batchnorm", operation(&Graph::batchnorm)},
      {"batchnorm_backward", operation(&Graph::batchnorm_backward)},
      {"batchnorm_inference", operation(&Graph::batchnorm_inference)},
      {"block_scale_dequantize", operation(&Graph::block_scale_dequantize)},
      {"block_scale_quantize", operation(&Graph::block_scale_quantize)},
      {"bn_finalize", operation(&Graph::bn_finalize)},
      {"causal_conv1d", operation(&Graph::causal_conv1d)},
      {"causal_conv1d_backward", operation(&Graph::causal_conv1d_backward)},
      {"concatenate", operation(&Graph::concatenate)},
      {"conv_dgrad", operation(&Graph::conv_dgrad)},
      {"conv_fprop", operation(&Graph::conv_fprop)},
      {"conv_wgrad", operation(&Graph::conv_wgrad)},
      {"dbn_weight", operation(&Graph::dbn_weight)},
      {"diagonal_band_mask", operation(&Graph::diagonal_band_mask)},
      {"gather", operation(&Graph::gather)},
      {"genstats", operation(&Graph::genstats)},
      {"group_norm", operation(&Graph::group_norm)},
      {"instancenorm", operation(&Graph::instancenorm)},
      {"instancenorm_backward", operation(&Graph::instancenorm_backward)},
      {"layernorm", operation(&Graph::layernorm)},
      {"layernorm_backward", operation(&Graph::layernorm_backward)},
      {"matmul", operation(&Graph::matmul)},
      {"moe_grouped_matmul", operation(&Graph::moe_grouped_matmul)},
      {"moe_grouped_matmul_bwd", operation(&Graph::moe_grouped_matmul_bwd)},
      {"pad", operation(&Graph::pad)},
      {"pointwise",
       operation(py::overload_cast<TensorPtr, TensorPtr, TensorPtr, const PointwiseAttributes&>(&Graph::pointwise))},
      {"reduce_scatter", operation(&Graph::reduce_scatter)},
      {"reduction", operation(&Graph::reduction)},
      {"resample", operation(&Graph::resample)},
      {"reshape", operation(&Graph::reshape)},
      {"rmsnorm", operation(&Graph::rmsnorm)},
      {"rmsnorm_backward", operation(&Graph::rmsnorm_backward)},
      {"rng", operation(&Graph::rng)},
      {"rope", operation(&Graph::rope)},
      {"rope_backward", operation(&Graph::rope_backward)},
      {"scatter", operation(&Graph::scatter)},
      {"sdpa", operation(&Graph::sdpa)},
      {"sdpa_backward", operation(&Graph::sdpa_backward)},
      {"sdpa_fp8", operation<Tensors<4>>(&Graph::sdpa_fp8)},
      {"sdpa_fp8_backward", operation<Tensors<7>>(&Graph::sdpa_fp8_backward)},
      {"sdpa_mxfp8", operation<Tensors<3>>(&Graph::sdpa_fp8)},
      {"sdpa_mxfp8_backward", operation<Tensors<6>>(&Graph::sdpa_fp8_backward)},
      {"slice", operation(&Graph::slice)},
      {"softmax", operation(&Graph::softmax)},
      {"transpose", operation(&Graph::transpose)},
  };
  return table;
}

using Ports = std::map<std::string, TensorPtr>;

Results add_node(Graph& graph, std::string_view operation_name, std::vector<TensorPtr> operands, DataType compute_type,
                 std::string name, std::string engines, const Ports& inputs, const Ports& outputs,
                 std::vector<TensorPtr> extra_inputs, decltype(Attributes::values) values, ScoreModifier score_mod,
                 ScoreModifier score_mod_bprop) {
  Node node{std::move(operands), {}, std::move(score_mod), std::move(score_mod_bprop)};
  Attributes& attributes = node.attributes;
  attributes.name = std::move(name);
  attributes.compute_data_type = compute_type;
  attributes.engines = std::move(engines);
  attributes.extra_inputs = std::move(extra_inputs);
  attributes.values = std::move(values);
  for (const auto& [port, tensor] : inputs) attributes.inputs[port.c_str()] = tensor;
  for (const auto& [port, tensor] : outputs) attributes.outputs[port.c_str()] = tensor;
  return operations().at(operation_name)(graph, node);
}

}  // namespace

void bind_operations(GraphClass& graph) { graph.def("add_node", &add_node); }

}  // namespace opgraph::python
