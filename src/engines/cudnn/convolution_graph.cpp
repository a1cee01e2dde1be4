// A convolution and its epilogue, in cuDNN's terms.
#include <map>

#include "engines/cudnn/convolution.h"
#include "engines/cudnn/pointwise.h"
#include "ops/ops.h"

namespace opgraph::cudnn {
namespace {

/// The names of a convolution's parts, which differ between the three directions.
struct Ports {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name settings, first, second, result, alpha;
};

Ports ports_of(const ir::Node& node) {
  if (node.is(ops::kConvFprop)) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA};
  }
  if (node.is(ops::kConvDgrad)) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA};
}

/// cuDNN has no convolution over one axis, so such a one gains a height of 1.
Dims with_height(Dims dims) {
  if (dims.size() == 3) dims.insert(dims.begin() + 2, 1);
  return dims;
}

Descriptor convolution_settings(const ir::Node& node) {
  const auto spatial = [&](std::string_view name, int64_t for_height) {
    Dims values = node.get<Dims>(name);
    if (values.size() == 1) values.insert(values.begin(), for_height);
    return values;
  };
  const bool is_flipped = node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CONVOLUTION;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, to_cudnn(node.compute_type))
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, is_flipped ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(spatial("stride", 1).size()))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial("pre_padding", 0))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial("post_padding", 0))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial("dilation", 1))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial("stride", 1))
      .finalize("describe a convolution");
}

/// A tensor that fits both layouts, having axes of size 1, is described in that of the others.
Tensor describe(OperationGraph& graph, const ir::Value& value, bool prefers_channels_last) {
  const Dims dims = with_height(value.dims);
  if (value.is_constant() || value.storage == ir::Storage::HOST) return graph.scalar(value, dims.size());
  const bool is_channels_last =
      prefers_channels_last || !is_packed(value.dims, value.strides, row_major_order(value.rank()));
  const Dims strides =
      packed_strides(dims, is_channels_last ? channels_last_order(dims.size()) : row_major_order(dims.size()));
  return value.is_virtual() ? graph.intermediate(DataType::FLOAT, dims, strides) : graph.bound(value, dims, strides);
}

}  // namespace

OperationGraph convolution_graph(const ir::Graph& piece) {
  const Convolution conv(piece);
  OperationGraph graph;
  // cuDNN loses track of an argument that is on two ports, so each use of one has a tensor of its own.
  std::map<ir::ValueId, Tensor> intermediates;
  const auto tensor = [&](ir::ValueId id) {
    if (intermediates.contains(id)) return intermediates.at(id);
    Tensor described = describe(graph, piece[id], conv.is_channels_last());
    if (piece[id].is_virtual()) intermediates.emplace(id, described);
    return described;
  };

  const Ports ports = ports_of(conv.node);
  Descriptor operation(ports.operation);
  // Unless the factor is set, and in this type, some of cuDNN's engines take it as 0.
  if (conv.node.compute_type == DataType::DOUBLE) {
    operation.set(ports.alpha, 1.0);
  } else {
    operation.set(ports.alpha, 1.0F);
  }
  graph.add(operation.set(ports.settings, convolution_settings(conv.node))
                .set(ports.first, tensor(conv.node.inputs[0]).descriptor)
                .set(ports.second, tensor(conv.node.inputs[1]).descriptor)
                .set(ports.result, tensor(conv.node.outputs[0]).descriptor));
  for (const ir::Node& node : std::span(piece.nodes).subspan(1)) {
    std::vector<Tensor> operands;
    for (const ir::ValueId id : ir::connected(node.inputs)) operands.push_back(tensor(id));
    add_pointwise(graph, node, operands, tensor(node.outputs[0]));
  }
  return graph;
}

}  // namespace opgraph::cudnn
