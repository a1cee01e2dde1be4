#include "ops/rows.h"

namespace opgraph::ops {
namespace {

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
};

const ir::Op kConvDgrad = {
    .tag = "CONV_DGRAD",
    .name = "conv_dgrad",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"DY"}, {"W"}},
    .outputs = {{"DX"}},
    .attributes = convolution_attributes(),
};

const ir::Op kConvWgrad = {
    .tag = "CONV_WGRAD",
    .name = "conv_wgrad",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = {{"DY"}, {"X"}},
    .outputs = {{"DW"}},
    .attributes = convolution_attributes(),
};

}  // namespace opgraph::ops
