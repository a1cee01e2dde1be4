// The formulas of ops/attention.h, written out plainly in double precision.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/attention.h"

namespace opgraph::trials {

/// Row-major, of rank 4. An axis of size 1 broadcasts.
class Array {
 public:
  explicit Array(Dims dims, double value = 0) : dims_(std::move(dims)), values_(volume(dims_), value) {}

  const Dims& dims() const { return dims_; }
  double* row(int64_t b, int64_t h, int64_t i) {
    const int64_t* size = dims_.data();
    return values_.data() + ((b % size[0] * size[1] + h % size[1]) * size[2] + i % size[2]) * size[3];
  }
  double& operator()(int64_t b = 0, int64_t h = 0, int64_t i = 0, int64_t j = 0) { return row(b, h, i)[j % dims_[3]]; }

 private:
  Dims dims_;
  std::vector<double> values_;
};

class AttentionOracle {
 public:
  /// A function of a score, its head, its query and its key.
  using Modifier = std::function<double(double, int64_t, int64_t, int64_t)>;

  /// By port: the inputs, with ragged and paged ones spread out, and then the outputs too.
  std::map<std::string, Array> arrays;
  bool draws_as_cudnn = false;
  Modifier modify = [](double score, int64_t /*h*/, int64_t /*i*/, int64_t /*j*/) { return score; };
  Modifier derivative = [](double /*score*/, int64_t /*h*/, int64_t /*i*/, int64_t /*j*/) { return 1; };

  AttentionOracle(const ir::Node& node, const ops::AttentionSizes& sizes) : node_(node), sizes_(sizes) {}

  int64_t q_length(int64_t b);
  int64_t kv_length(int64_t b);
  void forward();
  /// From the inputs, O and STATS.
  void backward();

 private:
  struct Score {
    int64_t j;
    double scaled, biased, dropout;
  };

  Array* find(const std::string& port);
  double scalar(const std::string& port, double otherwise);
  Array& output(const std::string& port, int64_t head_size, int64_t row_size, int64_t col_size, double value = 0);
  Array& query_output(const std::string& port, int64_t col_size, double value = 0);
  void for_each_query(const std::function<void(int64_t, int64_t, int64_t)>& body);
  void draw_dropout();
  std::vector<Score> visible_scores(int64_t b, int64_t h, int64_t i);
  /// Writes the amax of each row of a result, then scales it.
  void finish(const std::string& port, double scale);

  const ir::Node& node_;
  ops::AttentionSizes sizes_;
};

}  // namespace opgraph::trials
