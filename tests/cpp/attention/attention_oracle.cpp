#include "attention/attention_oracle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/random.h"

namespace opgraph::trials {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double dot(const double* a, const double* b, int64_t size) {
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

void add_times(double* sums, double factor, const double* terms, int64_t size) {
  for (int64_t i = 0; i < size; ++i) sums[i] += factor * terms[i];
}

}  // namespace

Array* AttentionOracle::find(const std::string& port) { return arrays.contains(port) ? &arrays.at(port) : nullptr; }

double AttentionOracle::scalar(const std::string& port, double otherwise) {
  return arrays.contains(port) ? arrays.at(port)() : otherwise;
}

int64_t AttentionOracle::q_length(int64_t b) {
  Array* lengths = find("SEQ_LEN_Q");
  return lengths == nullptr ? sizes_.q_row_size
                            : std::clamp<int64_t>(std::llround((*lengths)(b)), 0, sizes_.q_row_size);
}

int64_t AttentionOracle::kv_length(int64_t b) {
  Array* lengths = find("SEQ_LEN_KV");
  return lengths == nullptr ? sizes_.kv_row_size
                            : std::clamp<int64_t>(std::llround((*lengths)(b)), 0, sizes_.kv_row_size);
}

Array& AttentionOracle::output(const std::string& port, int64_t head_size, int64_t row_size, int64_t col_size,
                               double value) {
  return arrays.insert_or_assign(port, Array({sizes_.batch_size, head_size, row_size, col_size}, value)).first->second;
}

Array& AttentionOracle::query_output(const std::string& port, int64_t col_size, double value) {
  return output(port, sizes_.q_head_size, sizes_.q_row_size, col_size, value);
}

void AttentionOracle::for_each_query(const std::function<void(int64_t, int64_t, int64_t)>& body) {
  for (int64_t b = 0; b < sizes_.batch_size; ++b) {
    for (int64_t h = 0; h < sizes_.q_head_size; ++h) {
      for (int64_t i = 0; i < q_length(b); ++i) body(b, h, i);
    }
  }
}

void AttentionOracle::draw_dropout() {
  const auto probability = node_.get<double>("dropout_probability");
  if (probability == 0) return;
  Array& keep = query_output("RNG_DUMP", sizes_.kv_row_size);
  const int64_t seed = std::llround(scalar("SEED", 0));
  const int64_t offset = std::llround(scalar("OFFSET", 0));
  const int64_t row_size = sizes_.q_row_size;
  const int64_t col_size = sizes_.kv_row_size;
  double* values = keep.row(0, 0, 0);
  for (int64_t position = 0, size = volume(keep.dims()); position < size; ++position) {
    if (!draws_as_cudnn) {
      values[position] = formulas::random_uniform(seed, offset, position) >= static_cast<float>(probability) ? 1 : 0;
      continue;
    }
    const int64_t i = position / col_size % row_size;
    const int64_t j = position % col_size;
    const uint64_t lane = position / col_size / row_size * 32 + j % 8 * 4 + i % 8 / 2;
    const auto [x, y, z, w] =
        formulas::random_block(seed, j / 16 * ceil_div(row_size, 16) + i / 16, (offset + lane) / 4, 7);
    const unsigned bits = std::array{x, y, z, w}[i / 8 % 2 * 2 + j / 8 % 2] >> (i % 2 * 16) & 0xFFFF;
    values[position] = static_cast<float>(bits) <= static_cast<float>(1 - probability) * 65536 ? 1 : 0;
  }
}

std::vector<AttentionOracle::Score> AttentionOracle::visible_scores(int64_t b, int64_t h, int64_t i) {
  const int64_t diagonal = i + (node_.get<bool>("is_bottom_right") ? kv_length(b) - q_length(b) : 0);
  const int64_t begin = std::max<int64_t>(diagonal - node_.get_or<int64_t>("left_bound", 1 << 30) + 1, 0);
  const int64_t end = std::min(diagonal + node_.get_or<int64_t>("right_bound", 1 << 30) + 1, kv_length(b));
  const double* q = arrays.at("Q").row(b, h, i);
  const double* k = arrays.at("K").row(b, h / (sizes_.q_head_size / sizes_.k_head_size), 0);
  const double scale = scalar("SCALE", 1);
  const double slope = arrays.contains("SLOPES") ? arrays.at("SLOPES")(0, h) : 0;
  Array* blocks = find("BLOCK_MASK");
  Array* bias = find("BIAS");
  Array* mask = arrays.contains("DROPOUT_MASK") ? find("DROPOUT_MASK") : find("RNG_DUMP");
  const double mask_scale = scalar("DROPOUT_SCALE", 1 / (1 - node_.get<double>("dropout_probability")));
  std::vector<Score> scores;
  for (int64_t j = begin; j < end; ++j) {
    if (blocks != nullptr && (std::llround((*blocks)(b, h, i / 128, j / 128 / 8)) >> (j / 128 % 8)) % 2 == 0) continue;
    const double scaled = dot(q, k + j * sizes_.qk_col_size, sizes_.qk_col_size) * scale;
    const double biased =
        modify(scaled, h, i, j) + (bias == nullptr ? 0 : (*bias)(b, h, i, j)) + slope * static_cast<double>(j - i);
    if (biased == -kInfinity) continue;
    scores.push_back({j, scaled, biased, mask == nullptr ? 1 : (*mask)(b, h, i, j) * mask_scale});
  }
  return scores;
}

void AttentionOracle::finish(const std::string& port, double scale) {
  Array& result = arrays.at(port);
  const Dims& dims = result.dims();
  double* amax = output("ROW_AMAX_" + port, dims[1], dims[2], 1).row(0, 0, 0);
  double* values = result.row(0, 0, 0);
  for (int64_t off = 0, size = volume(dims), width = dims[3]; off < size; ++off) {
    if (!(std::abs(values[off]) <= amax[off / width])) amax[off / width] = std::abs(values[off]);
    values[off] *= scale;
  }
}

void AttentionOracle::forward() {
  draw_dropout();
  Array& o = query_output("O", sizes_.v_col_size);
  Array& stats = query_output("STATS", 1, -kInfinity);
  Array& maxima = query_output("MAX", 1, -kInfinity);
  Array& sums = query_output("SUM_EXP", 1);
  Array& amax = query_output("ROW_AMAX_P", 1);
  for_each_query([&](int64_t b, int64_t h, int64_t i) {
    const std::vector<Score> scores = visible_scores(b, h, i);
    const double sink = arrays.contains("SINK") ? arrays.at("SINK")(0, h) : -kInfinity;
    double max = sink;
    for (const Score& score : scores) max = std::max(max, score.biased);
    if (max == -kInfinity) {
      if (node_.get<bool>("keeps_nan_rows")) std::fill_n(o.row(b, h, i), sizes_.v_col_size, std::nan(""));
      return;
    }
    double sum = std::exp(sink - max);
    for (const Score& score : scores) sum += std::exp(score.biased - max);
    const double* v = arrays.at("V").row(b, h / (sizes_.q_head_size / sizes_.v_head_size), 0);
    for (const Score& score : scores) {
      const double weight = std::exp(score.biased - max) / sum * score.dropout;
      amax(b, h, i) = std::max(amax(b, h, i), weight);
      add_times(o.row(b, h, i), weight, v + score.j * sizes_.v_col_size, sizes_.v_col_size);
    }
    stats(b, h, i) = max + std::log(sum);
    maxima(b, h, i) = max;
    sums(b, h, i) = sum;
  });
  finish("O", scalar("O_SCALE", 1));
}

void AttentionOracle::backward() {
  const int64_t qk_size = sizes_.qk_col_size;
  const int64_t v_size = sizes_.v_col_size;
  Array& dq = query_output("DQ", qk_size);
  Array& dk = output("DK", sizes_.k_head_size, sizes_.kv_row_size, qk_size);
  Array& dv = output("DV", sizes_.v_head_size, sizes_.kv_row_size, v_size);
  Array& ds = query_output("DS", sizes_.kv_row_size);
  Array& dsink = query_output("ROW_DSINK", 1);
  Array& amax = query_output("ROW_AMAX_G", 1);
  const auto factor = [&](const std::string& port, const std::string& product) -> Array& {
    return arrays.at(arrays.contains(port + "_FOR_" + product) ? port + "_FOR_" + product : port);
  };
  Array& q = factor("Q", "DK");
  Array& k = factor("K", "DQ");
  Array& do_for_dv = factor("DO", "DV");
  Array& v = arrays.at("V");
  const double dp_scale = scalar("DP_SCALE", 1);
  for_each_query([&](int64_t b, int64_t h, int64_t i) {
    const int64_t k_head = h / (sizes_.q_head_size / sizes_.k_head_size);
    const int64_t v_head = h / (sizes_.q_head_size / sizes_.v_head_size);
    const double* d_o = arrays.at("DO").row(b, h, i);
    const double stats = arrays.at("STATS")(b, h, i);
    const double delta = dot(d_o, arrays.at("O").row(b, h, i), v_size) * scalar("DELTA_SCALE", 1);
    if (arrays.contains("SINK")) dsink(b, h, i) = -std::exp(arrays.at("SINK")(0, h) - stats) * delta;
    for (const auto& [j, scaled, biased, dropout] : visible_scores(b, h, i)) {
      const double p = std::exp(biased - stats);
      ds(b, h, i, j) = p * (dropout * dot(d_o, v.row(b, v_head, j), v_size) * dp_scale - delta);
      const double g = ds(b, h, i, j) * derivative(scaled, h, i, j);
      amax(b, h, i) = std::max(amax(b, h, i), std::abs(g));
      add_times(dq.row(b, h, i), g, k.row(b, k_head, j), qk_size);
      add_times(dk.row(b, k_head, j), g, q.row(b, h, i), qk_size);
      add_times(dv.row(b, v_head, j), p * dropout, do_for_dv.row(b, h, i), v_size);
    }
  });
  finish("DQ", scalar("DQ_SCALE", scalar("SCALE", 1)));
  finish("DK", scalar("DK_SCALE", scalar("SCALE", 1)));
  finish("DV", scalar("DV_SCALE", 1));
}

}  // namespace opgraph::trials
