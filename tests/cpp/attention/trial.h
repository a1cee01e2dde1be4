// One piece with its inputs and the outputs that it must give, for every offer of an engine to be run on a GPU.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "plan/engine.h"

namespace opgraph::trials {

/// A case, written as "b=2, type=HALF, backward".
class Options {
 public:
  explicit Options(std::string_view text);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& otherwise = "") const;
  int64_t integer(const std::string& name, int64_t otherwise = 0) const;
  double real(const std::string& name, double otherwise = 0) const;
  DataType type(const std::string& name, DataType otherwise) const;
  /// Written as "3x4".
  Dims list(const std::string& name, const Dims& otherwise = {}) const;

 private:
  std::map<std::string, std::string> values_;
};

class Trial {
 public:
  ir::Graph piece;
  bool should_allow_tf32 = false;
  /// Of an element's error, as a share of its magnitude plus the typical one of its tensor.
  double tolerance = 0;
  double least_magnitude = 0.25;

  /// An argument, whose memory of `element_count` elements (by default its extent) starts out as NaN.
  ir::ValueId add(ir::Value value, std::optional<int64_t> element_count = {});
  /// Returns the value as rounded.
  double set(ir::ValueId id, int64_t off, double value);
  /// Elements that are neither set nor expected must stay as they are.
  void expect(ir::ValueId id, int64_t off, double value);

  double normal() { return std::normal_distribution<>()(random_); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  plan::Target target(const Device& device) const { return {device, should_allow_tf32}; }
  /// An argument's bytes before the run.
  const std::string& memory(ir::ValueId id) const { return arguments_.at(id).memory; }
  /// Runs a kernel on the first GPU, and returns what is wrong with its results, if anything.
  std::string fault_of(const plan::Kernel& kernel) const;

 private:
  struct Argument {
    std::string memory;
    std::vector<std::optional<double>> expected;
  };

  std::string fault_of(ir::ValueId id, const std::string& memory) const;

  std::map<ir::ValueId, Argument> arguments_;
  std::mt19937 random_{1};
};

/// The tolerance for results computed from, or rounded to, `type`.
double tolerance_of(DataType type);

/// The first GPU, with its context made current, if there is one.
std::optional<Device> first_gpu();

/// Without `has_values` only the piece and its integers are made, which is quick at any size.
Trial attention_trial(const Options& options, bool has_values = true);

/// Options for `attention_trial`. An ordinary case keeps to the types, head sizes, layouts and ports that cuDNN takes.
std::string random_attention(uint32_t seed, bool is_ordinary);

}  // namespace opgraph::trials
