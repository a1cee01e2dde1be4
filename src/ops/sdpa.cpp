#include "ops/sdpa.h"

#include <algorithm>

#include "ops/expression.h"
#include "ops/ports.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

int64_t sdpa_key_count(const ir::Graph& graph, const ir::Node& node) {
  const auto dims = [&](std::string_view port) -> const Dims& { return graph[node.input(port)].dims; };
  if (node.op->infer != infer_sdpa || !node.has_input("Page_table_K")) return dims("K")[2];
  if (!node.has_input("Page_table_V")) return dims("V")[2];
  const int64_t capacity = std::min(dims("Page_table_K")[2] * dims("K")[2], dims("Page_table_V")[2] * dims("V")[2]);
  for (const ir::ValueId id : {node.input("Bias"), node.output("RNG_DUMP")}) {
    if (id != ir::kNone && !graph[id].dims.empty() && graph[id].dims.back() != 1) return graph[id].dims.back();
  }
  return std::min(node.get_or("paged_attention_max_seq_len_kv", capacity), capacity);
}

std::vector<ir::AttributeSpec> sdpa_attributes(const std::vector<ir::AttributeSpec>& own) {
  std::vector specs = {real("attn_scale"),
                       flag("alibi_mask"),
                       flag("padding_mask"),
                       choice("diagonal_alignment", DiagonalAlignment::TOP_LEFT),
                       integer("diagonal_band_left_bound"),
                       integer("diagonal_band_right_bound"),
                       real("dropout_probability")};
  specs.insert(specs.end(), own.begin(), own.end());
  return specs;
}

// The three forward forms share their ports, as do the three backward ones. Inference says which scales a form needs.
ir::Op forward_row(std::string_view tag, std::string_view name) {
  return {
      .tag = tag,
      .name = name,
      .inputs = {{"Q"},
                 {"K"},
                 {"V"},
                 maybe("Attn_scale"),
                 maybe("Bias"),
                 maybe("SEQ_LEN_Q"),
                 maybe("SEQ_LEN_KV"),
                 maybe("CU_SEQ_LEN_Q"),
                 maybe("CU_SEQ_LEN_KV"),
                 maybe("Seed"),
                 maybe("Offset"),
                 maybe("Dropout_mask"),
                 maybe("Dropout_scale"),
                 maybe("SINK_TOKEN"),
                 maybe("Page_table_K"),
                 maybe("Page_table_V"),
                 maybe("Block_mask"),
                 maybe("Descale_Q"),
                 maybe("Descale_K"),
                 maybe("Descale_V"),
                 maybe("Descale_S"),
                 maybe("Scale_S"),
                 maybe("Scale_O")},
      .outputs =
          {{"O"}, maybe("Stats"), maybe("Max"), maybe("Sum_exp"), maybe("RNG_DUMP"), maybe("Amax_S"), maybe("Amax_O")},
      .attributes = sdpa_attributes({flag("generate_stats"), integer("paged_attention_max_seq_len_kv"),
                                     choice("implementation", AttentionImplementation::AUTO), flag("unfuse_fma"),
                                     choice("mma_core_mode", DataType::NOT_SET)}),
      .has_extra_inputs = true,
      .infer = infer_sdpa,
      .decompose = decompose_sdpa,
  };
}

ir::Op backward_row(std::string_view tag, std::string_view name) {
  return {
      .tag = tag,
      .name = name,
      .inputs = {{"Q"},
                 {"K"},
                 {"V"},
                 {"O"},
                 {"dO"},
                 {"Stats"},
                 maybe("Attn_scale"),
                 maybe("Bias"),
                 maybe("SEQ_LEN_Q"),
                 maybe("SEQ_LEN_KV"),
                 maybe("CU_SEQ_LEN_Q"),
                 maybe("CU_SEQ_LEN_KV"),
                 maybe("Seed"),
                 maybe("Offset"),
                 maybe("Dropout_mask"),
                 maybe("Dropout_scale"),
                 maybe("Dropout_scale_inv"),
                 maybe("SINK_TOKEN"),
                 maybe("Block_mask"),
                 maybe("Descale_Q"),
                 maybe("Descale_K"),
                 maybe("Descale_V"),
                 maybe("Descale_O"),
                 maybe("Descale_dO"),
                 maybe("Descale_S"),
                 maybe("Descale_dP"),
                 maybe("Scale_S"),
                 maybe("Scale_dQ"),
                 maybe("Scale_dK"),
                 maybe("Scale_dV"),
                 maybe("Scale_dP"),
                 maybe("Q_T"),
                 maybe("K_T"),
                 maybe("dO_T"),
                 maybe("dO_f16"),
                 maybe("Descale_Q_T"),
                 maybe("Descale_K_T"),
                 maybe("Descale_dO_T")},
      .outputs = {{"dQ"},
                  {"dK"},
                  {"dV"},
                  maybe("dBias"),
                  maybe("DSINK_TOKEN"),
                  maybe("RNG_DUMP"),
                  maybe("Amax_dQ"),
                  maybe("Amax_dK"),
                  maybe("Amax_dV"),
                  maybe("Amax_dP")},
      .attributes = sdpa_attributes(
          {integer("max_total_seq_len_q"), integer("max_total_seq_len_kv"), flag("deterministic_algorithm")}),
      .has_extra_inputs = true,
      .infer = infer_sdpa_backward,
      .decompose = decompose_sdpa_backward,
  };
}

}  // namespace

const ir::Op kSdpa = forward_row("SDPA", "sdpa");
const ir::Op kSdpaFp8 = forward_row("SDPA_FP8_FWD", "sdpa_fp8");
const ir::Op kSdpaMxfp8 = forward_row("SDPA_MXFP8_FWD", "sdpa_mxfp8");
const ir::Op kSdpaBackward = backward_row("SDPA_BWD", "sdpa_backward");
const ir::Op kSdpaFp8Backward = backward_row("SDPA_FP8_BWD", "sdpa_fp8_backward");
const ir::Op kSdpaMxfp8Backward = backward_row("SDPA_MXFP8_BWD", "sdpa_mxfp8_backward");

bool is_sdpa(const ir::Node& node) { return node.op->infer == infer_sdpa || node.op->infer == infer_sdpa_backward; }

bool is_mxfp8(const ir::Node& node) { return node.is(kSdpaMxfp8) || node.is(kSdpaMxfp8Backward); }

Dims score_dims(const ir::Graph& graph, const ir::Node& node) {
  return with_size(graph[node.input("Q")].dims, 3, sdpa_key_count(graph, node));
}

bool may_be_ragged(const ir::Node& node, ir::ValueId id) {
  const auto is_allowed = [&](std::string_view port) {
    const bool is_operand = index_of_item(node.is(kSdpaMxfp8Backward) ? "Q, K, V, O, dO" : "Q, K, V", port).has_value();
    if (is_mxfp8(node) && is_operand) return false;
    return index_of_item("Q, K, V, O, dO, Stats, Max, Sum_exp, dQ, dK, dV, Page_table_K, Page_table_V", port)
        .has_value();
  };
  return std::ranges::all_of(ports_of(node, id), is_allowed);
}

bool is_mxfp8_scale(const ir::Node& node, ir::ValueId id) {
  const auto is_scale = [](std::string_view port) { return port.starts_with("Descale_"); };
  return is_mxfp8(node) && std::ranges::all_of(ports_of(node, id), is_scale);
}

int64_t mxfp8_blocked_axis(const ir::Node& node, std::string_view port) {
  return port.ends_with("_T") || (port == "Descale_V" && node.is(kSdpaMxfp8)) ? 2 : 3;
}

}  // namespace opgraph::ops
