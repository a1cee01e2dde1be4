#include "engines/cudnn/pointwise.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/error.h"
#include "ops/ops.h"
#include "ops/pointwise.h"

namespace opgraph::cudnn {
namespace {

struct Mode {
  PointwiseMode ours;
  cudnnPointwiseMode_t theirs;
  bool is_backward = false;
};

constexpr std::array<Mode, 14> kModes = {{
    {PointwiseMode::IDENTITY, CUDNN_POINTWISE_IDENTITY},
    {PointwiseMode::ADD, CUDNN_POINTWISE_ADD},
    {PointwiseMode::SUB, CUDNN_POINTWISE_SUB},
    {PointwiseMode::MUL, CUDNN_POINTWISE_MUL},
    {PointwiseMode::DIV, CUDNN_POINTWISE_DIV},
    {PointwiseMode::RELU_FWD, CUDNN_POINTWISE_RELU_FWD},
    {PointwiseMode::TANH_FWD, CUDNN_POINTWISE_TANH_FWD},
    {PointwiseMode::SIGMOID_FWD, CUDNN_POINTWISE_SIGMOID_FWD},
    {PointwiseMode::GELU_FWD, CUDNN_POINTWISE_GELU_FWD},
    {PointwiseMode::GELU_APPROX_TANH_FWD, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD},
    {PointwiseMode::SWISH_FWD, CUDNN_POINTWISE_SWISH_FWD},
    {PointwiseMode::RELU_BWD, CUDNN_POINTWISE_RELU_BWD, true},
    {PointwiseMode::TANH_BWD, CUDNN_POINTWISE_TANH_BWD, true},
    {PointwiseMode::SIGMOID_BWD, CUDNN_POINTWISE_SIGMOID_BWD, true},
}};

const Mode& mode_of(const ir::Node& node) {
  decline_unless(node.is(ops::kPointwise), "it does not fuse ", node.label());
  const auto ours = node.get<PointwiseMode>("mode");
  const auto* mode = std::ranges::find(kModes, ours, &Mode::ours);
  decline_unless(mode != kModes.end(), "it does not fuse the mode ", ours);
  return *mode;
}

bool is_relu(const Mode& mode) { return mode.ours == PointwiseMode::RELU_FWD || mode.ours == PointwiseMode::RELU_BWD; }
bool commutes(const Mode& mode) { return mode.ours == PointwiseMode::ADD || mode.ours == PointwiseMode::MUL; }

/// cuDNN's default parameters are those of the plain ReLU and of SiLU.
bool has_default_parameters(const ir::Node& node, const Mode& mode) {
  const std::vector<double> parameters = ops::formula_parameters(node);
  if (is_relu(mode)) return parameters == std::vector<double>{0, std::numeric_limits<double>::infinity(), 0};
  return mode.ours != PointwiseMode::SWISH_FWD || parameters == std::vector<double>{1};
}

}  // namespace

bool is_float_scalar(const ir::Value& value) {
  return volume(value.dims) == 1 && (value.is_constant() || (value.is_argument() && value.type == DataType::FLOAT));
}

void check_pointwise(const ir::Graph& graph, const ir::Node& node) {
  const Mode& mode = mode_of(node);
  const ir::Value& result = graph[node.outputs[0]];
  decline_unless(node.compute_type == DataType::FLOAT, node.label(), " computes in ", node.compute_type, ", not FLOAT");
  decline_unless(!result.is_virtual() || may_keep_precision(result.type), node.label(), " rounds to ", result.type);
  decline_unless(has_default_parameters(node, mode), node.label(), " has parameters other than the usual ones");
  // Only the second operand of a forward mode may broadcast.
  const auto is_whole = [&](ir::ValueId id) { return graph[id].dims == result.dims && !graph[id].is_constant(); };
  const std::vector<ir::ValueId> operands = ir::connected(node.inputs);
  const bool fits = mode.is_backward ? std::ranges::all_of(operands, is_whole)
                    : commutes(mode) ? std::ranges::any_of(operands, is_whole)
                                     : is_whole(operands[0]);
  decline_unless(fits, "an operand of ", node.label(), " broadcasts where cuDNN needs it whole");
}

Tensor add_pointwise(OperationGraph& graph, const ir::Node& node, std::vector<Tensor> operands, const Tensor& result) {
  const Mode& mode = mode_of(node);
  Descriptor settings = pointwise_settings(mode.theirs, DataType::FLOAT);
  if (is_relu(mode)) settings.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  settings.finalize("describe a pointwise mode");
  if (commutes(mode) && operands[0].dims != result.dims) std::swap(operands[0], operands[1]);
  if (!mode.is_backward) return graph.pointwise(settings, operands, result);
  graph.add(Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, operands[0].descriptor)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operands[1].descriptor)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, result.descriptor));
  return result;
}

}  // namespace opgraph::cudnn
