#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ops/attention.h"
#include "ops/expression.h"
#include "ops/score_modifier.h"
#include "ops/sdpa.h"

namespace opgraph::ops {
namespace {

using enum ErrorCode;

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
  in.check_value(!is_ragged(in, table) || in[table].type == DataType::INT32, in.mention(table),
                 " is ragged and has type ", in[table].type, "; it needs INT32");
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
    in.check_broadcasts("Block_mask",
                        {score[0], score[1], ceil_div(score[2], kMaskBlockSize), ceil_div(score[3], kMaskKeysPerByte)});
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

}  // namespace

void infer_sdpa(Inference& in) {
  const Dims score = infer_scores(in);
  if (in.node().has("paged_attention_max_seq_len_kv")) {
    const auto most = in.node().get<int64_t>("paged_attention_max_seq_len_kv");
    in.check(in.has("Page_table_K") || in.has("Page_table_V"), GRAPH_NOT_SUPPORTED,
             "paged_attention_max_seq_len_kv needs a page table");
    in.check(most >= score[3], GRAPH_NOT_SUPPORTED, "paged_attention_max_seq_len_kv is ", most,
             ", but the other operands have ", score[3], " keys");
  }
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

}  // namespace opgraph::ops
