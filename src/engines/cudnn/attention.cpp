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

constexpr std::string_view kKnownPorts =
    "Q, K, V, SCALE, BIAS, SLOPES, SINK, SEQ_LEN_Q, SEQ_LEN_KV, SEED, OFFSET, PAGE_TABLE_K, PAGE_TABLE_V, O, STATS, "
    "RNG_DUMP, DO, DQ, DK, DV, OFFSETS_Q, OFFSETS_K, OFFSETS_V, OFFSETS_O, OFFSETS_STATS, OFFSETS_DO, OFFSETS_DQ, "
    "OFFSETS_DK, OFFSETS_DV";

/// Q, K, V, O and their gradients, whose rows cuDNN moves 16 bytes at a time.
void check_rows(const ir::Graph& piece, ir::ValueId id, DataType type) {
  const ir::Value& value = piece[id];
  decline_unless(value.storage == ir::Storage::DEVICE && value.type == type, piece.label(id), " is not a tensor of ",
                 type);
  bool is_aligned = value.alignment >= 16 && value.strides[3] == 1;
  for (size_t axis = value.is_ragged ? 1 : 0; axis < 3; ++axis) {
    is_aligned = is_aligned && (value.dims[axis] == 1 || (value.strides[axis] > 0 && value.strides[axis] % 8 == 0));
  }
  decline_unless(is_aligned, "the rows of ", piece.label(id), " are not contiguous, distinct and aligned to 16 bytes");
  decline_unless(!value.is_ragged || value.strides[2] > value.strides[1], piece.label(id),
                 " is ragged, but not token by token");
}

void check_port(const ir::Graph& piece, std::string_view port, ir::ValueId id, DataType type) {
  const ir::Value& value = piece[id];
  decline_unless(index_of_item(kKnownPorts, port).has_value(), "its attention has no ", port);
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
  } else if (port == "STATS") {
    const Dims order = value.is_ragged ? Dims{3, 1, 2, 0} : row_major_order(4);
    decline_unless(value.type == DataType::FLOAT && value.storage == ir::Storage::DEVICE && value.alignment >= 16 &&
                       is_packed(value.dims, value.strides, order),
                   "the statistics are not packed and aligned FLOAT");
  } else {
    decline_unless(value.storage == ir::Storage::DEVICE && is_packed(value.dims, value.strides, row_major_order(4)),
                   piece.label(id), " is not a packed tensor");
  }
}

void check_ports(const ir::Graph& piece, const ir::Node& node) {
  const DataType type = piece[node.input("Q")].type;
  decline_unless(is_16_bit_float(type), "its attention is for HALF and BFLOAT16, not ", type);
  std::optional<DataType> offset_type;
  for (size_t i = 0; i < node.op->inputs.size(); ++i) {
    const std::string_view port = node.op->inputs[i].name;
    if (node.inputs[i] == ir::kNone) continue;
    check_port(piece, port, node.inputs[i], type);
    if (!port.starts_with("OFFSETS_")) continue;
    decline_unless(offset_type.value_or(piece[node.inputs[i]].type) == piece[node.inputs[i]].type,
                   "the ragged offsets differ in type");
    offset_type = piece[node.inputs[i]].type;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != ir::kNone) check_port(piece, node.op->outputs[i].name, node.outputs[i], type);
  }
  const bool is_paged = node.is(ops::kAttention) && (node.has_input("PAGE_TABLE_K") || node.has_input("PAGE_TABLE_V"));
  const bool needs_lengths = offset_type || is_paged || node.has_input("SEQ_LEN_Q") || node.has_input("SEQ_LEN_KV");
  decline_unless(!needs_lengths || (node.has_input("SEQ_LEN_Q") && node.has_input("SEQ_LEN_KV")),
                 "it needs the lengths of both the queries and the keys");
}

void check_modifier(const ir::Graph& piece, const ir::Node& node) {
  const ir::Graph modifier = ops::placed_modifier(piece, node);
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
}

double attention_time(const ir::Graph& piece, const ir::Node& node, const ops::AttentionSizes& sizes,
                      const Device& device) {
  const bool is_backward = node.is(ops::kAttentionBackward);
  const double products = 2.0 * static_cast<double>(sizes.batch_size * sizes.q_head_size * sizes.q_row_size) *
                          ops::visited_key_count(node, sizes, 128) *
                          static_cast<double>(round_up(sizes.qk_col_size, 64) + round_up(sizes.v_col_size, 64));
  const double arithmetic_time = products * (is_backward ? 2.5 / 0.5 : 1 / 0.7) / device.tensor_operations_per_time;
  const double memory_time = plan::byte_count(piece) / device.bytes_per_time;
  return (is_backward ? 5 : 2.5) * device.launch_time + std::max(arithmetic_time, memory_time);
}

}  // namespace

std::vector<plan::Offer> propose_attention(const ir::Graph& piece, const plan::Target& target) {
  decline_unless(piece.nodes.size() == 1, "it fuses nothing after attention");
  decline_unless(target.device.sm_version >= 80, "its attention needs compute capability 8.0");
  const ir::Node& node = piece.nodes.front();
  const ops::AttentionSizes sizes = ops::attention_sizes(piece, node);
  check_ports(piece, node);
  check_sizes(node, sizes, target.device);
  decline_unless(!node.has_input("SEQ_LEN_Q"),
                 "with lengths it lets NaN in the padding through, and skips empty sequences");
  decline_unless(!node.get<bool>("keeps_nan_rows") ||
                     !(node.has_input("BIAS") || node.has("left_bound") || node.has("right_bound")),
                 "a row with no visible key must give NaN here, and it gives zeros");
  decline_unless(node.get<double>("dropout_probability") == 0 || ops::draws_as_cudnn(piece, node, target.device),
                 "on this GPU its dropout mask is not known to be that of opgraph's kernels");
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
  if (score_byte_size <= kScoreByteLimit) offers.push_back(offer("flash attention backward", false, 1.4));
  decline_unless(!offers.empty(), "its deterministic backward pass would keep every score in the workspace");
  return offers;
}

}  // namespace opgraph::cudnn
