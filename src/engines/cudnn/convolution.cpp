// Which convolutions cuDNN gets.
#include "engines/cudnn/convolution.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "engines/cudnn/kernel.h"
#include "engines/cudnn/pointwise.h"
#include "ops/ops.h"

namespace opgraph::cudnn {
namespace {

/// How many of cuDNN's best configurations are offered, for mode B and autotuning to choose from.
constexpr int kRankCount = 6;
/// Further down, some of those for a weight gradient lose precision with no note to say so (cuDNN 9.14).
constexpr int kWgradRankCount = 2;

bool has_channels_last(const ir::Value& value) {
  return is_packed(value.dims, value.strides, channels_last_order(value.rank()));
}

bool has_channels_first(const ir::Value& value) {
  return is_packed(value.dims, value.strides, row_major_order(value.rank()));
}

void check_memory(const ir::Graph& piece) {
  for (const ir::ValueId id : piece.arguments()) {
    const ir::Value& value = piece[id];
    decline_unless(has_channels_last(value) || has_channels_first(value), piece.label(id),
                   " is packed neither channels-last nor channels-first");
    decline_unless(volume(value.dims) <= std::numeric_limits<int32_t>::max(), piece.label(id),
                   " has 2^31 elements or more");
  }
}

/// An epilogue or a change of type takes cuDNN's fusing kernels, which move 16 bytes of channels at a time.
void check_fusable(const ir::Graph& piece, const Convolution& conv) {
  decline_unless(conv.is_channels_last(), "with an epilogue or a change of type, the tensors must be channels-last");
  const int64_t multiple = 16 / byte_size(piece[conv.node.inputs[0]].type);
  decline_unless(conv.w.dims[1] % multiple == 0 && conv.w.dims[0] / conv.group_count() % multiple == 0,
                 "with an epilogue or a change of type, a group's channels must be multiples of ", multiple);
  for (const ir::ValueId id : piece.arguments()) {
    decline_unless(piece[id].alignment >= 16 || volume(piece[id].dims) == 1, piece.label(id),
                   " is not aligned to 16 bytes");
  }
}

void check_types(const ir::Graph& piece, const Convolution& conv) {
  const DataType type = piece[conv.node.inputs[0]].type;
  const DataType result = conv.output.type;
  const DataType compute = conv.node.compute_type;
  const bool is_wide = type == DataType::FLOAT || type == DataType::DOUBLE;
  const bool is_forward = conv.node.is(ops::kConvFprop);
  const bool is_known = (is_wide && result == type && compute == type) ||
                        (compute == DataType::FLOAT && (is_16_bit_float(type) || (is_fp8(type) && is_forward)) &&
                         (is_16_bit_float(result) || result == DataType::FLOAT));
  decline_unless(is_known && piece[conv.node.inputs[1]].type == type, "it has no convolution from ", type, " to ",
                 result, " that computes in ", compute);
  decline_unless(!is_wide || piece.nodes.size() == 1, "it fuses no epilogue into a convolution of ", type);
  if (piece.nodes.size() > 1 || result != type) check_fusable(piece, conv);
}

void check_epilogue(const ir::Graph& piece, const Convolution& conv) {
  decline_unless(!conv.node.is(ops::kConvWgrad), "it fuses no epilogue into a weight gradient");
  Dims per_channel(conv.output.rank(), 1);
  per_channel[1] = conv.output.dims[1];
  for (const ir::Node& node : piece.nodes) {
    const ir::Value& result = piece[node.outputs[0]];
    const bool is_last = &node == &piece.nodes.back();
    decline_unless(is_last || (result.is_virtual() && may_keep_precision(result.type)), "it cannot keep or round ",
                   piece.label(node.outputs[0]), " on the way");
    if (&node == &conv.node) continue;
    check_pointwise(piece, node);
    for (const ir::ValueId id : ir::connected(node.inputs)) {
      const ir::Value& operand = piece[id];
      const bool is_tensor = operand.storage == ir::Storage::DEVICE && has_channels_last(operand) &&
                             (operand.dims == per_channel || operand.dims == conv.output.dims) &&
                             (is_16_bit_float(operand.type) || operand.type == DataType::FLOAT);
      decline_unless(operand.is_virtual() ? operand.dims == conv.output.dims : is_tensor || is_float_scalar(operand),
                     piece.label(id), " is not a float scalar, a value for each channel, or laid out as the output is");
    }
  }
}

const ir::Value& role(const ir::Graph& piece, std::string_view name, std::string_view gradient) {
  const ir::Node& node = piece.nodes.front();
  for (size_t port = 0; port < 2; ++port) {
    const std::string_view port_name = node.op->inputs[port].name;
    if (port_name == name || port_name == gradient) return piece[node.inputs[port]];
  }
  return piece[node.outputs[0]];
}

}  // namespace

Convolution::Convolution(const ir::Graph& piece)
    : node(piece.nodes.front()),
      x(role(piece, "X", "DX")),
      w(role(piece, "W", "DW")),
      y(role(piece, "Y", "DY")),
      output(piece[piece.nodes.back().outputs[0]]) {}

bool Convolution::is_channels_last() const {
  return std::ranges::all_of(std::initializer_list<const ir::Value*>{&x, &w, &y, &output},
                             [](const ir::Value* value) { return value->is_virtual() || has_channels_last(*value); });
}

std::vector<plan::Offer> propose_convolution(const ir::Graph& piece, const plan::Target& target) {
  const Convolution conv(piece);
  check_memory(piece);
  check_types(piece, conv);
  decline_unless(
      !conv.node.is(ops::kConvWgrad) || conv.node.get<Dims>("pre_padding") == conv.node.get<Dims>("post_padding"),
      "some of its weight gradients are wrong with uneven padding");
  if (piece.nodes.size() > 1) check_epilogue(piece, conv);

  const DataType type = piece[conv.node.inputs[0]].type;
  const bool is_tf32 = type == DataType::FLOAT && target.should_allow_tf32;
  const double time = convolution_time(piece, target);
  std::vector<plan::Offer> offers;
  const auto offer = [&](int rank, bool may_be_nondeterministic) {
    const Choice choice{rank, may_be_nondeterministic, type != DataType::FLOAT || is_tf32};
    plan::Offer& made = offers.emplace_back(plan::Offer{
        .label = concat("convolution, configuration ", rank, may_be_nondeterministic ? ", atomic sums allowed" : ""),
        .knobs = choice.knobs(),
        .time = time * (1 + 0.01 * static_cast<double>(offers.size()))});
    if (choice.may_use_tensor_cores) made.numerical_notes.insert(NumericalNote::TENSOR_CORE);
    if (is_tf32) made.numerical_notes.insert(NumericalNote::DOWN_CONVERT_INPUTS);
    if (may_be_nondeterministic) made.numerical_notes.insert(NumericalNote::NONDETERMINISTIC);
    if (piece.nodes.size() > 1) made.behavior_notes.insert(BehaviorNote::RUNTIME_COMPILATION);
  };
  for (int rank = 0; rank < (conv.node.is(ops::kConvWgrad) ? kWgradRankCount : kRankCount); ++rank) {
    offer(rank, false);
    if (rank == 0 && !conv.node.is(ops::kConvFprop) && piece.nodes.size() == 1) offer(rank, true);
  }
  // With an epilogue, the second configuration of a data gradient measured 2 to 13% faster than the first.
  if (conv.node.is(ops::kConvDgrad) && piece.nodes.size() > 1) std::swap(offers[0].time, offers[1].time);
  return offers;
}

}  // namespace opgraph::cudnn
