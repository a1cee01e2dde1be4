// Which attention cuDNN gets, and how long it takes.
#include "engines/cudnn/attention.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "engines/cudnn/kernel.h"
#include "engines/cudnn/pointwise.h"
#include "ops/attention_band.h"
#include "ops/attention_dropout.h"
#include "plan/cost.h"

namespace opgraph::cudnn {
namespace {

/// The most workspace that the deterministic backward pass may take; it grows with the square of the length.
constexpr double kScoreByteLimit = 1 << 30;

/// Translating a score modifier recurses on its length.
constexpr size_t kMostModifierNodes = 128;

/// SEQ_LEN_Q and SEQ_LEN_KV are not among them, nor are ragged and paged tensors, which need those. Given lengths,
/// cuDNN (9.14 and 9.19) lets NaN in the padding through, and leaves the outputs of an empty sequence unwritten.
constexpr std::string_view kKnownPorts =
    "Q, K, V, SCALE, BIAS, SLOPES, SINK, SEED, OFFSET, O, STATS, RNG_DUMP, DO, DQ, DK, DV";

/// Q, K, V, O and their gradients, whose rows cuDNN moves 16 bytes at a time.
void check_rows(const ir::Graph& piece, ir::ValueId id, DataType type) {
  const ir::Value& value = piece[id];
  decline_unless(value.storage == ir::Storage::DEVICE && value.type == type, piece.label(id), " is not a tensor of ",
                 type);
  bool is_aligned = value.alignment >= 16 && value.strides[3] == 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    is_aligned = is_aligned && (value.dims[axis] == 1 || (value.strides[axis] > 0 && value.strides[axis] % 8 == 0));
  }
  decline_unless(is_aligned, "the rows of ", piece.label(id), " are not contiguous, distinct and aligned to 16 bytes");
}

void check_port(const ir::Graph& piece, std::string_view port, ir::ValueId id, DataType type) {
  const ir::Value& value = piece[id];
  decline_unless(index_of_item(kKnownPorts, port).has_value(), "its attention has no ", port,
                 ", or none that keeps to opgraph's rules");
  decline_unless(extent(value.dims, value.strides) <= std::numeric_limits<int32_t>::max(), piece.label(id),
                 " spans 2^31 elements or more");
  if (index_of_item("Q, K, V, O, DO, DQ, DK, DV", port)) {
    check_rows(piece, id, type);
  } else if (port == "SCALE") {
    decline_unless(is_float_scalar(value), "the scale is not a FLOAT");
    decline_unless(!value.is_constant() || value.constant.as_double() > 0, "it needs a positive scale");
  } else if (port == "SEED" || port == "OFFSET") {
    decline_unless(value.is_constant() || value.type == DataType::INT64, piece.label(id), " is not an INT64");
  } else if (port == "BIAS") {
    decline_unless(value.type == type || value.type == DataType::FLOAT, "the bias is neither FLOAT nor ", type);
    check_rows(piece, id, value.type);
  } else {
    decline_unless(value.storage == ir::Storage::DEVICE && value.type == DataType::FLOAT && value.alignment >= 16 &&
                       is_packed(value.dims, value.strides, row_major_order(4)),
                   piece.label(id), " is not a packed and aligned tensor of FLOAT");
  }
}

void check_ports(const ir::Graph& piece, const ir::Node& node) {
  const DataType type = piece[node.input("Q")].type;
  decline_unless(is_16_bit_float(type), "its attention is for HALF and BFLOAT16, not ", type);
  for (size_t i = 0; i < node.op->inputs.size(); ++i) {
    if (node.inputs[i] != ir::kNone) check_port(piece, node.op->inputs[i].name, node.inputs[i], type);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != ir::kNone) check_port(piece, node.op->outputs[i].name, node.outputs[i], type);
  }
}

void check_masks(const ir::Graph& piece, const ir::Node& node, const Device& device) {
  const bool has_band = node.has("left_bound") || node.has("right_bound");
  decline_unless(node.get_or<int64_t>("left_bound", 1) > 0 && node.get_or<int64_t>("right_bound", 0) >= 0,
                 "the band must hold the diagonal");
  decline_unless(!node.get<bool>("keeps_nan_rows") || !(has_band || node.has_input("BIAS")),
                 "a row with no visible key must give NaN here, and it gives zeros");
  const bool has_mixed_bias = node.has_input("BIAS") && (has_band || node.subgraph);
  decline_unless(node.is(ops::kAttention) || !(has_mixed_bias || node.has_input("SLOPES")),
                 "with slopes, or a bias beside other masks, its backward pass is wrong in some combinations");
  decline_unless(!node.has_output("RNG_DUMP") || !has_band, "it dumps no dropout mask for the tiles outside a band");
  decline_unless(node.get<double>("dropout_probability") == 0 || ops::draws_as_cudnn(piece, node, device),
                 "on this GPU its dropout mask is not known to be that of opgraph's kernels");
}

void check_modifier(const ir::Graph& piece, const ir::Node& node) {
  const ir::Graph modifier = ops::placed_modifier(piece, node);
  decline_unless(modifier.nodes.size() <= kMostModifierNodes, "the score modifier has over ", kMostModifierNodes,
                 " nodes");
  for (const ir::Node& step : modifier.nodes) check_pointwise(modifier, step);
  for (const ir::ValueId id : node.extra_inputs()) {
    decline_unless(is_float_scalar(piece[id]), "the score modifier uses ", piece.label(id),
                   ", which is no FLOAT scalar");
  }
}

void check_sizes(const ir::Node& node, const ops::AttentionSizes& sizes, const Device& device) {
  const int64_t limit = node.is(ops::kAttentionBackward) && device.sm_version != 90 ? 128 : 256;
  for (const int64_t size : {sizes.qk_col_size, sizes.v_col_size}) {
    decline_unless(size % 8 == 0 && size <= limit, "a head size of ", size, " is not a multiple of 8 up to ", limit);
  }
  decline_unless(sizes.kv_row_size > 1, "there is only one key");
  // It would refuse only at the launch.
  decline_unless(std::max(sizes.batch_size, sizes.q_head_size) <= UINT16_MAX,
                 "it takes at most 65535 batches or heads");
}

double attention_time(const ir::Graph& piece, const ir::Node& node, const ops::AttentionSizes& sizes,
                      const Device& device) {
  const bool is_backward = node.is(ops::kAttentionBackward);
  const double products = 2.0 * static_cast<double>(sizes.batch_size * sizes.q_head_size * sizes.q_row_size) *
                          ops::visited_key_count(node, sizes, 128) *
                          static_cast<double>(round_up(sizes.qk_col_size, 64) + round_up(sizes.v_col_size, 64));
  // Narrow heads leave more of the time to the softmax. The shares are fitted to measurements on an H100.
  const bool is_narrow = std::max(sizes.qk_col_size, sizes.v_col_size) <= 64;
  const double share = is_backward ? (is_narrow ? 0.43 : 0.5) / 2.5 : (is_narrow ? 0.6 : 0.8);
  const double arithmetic_time = products / share / device.tensor_operations_per_time;
  const double memory_time = plan::byte_count(piece) / device.bytes_per_time;
  return (is_backward ? 7 : 3.5) * device.launch_time + std::max(arithmetic_time, memory_time);
}

}  // namespace

std::vector<plan::Offer> propose_attention(const ir::Graph& piece, const plan::Target& target) {
  decline_unless(piece.nodes.size() == 1, "it fuses nothing after attention");
  decline_unless(target.device.sm_version >= 80, "its attention needs compute capability 8.0");
  const ir::Node& node = piece.nodes.front();
  const ops::AttentionSizes sizes = ops::attention_sizes(piece, node);
  decline_unless(!node.get<bool>("unfuse_fma"), "it cannot be told to unfuse the scale");
  check_ports(piece, node);
  check_sizes(node, sizes, target.device);
  check_masks(piece, node, target.device);
  if (node.subgraph) check_modifier(piece, node);

  const double time = attention_time(piece, node, sizes, target.device);
  const auto offer = [&](const char* label, bool has_atomic_sums, double factor) {
    plan::Offer made{.label = label,
                     .knobs = Choice{.may_be_nondeterministic = has_atomic_sums}.knobs(),
                     .time = time * factor,
                     .numerical_notes = {NumericalNote::TENSOR_CORE},
                     .behavior_notes = {BehaviorNote::RUNTIME_COMPILATION}};
    if (has_atomic_sums) made.numerical_notes.insert(NumericalNote::NONDETERMINISTIC);
    return made;
  };
  if (node.is(ops::kAttention)) return {offer("flash attention", false, 1)};

  std::vector<plan::Offer> offers;
  if (!node.get<bool>("is_deterministic")) offers.push_back(offer("flash attention backward, atomic sums", true, 1));
  const double score_byte_size = 2.0 * static_cast<double>(sizes.batch_size * sizes.q_head_size) *
                                 static_cast<double>(sizes.q_row_size * sizes.kv_row_size);
  if (score_byte_size <= kScoreByteLimit) offers.push_back(offer("flash attention backward", false, 1.25));
  decline_unless(!offers.empty(), "its deterministic backward pass would keep every score in the workspace");
  return offers;
}

}  // namespace opgraph::cudnn
