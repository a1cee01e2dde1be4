#include <algorithm>

#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// The ports that play the parts of the forward op's image, filter and result.
struct ConvolutionPorts {
  std::string_view x, w, y;
};

ConvolutionPorts convolution_ports(const ir::Node& node) {
  if (node.is(kConvFprop)) return {"X", "W", "Y"};
  return node.is(kConvDgrad) ? ConvolutionPorts{"DX", "W", "DY"} : ConvolutionPorts{"X", "DW", "DY"};
}

Dims spatial_attribute(const Inference& in, std::string_view name, size_t spatial_rank, int64_t least) {
  auto entries = in.node().get<Dims>(name);
  in.check_value(entries.size() == spatial_rank && std::ranges::min(entries) >= least, name, ' ', entries, " needs ",
                 spatial_rank, " entries, each ", least, " or more");
  return entries;
}

void check_groups(const Inference& in, const ConvolutionPorts& ports) {
  const int64_t channel_count = in[ports.x].dims[1];
  const Dims& w = in[ports.w].dims;
  if (channel_count == 0 && w[1] == 0) return;
  in.check_shape(channel_count > 0 && w[1] > 0 && channel_count % w[1] == 0, in.mention(ports.x), " has ",
                 channel_count, " channels, which must be a multiple of the ", w[1], " that ", in.mention(ports.w),
                 " takes");
  const int64_t group_count = channel_count / w[1];
  in.check_shape(w[0] % group_count == 0, in.mention(ports.w), " has ", w[0],
                 " filters, which must be a multiple of the ", group_count, " groups");
}

Dims convolved_dims(const Inference& in, const ConvolutionPorts& ports) {
  const Dims& x = in[ports.x].dims;
  const Dims& w = in[ports.w].dims;
  const size_t spatial_rank = x.size() - 2;
  const Dims pre = spatial_attribute(in, "pre_padding", spatial_rank, 0);
  const Dims post = spatial_attribute(in, "post_padding", spatial_rank, 0);
  const Dims stride = spatial_attribute(in, "stride", spatial_rank, 1);
  const Dims dilation = spatial_attribute(in, "dilation", spatial_rank, 1);
  Dims dims = {x[0], w[0]};
  for (size_t axis = 0; axis < spatial_rank; ++axis) {
    const int64_t padded = x[axis + 2] + pre[axis] + post[axis];
    const int64_t taps = w[axis + 2];
    in.check_shape(taps > 0 && padded > 0 && taps - 1 <= (padded - 1) / dilation[axis], in.mention(ports.w),
                   " with dilation ", dilation, " does not fit in the padded ", in.mention(ports.x), " on axis ",
                   axis + 2);
    dims.push_back((padded - dilation[axis] * (taps - 1) - 1) / stride[axis] + 1);
  }
  return dims;
}

void infer_convolution(Inference& in) {
  const ConvolutionPorts ports = convolution_ports(in.node());
  const std::string_view output = in.node().op->outputs[0].name;
  if (output != ports.y) {
    in.check_set(!in[output].dims.empty(), in.mention(output), " has no dims; they cannot be inferred, so set them");
    in.give_channels_last(output, in[output].dims);
  }
  in.check_rank(ports.x, 3, 5);
  in.check_rank(ports.w, in[ports.x].rank(), in[ports.x].rank());
  check_groups(in, ports);
  const Dims dims = convolved_dims(in, ports);
  if (output == ports.y) in.give_channels_last(output, dims);
  in.check_dims(ports.y, dims);
}

double convolution_operation_count(const ir::Graph& graph, const ir::Node& node) {
  const Dims& w = graph[node.is(kConvWgrad) ? node.outputs[0] : node.inputs[1]].dims;
  const Dims& y = graph[node.is(kConvFprop) ? node.outputs[0] : node.inputs[0]].dims;
  return 2 * static_cast<double>(volume(y)) * static_cast<double>(volume(Dims(w.begin() + 1, w.end())));
}

std::vector<ir::AttributeSpec> convolution_attributes() {
  return {required(list("pre_padding")), required(list("post_padding")), required(list("stride")),
          required(list("dilation")), choice("math_mode", ConvolutionMode::CROSS_CORRELATION)};
}

}  // namespace

const ir::Op kConvFprop = {
    .tag = "CONV_FPROP",
    .name = "conv_fprop",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"X"}, {"W"}},
    .outputs = {{"Y"}},
    .attributes = convolution_attributes(),
    .infer = infer_convolution,
    .operation_count = convolution_operation_count,
};

const ir::Op kConvDgrad = {
    .tag = "CONV_DGRAD",
    .name = "conv_dgrad",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"DY"}, {"W"}},
    .outputs = {{"DX"}},
    .attributes = convolution_attributes(),
    .infer = infer_convolution,
    .operation_count = convolution_operation_count,
};

const ir::Op kConvWgrad = {
    .tag = "CONV_WGRAD",
    .name = "conv_wgrad",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"DY"}, {"X"}},
    .outputs = {{"DW"}},
    .attributes = convolution_attributes(),
    .infer = infer_convolution,
    .operation_count = convolution_operation_count,
};

}  // namespace opgraph::ops
