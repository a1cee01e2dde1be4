// Attention as ops/attention.h defines it, a row of scores at a time.
#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/text.h"
#include "engines/reference/arithmetic.h"
#include "engines/reference/nodes.h"
#include "ops/ports.h"
#include "ops/random.h"

namespace opgraph::reference {
namespace {

using Row = std::vector<double>;
using Matrix = std::vector<Row>;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

double inner(const Row& a, const Row& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void add_multiple(Row& sum, double factor, const Row& row) {
  for (size_t col = 0; col < sum.size(); ++col) sum[col] += factor * row[col];
}

Row times(Row row, double factor) {
  for (double& number : row) number *= factor;
  return row;
}

double largest_magnitude(const Row& row) {
  Real largest(0);
  for (const double number : row) largest = maximum(largest, abs(Real(number)));
  return largest.value;
}

/// One batch entry of an attention node.
class Sequence {
 public:
  Sequence(const ir::Graph& graph, const ir::Node& node, const Frame& frame, int64_t batch)
      : node_(node), frame_(frame), sizes_(ops::attention_sizes(graph, node)), batch_(batch) {
    q_length_ = length("SEQ_LEN_Q", sizes_.q_row_size);
    kv_length_ = length("SEQ_LEN_KV", sizes_.kv_row_size);
    if (node.subgraph) modifier_ = ops::placed_modifier(graph, node);
    for (ir::Value& value : modifier_.values) {
      if (value.rank() == 4) value.dims = {1, 1, 1, value.dims[3]};
    }
  }

  void forward() const {
    for (int64_t head = 0; head < sizes_.q_head_size; ++head) {
      const Matrix k = keys("K", head);
      const Matrix v = keys("V", head);
      for (int64_t i = 0; i < sizes_.q_row_size; ++i) forward_row(head, i, k, v);
    }
  }

  void backward() const {
    std::vector<Matrix> dk(sizes_.k_head_size, Matrix(kv_length_, Row(sizes_.qk_col_size)));
    std::vector<Matrix> dv(sizes_.v_head_size, Matrix(kv_length_, Row(sizes_.v_col_size)));
    for (int64_t head = 0; head < sizes_.q_head_size; ++head) {
      const Keys operands{keys("K", head), keys("V", head), keys(find("K_FOR_DQ") != nullptr ? "K_FOR_DQ" : "K", head)};
      for (int64_t i = 0; i < sizes_.q_row_size; ++i) {
        backward_row(head, i, operands, dk[shared_head("K", head)], dv[shared_head("V", head)]);
      }
    }
    write_key_gradients("DK", dk, scalar("DK_SCALE", scalar("SCALE")));
    write_key_gradients("DV", dv, scalar("DV_SCALE"));
  }

 private:
  struct Keys {
    Matrix k, v, k_for_dq;
  };

  /// The tensor on an input or output port; null if there is none.
  const Tensor* find(std::string_view port) const {
    const ir::ValueId id = ops::value_on(node_, port);
    return id == ir::kNone ? nullptr : &frame_[id];
  }

  double scalar(std::string_view port, double otherwise = 1) const {
    return find(port) != nullptr ? find(port)->get<double>() : otherwise;
  }

  int64_t length(std::string_view port, int64_t size) const {
    const Tensor* lengths = find(port);
    return lengths != nullptr ? std::clamp<int64_t>(lengths->get<int64_t>(batch_ * lengths->strides[0]), 0, size)
                              : size;
  }

  int64_t shared_head(std::string_view port, int64_t head) const {
    return head / (sizes_.q_head_size / find(port)->dims[1]);
  }

  int64_t row_off(std::string_view port, int64_t head, int64_t row) const {
    const Dims& strides = find(port)->strides;
    const Tensor* offsets = find(concat("OFFSETS_", port));
    int64_t batch_off = offsets != nullptr ? offsets->get<int64_t>(batch_ * offsets->strides[0]) : batch_ * strides[0];
    if (const std::string table = concat("PAGE_TABLE_", port); find(table) != nullptr) {
      const int64_t page_size = find(port)->dims[2];
      const auto page = find(table)->get<int64_t>(row_off(table, 0, row / page_size));
      batch_off = std::clamp<int64_t>(page, 0, find(port)->dims[0] - 1) * strides[0];
      row %= page_size;
    }
    return batch_off + head * strides[1] + row * strides[2];
  }

  Row read(std::string_view port, int64_t head, int64_t row, int64_t col_size) const {
    const Tensor& tensor = *find(port);
    const int64_t first_off = row_off(port, head, row);
    Row numbers(col_size);
    for (int64_t col = 0; col < col_size; ++col) numbers[col] = tensor.get<double>(first_off + col * tensor.strides[3]);
    return numbers;
  }

  Row read(std::string_view port, int64_t head, int64_t row) const {
    return read(port, head, row, find(port)->dims[3]);
  }

  /// Fills up with zeros. A row that is past the length is left out of a ragged tensor.
  void write(std::string_view port, int64_t head, int64_t row, Row numbers, bool is_in_length = true) const {
    const Tensor* tensor = find(port);
    if (tensor == nullptr || (!is_in_length && find(concat("OFFSETS_", port)) != nullptr)) return;
    numbers.resize(tensor->dims[3]);
    const int64_t first_off = row_off(port, head, row);
    for (int64_t col = 0; col < tensor->dims[3]; ++col) tensor->set(first_off + col * tensor->strides[3], numbers[col]);
  }

  Matrix keys(std::string_view port, int64_t head) const {
    Matrix rows(kv_length_);
    for (int64_t j = 0; j < kv_length_; ++j) rows[j] = read(port, shared_head(port, head), j);
    return rows;
  }

  /// The modifier's `result` for one row.
  Row modified(ops::ModifierUid result, int64_t head, int64_t i, Row score, Row gradient = {}) const {
    if (modifier_.find_uid(result) == ir::kNone) return result == ops::kScoreOut ? score : gradient;
    std::vector<Row> rows = {std::move(score), {}, std::move(gradient), {}};
    std::vector<void*> arguments(ops::kFirstCapture + node_.extra_inputs().size());
    for (size_t uid = 0; uid < rows.size(); ++uid) {
      rows[uid].resize(sizes_.kv_row_size);
      arguments[uid] = rows[uid].data();
    }
    const Dims origin = {batch_, head, i, 0};
    Frame frame(modifier_, arguments);
    for (ir::ValueId uid = 0; uid < std::ssize(arguments); ++uid) {
      if (uid < ops::kFirstCapture) {
        frame[uid].type = DataType::DOUBLE;
      } else {
        frame[uid] = frame_[node_.extra_inputs()[uid - ops::kFirstCapture]];
        frame[uid].offset += dot(origin, frame[uid].strides);
      }
    }
    for (const ir::Node& step : modifier_.nodes) run_pointwise(step, frame, origin);
    rows[result].resize(kv_length_);
    return rows[result];
  }

  Row scaled_products(int64_t head, int64_t i, const Matrix& k) const {
    const Row q = read("Q", head, i);
    Row products(kv_length_);
    std::ranges::transform(k, products.begin(), [&](const Row& key) { return inner(q, key); });
    return times(products, scalar("SCALE"));
  }

  /// Minus infinity where a key is not visible.
  Row scores(int64_t head, int64_t i, const Row& products) const {
    Row s = modified(ops::kScoreOut, head, i, products);
    if (find("BIAS") != nullptr) add_multiple(s, 1, read("BIAS", head, i, kv_length_));
    const double slope = find("SLOPES") != nullptr ? read("SLOPES", head, 0)[0] : 0;
    const Row block_mask = find("BLOCK_MASK") != nullptr ? read("BLOCK_MASK", head, i / ops::kMaskBlockSize) : Row();
    const int64_t diagonal = i + (node_.get<bool>("is_bottom_right") ? kv_length_ - q_length_ : 0);
    const int64_t first = node_.has("left_bound") ? diagonal - node_.get<int64_t>("left_bound") + 1 : 0;
    const int64_t last = node_.has("right_bound") ? diagonal + node_.get<int64_t>("right_bound") : kv_length_;
    for (int64_t j = 0; j < kv_length_; ++j) {
      const bool is_in_block =
          block_mask.empty() ||
          ((static_cast<int>(block_mask[j / ops::kMaskKeysPerByte]) >> (j / ops::kMaskBlockSize % 8)) & 1) != 0;
      s[j] = first <= j && j <= last && is_in_block ? s[j] + slope * static_cast<double>(j - i) : kMinusInfinity;
    }
    return s;
  }

  /// Z, having written RNG_DUMP.
  Row dropout_factors(int64_t head, int64_t i) const {
    if (find("DROPOUT_MASK") != nullptr)
      return times(read("DROPOUT_MASK", head, i, kv_length_), scalar("DROPOUT_SCALE"));
    const auto probability = node_.get<double>("dropout_probability");
    Row keep(sizes_.kv_row_size, 1);
    if (probability > 0) {
      const auto seed = find("SEED")->get<int64_t>();
      const auto offset = find("OFFSET")->get<int64_t>();
      int64_t counter = ((batch_ * sizes_.q_head_size + head) * sizes_.q_row_size + i) * sizes_.kv_row_size;
      for (double& number : keep) {
        number = formulas::random_uniform(seed, offset, counter++) >= static_cast<float>(probability) ? 1 : 0;
      }
    }
    write("RNG_DUMP", head, i, keep);
    return times(keep, 1 / (1 - probability));
  }

  double sink(int64_t head) const { return find("SINK") != nullptr ? read("SINK", head, 0)[0] : kMinusInfinity; }

  void forward_row(int64_t head, int64_t i, const Matrix& k, const Matrix& v) const {
    const bool is_in_length = i < q_length_;
    const Row z = dropout_factors(head, i);
    const Row s = is_in_length ? scores(head, i, scaled_products(head, i, k)) : Row();
    const double sink_logit = is_in_length ? sink(head) : kMinusInfinity;
    Real peak(sink_logit);
    for (const double score : s) peak = maximum(peak, Real(score));
    const bool keeps_nan = is_in_length && node_.get<bool>("keeps_nan_rows");
    const double shift = peak.value == kMinusInfinity && !keeps_nan ? 0 : peak.value;
    double total = std::exp(sink_logit - shift);
    for (const double score : s) total += std::exp(score - shift);

    Row weights(s.size());
    Row o(sizes_.v_col_size);
    for (size_t j = 0; j < s.size(); ++j) {
      if (s[j] == kMinusInfinity && !keeps_nan) continue;
      weights[j] = std::exp(s[j] - shift) / total * z[j];
      add_multiple(o, weights[j], v[j]);
    }
    write("O", head, i, times(o, scalar("O_SCALE")), is_in_length);
    write("STATS", head, i, {shift + std::log(total)}, is_in_length);
    write("MAX", head, i, {peak.value}, is_in_length);
    write("SUM_EXP", head, i, {total}, is_in_length);
    write("ROW_AMAX_P", head, i, {largest_magnitude(weights)});
    write("ROW_AMAX_O", head, i, {largest_magnitude(o)});
  }

  void backward_row(int64_t head, int64_t i, const Keys& keys, Matrix& dk, Matrix& dv) const {
    const Row z = dropout_factors(head, i);
    if (i >= q_length_) {
      for (const auto* port : {"DQ", "DS", "ROW_DSINK", "ROW_AMAX_G", "ROW_AMAX_DQ"}) write(port, head, i, {}, false);
      return;
    }
    const Row products = scaled_products(head, i, keys.k);
    const Row s = scores(head, i, products);
    const Row gradient = read("DO", head, i);
    const Row gradient_for_dv = find("DO_FOR_DV") != nullptr ? read("DO_FOR_DV", head, i) : gradient;
    const double stats = read("STATS", head, i)[0];
    const double delta = inner(gradient, read("O", head, i)) * scalar("DELTA_SCALE");
    const double dp_scale = scalar("DP_SCALE");
    Row ds(kv_length_);
    for (int64_t j = 0; j < kv_length_; ++j) {
      if (s[j] == kMinusInfinity) continue;
      const double p = std::exp(s[j] - stats);
      ds[j] = p * (z[j] * inner(gradient, keys.v[j]) * dp_scale - delta);
      add_multiple(dv[j], p * z[j], gradient_for_dv);
    }

    Row g = modified(ops::kGradientOut, head, i, products, ds);
    const Row q = read(find("Q_FOR_DK") != nullptr ? "Q_FOR_DK" : "Q", head, i);
    Row dq(sizes_.qk_col_size);
    for (int64_t j = 0; j < kv_length_; ++j) {
      if (s[j] == kMinusInfinity) {
        g[j] = 0;
        continue;
      }
      add_multiple(dq, g[j], keys.k_for_dq[j]);
      add_multiple(dk[j], g[j], q);
    }
    write("DQ", head, i, times(dq, scalar("DQ_SCALE", scalar("SCALE"))));
    write("DS", head, i, ds);
    write("ROW_DSINK", head, i, {sink(head) == kMinusInfinity ? 0 : -std::exp(sink(head) - stats) * delta});
    write("ROW_AMAX_G", head, i, {largest_magnitude(g)});
    write("ROW_AMAX_DQ", head, i, {largest_magnitude(dq)});
  }

  void write_key_gradients(std::string_view port, const std::vector<Matrix>& gradients, double scale) const {
    for (int64_t head = 0; head < std::ssize(gradients); ++head) {
      for (int64_t j = 0; j < sizes_.kv_row_size; ++j) {
        const Row row = j < kv_length_ ? gradients[head][j] : Row();
        write(port, head, j, times(row, scale), j < kv_length_);
        write(concat("ROW_AMAX_", port), head, j, {largest_magnitude(row)});
      }
    }
  }

  const ir::Node& node_;
  const Frame& frame_;
  ops::AttentionSizes sizes_;
  int64_t batch_;
  int64_t q_length_ = 0;
  int64_t kv_length_ = 0;
  ir::Graph modifier_;  ///< cut down to one row
};

}  // namespace

void run_attention(const ir::Graph& graph, const ir::Node& node, const Frame& frame) {
  for (int64_t batch = 0; batch < graph[node.input("Q")].dims[0]; ++batch)
    Sequence(graph, node, frame, batch).forward();
}

void run_attention_backward(const ir::Graph& graph, const ir::Node& node, const Frame& frame) {
  for (int64_t batch = 0; batch < graph[node.input("Q")].dims[0]; ++batch)
    Sequence(graph, node, frame, batch).backward();
}

}  // namespace opgraph::reference
