#include "ops/attention.h"

#include <algorithm>
#include <utility>

#include "ops/attention_fallback.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// The pairs of a query and a key with j - i <= `limit`.
double pairs_up_to(double limit, double q_row_size, double kv_row_size) {
  const auto triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
  const double reach = limit + q_row_size;
  return triangle(reach) - triangle(reach - q_row_size) - triangle(reach - kv_row_size) +
         triangle(reach - q_row_size - kv_row_size);
}

/// Counts the pairs within the band alone.
double attention_operation_count(const ir::Graph& graph, const ir::Node& node) {
  const AttentionSizes sizes = attention_sizes(graph, node);
  const int64_t shift = node.get<bool>("is_bottom_right") ? sizes.kv_row_size - sizes.q_row_size : 0;
  const int64_t reach = sizes.q_row_size + sizes.kv_row_size;
  const auto pairs = [&](int64_t limit) {
    return pairs_up_to(static_cast<double>(shift + limit), static_cast<double>(sizes.q_row_size),
                       static_cast<double>(sizes.kv_row_size));
  };
  const double visible = pairs(node.get_or("right_bound", reach)) - pairs(-node.get_or("left_bound", reach));
  const int64_t col_size =
      node.is(kAttention) ? sizes.qk_col_size + sizes.v_col_size : 3 * sizes.qk_col_size + 2 * sizes.v_col_size;
  return 2 * std::max(visible, 0.0) * static_cast<double>(sizes.batch_size * sizes.q_head_size * col_size);
}

/// The operands, the options that both directions have, and those of one direction.
std::vector<ir::Port> attention_inputs(std::initializer_list<const char*> operands,
                                       std::initializer_list<const char*> own_options) {
  std::vector<ir::Port> ports;
  for (const char* name : operands) ports.push_back({name});
  for (const char* name : {"BIAS", "SLOPES", "SINK", "BLOCK_MASK", "SEQ_LEN_Q", "SEQ_LEN_KV", "SEED", "OFFSET",
                           "DROPOUT_MASK", "DROPOUT_SCALE"}) {
    ports.push_back(maybe(name));
  }
  for (const char* name : own_options) ports.push_back(maybe(name));
  return ports;
}

std::vector<ir::AttributeSpec> attention_attributes(bool is_backward) {
  std::vector specs = {
      required(integer("key_count")),   integer("left_bound"),  integer("right_bound"), flag("is_bottom_right"),
      real("dropout_probability", 0.0), flag("keeps_nan_rows"), flag("unfuse_fma")};
  if (is_backward) specs.push_back(flag("is_deterministic"));
  return specs;
}

}  // namespace

const ir::Op kAttention = {
    .tag = "ATTENTION",
    .name = "attention",
    .op_class = ir::OpClass::ANCHOR,
    .inputs =
        attention_inputs({"Q", "K", "V", "SCALE"}, {"PAGE_TABLE_K", "PAGE_TABLE_V", "O_SCALE", "OFFSETS_Q", "OFFSETS_K",
                                                    "OFFSETS_V", "OFFSETS_O", "OFFSETS_STATS", "OFFSETS_MAX",
                                                    "OFFSETS_SUM_EXP", "OFFSETS_PAGE_TABLE_K", "OFFSETS_PAGE_TABLE_V"}),
    .outputs = {{"O"},
                maybe("STATS"),
                maybe("MAX"),
                maybe("SUM_EXP"),
                maybe("RNG_DUMP"),
                maybe("ROW_AMAX_P"),
                maybe("ROW_AMAX_O")},
    .attributes = attention_attributes(false),
    .has_extra_inputs = true,
    .decompose = decompose_attention,
    .operation_count = attention_operation_count,
};

const ir::Op kAttentionBackward = {
    .tag = "ATTENTION_BWD",
    .name = "attention_backward",
    .op_class = ir::OpClass::ANCHOR,
    .inputs = attention_inputs({"Q", "K", "V", "SCALE", "O", "DO", "STATS"},
                               {"DP_SCALE", "DELTA_SCALE", "DQ_SCALE", "DK_SCALE", "DV_SCALE", "Q_FOR_DK", "K_FOR_DQ",
                                "DO_FOR_DV", "OFFSETS_Q", "OFFSETS_K", "OFFSETS_V", "OFFSETS_O", "OFFSETS_DO",
                                "OFFSETS_STATS", "OFFSETS_DQ", "OFFSETS_DK", "OFFSETS_DV"}),
    .outputs = {{"DQ"},
                {"DK"},
                {"DV"},
                maybe("DS"),
                maybe("ROW_DSINK"),
                maybe("RNG_DUMP"),
                maybe("ROW_AMAX_G"),
                maybe("ROW_AMAX_DQ"),
                maybe("ROW_AMAX_DK"),
                maybe("ROW_AMAX_DV")},
    .attributes = attention_attributes(true),
    .has_extra_inputs = true,
    .decompose = decompose_attention_backward,
    .operation_count = attention_operation_count,
};

ir::Graph placed_modifier(const ir::Graph& graph, const ir::Node& node) {
  const ir::Graph& modifier = *node.subgraph;
  const std::span<const ir::ValueId> captures = node.extra_inputs();
  // As in a piece, an argument's id is its uid.
  ir::Graph placed{std::vector<ir::Value>(kFirstCapture + captures.size()), modifier.nodes};
  std::vector<ir::ValueId> ids;
  for (ir::Value value : modifier.values) {
    value.strides = broadcast_strides(value.dims, row_major_strides(value.dims));
    const int64_t uid = value.is_argument() ? value.uid.value_or(-1) : -1;
    if (uid >= kFirstCapture) {
      value = graph[captures[uid - kFirstCapture]];
      value.uid = value.is_constant() ? std::nullopt : std::optional(uid);
      if (value.is_virtual()) value.storage = ir::Storage::DEVICE;
    }
    ids.push_back(uid >= 0 ? static_cast<ir::ValueId>(uid) : placed.add({}));
    placed[ids.back()] = std::move(value);
  }
  ir::rename_ports(placed, ids);
  return placed;
}

AttentionSizes attention_sizes(const ir::Graph& graph, const ir::Node& node) {
  const Dims& q = graph[node.input("Q")].dims;
  const Dims& k = graph[node.input("K")].dims;
  const Dims& v = graph[node.input("V")].dims;
  return {q[0], q[1], k[1], v[1], q[2], node.get<int64_t>("key_count"), q[3], v[3]};
}

}  // namespace opgraph::ops
