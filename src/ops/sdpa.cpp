#include "ops/sdpa.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ops/expression.h"
#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

using enum ErrorCode;

bool is_mxfp8(const ir::Node& node) { return node.is(kSdpaMxfp8) || node.is(kSdpaMxfp8Backward); }

/// The names of the ports on which `id` stands; an extra input has an empty one.
std::vector<std::string_view> ports_of(const ir::Node& node, ir::ValueId id) {
  std::vector<std::string_view> names;
  for (size_t port = 0; port < node.inputs.size(); ++port) {
    if (node.inputs[port] == id) names.push_back(port < node.op->inputs.size() ? node.op->inputs[port].name : "");
  }
  for (size_t port = 0; port < node.outputs.size(); ++port) {
    if (node.outputs[port] == id) names.push_back(node.op->outputs[port].name);
  }
  return names;
}

int64_t sdpa_key_count(const ir::Graph& graph, const ir::Node& node) {
  const auto dims = [&](std::string_view port) -> const Dims& { return graph[node.input(port)].dims; };
  const bool is_forward = node.op->outputs[0].name == "O";
  if (!is_forward) return dims("K")[2];
  if (node.has("paged_attention_max_seq_len_kv")) return node.get<int64_t>("paged_attention_max_seq_len_kv");
  if (!node.has_input("Page_table_K")) return dims("K")[2];
  if (!node.has_input("Page_table_V")) return dims("V")[2];
  for (const ir::ValueId id : {node.input("Bias"), node.output("RNG_DUMP")}) {
    if (id != ir::kNone && !graph[id].dims.empty() && graph[id].dims.back() != 1) return graph[id].dims.back();
  }
  return std::min(dims("Page_table_K")[2] * dims("K")[2], dims("Page_table_V")[2] * dims("V")[2]);
}

bool is_ragged(const Inference& in, std::string_view port) {
  return in.has(port) && in[port].is_argument() && in[port].ragged_offset != ir::kNone;
}

void check_ranks(const Inference& in) {
  for (const std::string_view port : {"Q", "K", "V"}) {
    in.check_rank(port, 4, 4);
    in.check(is_float(in[port].type), GRAPH_NOT_SUPPORTED, in.mention(port), " has type ", in[port].type,
             "; it needs a float type");
    const bool is_any_ragged = is_ragged(in, "Q") || is_ragged(in, "K") || is_ragged(in, "V");
    in.check(!is_any_ragged || in[port].type == in["Q"].type, GRAPH_NOT_SUPPORTED, in.mention(port), " has type ",
             in[port].type, " but Q has ", in["Q"].type, "; ragged operands need one type");
  }
  for (const auto& [container, table] : {std::pair("K", "Page_table_K"), std::pair("V", "Page_table_V")}) {
    if (!in.has(table)) continue;
    in.check_rank(table, 4, 4);
    in.check_value(is_addressable({in[table].dims[2], in[container].dims[2]}, {}, 8), in.mention(table),
                   " is too long");
  }
}

/// `table` is the port of the page table that may go with K or V.
void check_keys_or_values(const Inference& in, std::string_view port, std::string_view table, const Dims& score) {
  const Dims& dims = in[port].dims;
  in.check(dims[1] > 0 ? score[1] % dims[1] == 0 : score[1] == 0, GRAPH_NOT_SUPPORTED, in.mention("Q"), " has ",
           score[1], " heads, which must be a multiple of the ", dims[1], " of ", in.mention(port));
  const int64_t col_size = port == "K" ? in["Q"].dims[3] : dims[3];
  if (!in.has(table)) {
    in.check_dims(port, {score[0], dims[1], score[3], col_size});
    return;
  }
  in.check_dims(port, with_size(dims, 3, col_size));
  in.check(!is_ragged(in, port), GRAPH_NOT_SUPPORTED, in.mention(port), " cannot be both paged and ragged");
  in.check_integer(table);
  in.check_dims(table, {score[0], 1, in[table].dims[2], 1});
  in.check_shape(score[3] == 0 || (dims[0] > 0 && in[table].dims[2] * dims[2] >= score[3]), in.mention(table),
                 " and the pages of ", in.mention(port), " do not hold ", score[3], " keys");
}

void check_lengths(const Inference& in, int64_t batch_size) {
  bool has_any = false;
  for (const auto& [lengths, sums] :
       {std::pair("SEQ_LEN_Q", "CU_SEQ_LEN_Q"), std::pair("SEQ_LEN_KV", "CU_SEQ_LEN_KV")}) {
    in.check_set(!in.has(lengths) || !in.has(sums), "it has both ", lengths, " and ", sums, "; give one");
    in.check_integer(lengths);
    in.check_integer(sums);
    in.check_elements(lengths, {batch_size, 1, 1, 1});
    in.check_elements(sums, {batch_size + 1, 1, 1, 1});
    has_any = has_any || in.has(lengths) || in.has(sums);
  }
  in.check_set(has_any || !in.node().get<bool>("padding_mask"), "the padding mask needs sequence lengths");
}

void check_ragged_ports(const Inference& in, const std::vector<ir::Port>& ports, int64_t batch_size) {
  for (const ir::Port& port : ports) {
    if (!is_ragged(in, port.name)) continue;
    const ir::Value& tensor = in[port.name];
    const ir::Value& offsets = in.graph()[tensor.ragged_offset];
    const Mention mention{in.graph(), tensor.ragged_offset, "the ragged offset"};
    in.check_value(offsets.type == DataType::INT32 || offsets.type == DataType::INT64, mention, " has type ",
                   offsets.type, "; it needs INT32 or INT64");
    in.check_shape(volume(offsets.dims) >= batch_size, mention, " of ", in.mention(port.name), " needs ",
                   batch_size + 1, " entries");
    in.check_value(tensor.ragged_offset_multiplier > 0, in.mention(port.name), " has the ragged offset multiplier ",
                   tensor.ragged_offset_multiplier, "; it must be positive");
    const std::string_view side = port.name.ends_with('K') || port.name.ends_with('V') ? "KV" : "Q";
    in.check(in.has(concat("SEQ_LEN_", side)) || in.has(concat("CU_SEQ_LEN_", side)), GRAPH_NOT_SUPPORTED,
             in.mention(port.name), " is ragged, so it needs SEQ_LEN_", side);
  }
}

void check_masks(const Inference& in, const Dims& score) {
  const ir::Node& node = in.node();
  in.check_set(!in.has("Attn_scale") || !node.has("attn_scale"),
               "attn_scale is given both as a number and as a tensor");
  in.check_broadcasts("Bias", score);
  in.check_elements("SINK_TOKEN", {1, score[1], 1, 1});
  const auto right_bound = node.get_or<int64_t>("diagonal_band_right_bound", 0);
  in.check_value(right_bound >= 0, "the right bound is ", right_bound, "; it must be 0 or more");
  if (in.has("Block_mask")) {
    in.check_value(in["Block_mask"].type == DataType::UINT8, in.mention("Block_mask"), " has type ",
                   in["Block_mask"].type, "; it needs UINT8");
    in.check_broadcasts("Block_mask", {score[0], score[1], ceil_div(score[2], 128), ceil_div(score[3], 1024)});
  }
}

void infer_dropout(Inference& in, const Dims& score) {
  const auto probability = in.node().get_or<double>("dropout_probability", 0);
  in.check_set(probability >= 0 && probability < 1, "the dropout probability is ", probability,
               "; it must be at least 0 and less than 1");
  in.check_set(!in.node().has("dropout_probability") || !in.has("Dropout_mask"),
               "dropout is given both as a probability and as a mask");
  in.check_set(probability == 0 || (in.has("Seed") && in.has("Offset")), "dropout needs a Seed and an Offset");
  in.check_integer("Seed");
  in.check_integer("Offset");
  in.check_broadcasts("Dropout_mask", score);
  in.give_row_major("RNG_DUMP", score);
  in.check_dims("RNG_DUMP", score);
}

void check_block_scales(const Inference& in, std::string_view port) {
  const std::string_view data = port.substr(std::string_view("Descale_").size());
  in.check_set(in.has(data), port, " is given, but ", data, " is not");
  in.check_rank(port, 4, 4);
  const int64_t axis = mxfp8_blocked_axis(in.node(), port);
  const Dims counts = with_size(in[data].dims, axis, ceil_div(in[data].dims[axis], 32));
  in.check_shape(std::ranges::equal(in[port].dims, counts, std::greater_equal<>()), in.mention(port),
                 " must have dims ", counts, " or larger");
}

void infer_scales(Inference& in) {
  for (const std::string_view port : {"Attn_scale", "Seed", "Offset", "Dropout_scale", "Dropout_scale_inv"}) {
    in.check_scalar(port);
  }
  for (const ir::Port& port : in.node().op->inputs) {
    const bool is_descale = port.name.starts_with("Descale_");
    if (!in.has(port.name) || !(is_descale || port.name.starts_with("Scale_"))) continue;
    if (is_descale && is_mxfp8(in.node())) {
      check_block_scales(in, port.name);
    } else {
      in.check_scalar(port.name);
    }
  }
  for (const ir::Port& port : in.node().op->outputs) {
    if (port.name.starts_with("Amax_")) in.give_row_major(port.name, {1, 1, 1, 1});
  }
}

/// Gives the subgraph's arguments the dims and types of what they stand for.
void complete_modifier_arguments(const Inference& in, ir::Graph& modifier, const Dims& score) {
  const std::span<const ir::ValueId> captures = in.node().extra_inputs();
  for (ir::Value& value : modifier.values) {
    if (!value.is_argument()) {
      value.uid.reset();
      continue;
    }
    const int64_t uid = value.uid.value_or(-1);
    in.check_value(uid >= 0 && uid - kFirstCapture < std::ssize(captures), "the score modifier has a tensor ",
                   quote(value.name), " that is neither a score nor captured");
    value.storage = ir::Storage::DEVICE;
    value.type = uid < kFirstCapture ? DataType::FLOAT : in.graph()[captures[uid - kFirstCapture]].type;
    value.dims = uid < kFirstCapture ? score : in.graph()[captures[uid - kFirstCapture]].dims;
    value.strides = row_major_strides(value.dims);
  }
}

void infer_modifier(Inference& in, const Dims& score) {
  if (!in.node().subgraph) return;
  ir::Graph modifier = *in.node().subgraph;
  complete_modifier_arguments(in, modifier, score);
  const ir::Uses uses(modifier);
  for (ir::ValueId id = 0; id < std::ssize(modifier.values); ++id) {
    if (!modifier[id].is_argument()) continue;
    const bool is_result = modifier[id].uid == kScoreOut || modifier[id].uid == kGradientOut;
    in.check_value(is_result == (uses.producer[id] != ir::kNone),
                   "the nodes of a score modifier must make its results, and no other argument");
  }
  for (const ir::Node& node : modifier.nodes) {
    in.check(node.is(kPointwise) || node.is(kDiagonalBandMask), GRAPH_NOT_SUPPORTED, "its score modifier holds ",
             node.label(), ", but may hold only pointwise nodes");
  }
  in.infer_subgraph(std::move(modifier));
  const ir::Graph& inferred = *in.node().subgraph;
  for (const ir::Node& node : inferred.nodes) {
    for (const ir::ValueId id : ir::connected(node.inputs)) {
      in.check_shape(
          broadcasts_to(inferred[id].dims, score) && (inferred[id].rank() <= 4 || inferred[id].is_argument()),
          Mention{inferred, id, "the score modifier's tensor"}, " must broadcast to ", score);
    }
  }
}

/// Checks what both directions share, and gives the score's dims.
Dims infer_scores(Inference& in) {
  check_ranks(in);
  Dims score = score_dims(in.graph(), in.node());
  in.check_value(score[3] >= 0 && is_addressable(score, {}, 1), "the scores, of dims ", score, ", cannot be addressed");
  check_keys_or_values(in, "K", "Page_table_K", score);
  check_keys_or_values(in, "V", "Page_table_V", score);
  check_lengths(in, score[0]);
  check_ragged_ports(in, in.node().op->inputs, score[0]);
  check_ragged_ports(in, in.node().op->outputs, score[0]);
  check_masks(in, score);
  infer_dropout(in, score);
  infer_modifier(in, score);
  return score;
}

/// A result is laid out like `model`, with its features adjacent.
void give_like(Inference& in, std::string_view port, const Dims& dims, const ir::Value& model) {
  ir::Value layout = model;
  if (layout.ragged_offset != ir::kNone || layout.strides[0] == 0) {
    layout.strides[0] = std::numeric_limits<int64_t>::max();
    layout.dims[0] = 1;
  }
  Dims order = order_like(layout);
  std::erase(order, 3);
  order.insert(order.begin(), 3);
  in.give(port, dims, order);
  in.check_dims(port, dims);
}

void infer_sdpa(Inference& in) {
  const Dims score = infer_scores(in);
  in.check(!in.node().has("paged_attention_max_seq_len_kv") || in.has("Page_table_K") || in.has("Page_table_V"),
           GRAPH_NOT_SUPPORTED, "paged_attention_max_seq_len_kv needs a page table");
  give_like(in, "O", with_size(score, 3, in["V"].dims[3]), in["Q"]);
  for (const std::string_view port : {"Stats", "Max", "Sum_exp"}) {
    in.give_row_major(port, with_size(score, 3, 1));
    if (is_ragged(in, port)) in.check_dims(port, with_size(score, 3, 1));
  }
  infer_scales(in);
}

void infer_sdpa_backward(Inference& in) {
  const Dims score = infer_scores(in);
  const auto left_bound = in.node().get_or<int64_t>("diagonal_band_left_bound", 1);
  in.check_value(left_bound > 0, "the left bound is ", left_bound, "; it must be 1 or more");
  for (const std::string_view port : {"O", "dO", "dO_T", "dO_f16"})
    in.check_dims(port, with_size(score, 3, in["V"].dims[3]));
  in.check_elements("Stats", with_size(score, 3, 1));
  if (is_ragged(in, "Stats")) in.check_dims("Stats", with_size(score, 3, 1));
  in.check_dims("Q_T", in["Q"].dims);
  in.check_dims("K_T", in["K"].dims);
  for (const std::string_view port : {"Q", "K", "V"}) give_like(in, concat('d', port), in[port].dims, in[port]);
  in.suggest("dBias", in.has("Bias") ? in["Bias"].dims : score, {});
  in.check_broadcasts("dBias", score);
  in.check_set(!in.has("DSINK_TOKEN") || in.has("SINK_TOKEN"), "DSINK_TOKEN needs a SINK_TOKEN");
  in.give_row_major("DSINK_TOKEN", {1, score[1], 1, 1});
  infer_scales(in);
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

Dims score_dims(const ir::Graph& graph, const ir::Node& node) {
  return with_size(graph[node.input("Q")].dims, 3, sdpa_key_count(graph, node));
}

bool may_be_ragged(const ir::Node& node, ir::ValueId id) {
  const std::string_view names = is_mxfp8(node)
                                     ? "Stats, Max, Sum_exp, dQ, dK, dV, Page_table_K, Page_table_V"
                                     : "Q, K, V, O, dO, Stats, Max, Sum_exp, dQ, dK, dV, Page_table_K, Page_table_V";
  const auto is_allowed = [&](std::string_view port) {
    return index_of_item(names, port) || (port == "O" && node.is(kSdpaMxfp8));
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
