// What a row's `infer` function works with.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/error.h"
#include "ir/description.h"
#include "ops/ports.h"

namespace opgraph::ops {

inline constexpr size_t kMaxRank = 16;

/// A tensor as messages name it: `A "x" [8, 128, 64]`. The text is made only if a check fails.
struct Mention {
  const ir::Graph& graph;
  ir::ValueId id;
  std::string_view port;
};

void append(std::string& out, const Mention& mention);

/// A list attribute; empty if it is not set.
inline Dims entries_of(const ir::Node& node, std::string_view key) {
  return node.has(key) ? node.get<Dims>(key) : Dims{};
}
/// `dims` without its ones.
Dims squeezed(Dims dims);
/// Whether `dims` broadcasts to `target`, ones in front aside.
bool broadcasts_to(const Dims& dims, const Dims& target);
/// The order of a value's axes in memory; row-major if its elements repeat.
Dims order_like(const ir::Value& value);
/// `axis`, counted from the end if it is negative.
inline int64_t wrapped_axis(int64_t axis, size_t rank) { return axis < 0 ? axis + static_cast<int64_t>(rank) : axis; }

/// One node of a declared graph, whose inputs are complete. Checks of a port that is left out pass.
class Inference {
 public:
  Inference(ir::Graph& graph, ir::Node& node, const ir::Settings& settings)
      : graph_(graph), node_(node), settings_(settings) {}

  const ir::Graph& graph() const { return graph_; }
  const ir::Node& node() const { return node_; }

  ir::ValueId id(std::string_view port) const { return value_on(node_, port); }
  bool has(std::string_view port) const { return id(port) != ir::kNone; }
  const ir::Value& operator[](std::string_view port) const { return graph_[id(port)]; }
  Mention mention(std::string_view port) const { return {graph_, id(port), port}; }

  template <class... Parts>
  void check(bool condition, ErrorCode code, const Parts&... message) const {
    if (!condition) refuse(code, concat(message...));
  }
  template <class... Parts>
  void check_shape(bool condition, const Parts&... message) const {
    check(condition, ErrorCode::SHAPE_DEDUCTION_FAILED, message...);
  }
  template <class... Parts>
  void check_value(bool condition, const Parts&... message) const {
    check(condition, ErrorCode::INVALID_VALUE, message...);
  }
  template <class... Parts>
  void check_set(bool condition, const Parts&... message) const {
    check(condition, ErrorCode::ATTRIBUTE_NOT_SET, message...);
  }
  [[noreturn]] void refuse(ErrorCode code, const std::string& message) const;

  void check_rank(std::string_view port, size_t least, size_t most = kMaxRank) const;
  void check_dims(std::string_view port, const Dims& dims) const;
  /// As `check_dims`, but axes of size 1 may come and go.
  void check_elements(std::string_view port, const Dims& dims) const;
  void check_broadcasts(std::string_view port, const Dims& dims) const;
  void check_scalar(std::string_view port) const { check_elements(port, {1}); }
  void check_integer(std::string_view port) const;
  /// The attribute "axis" as a non-negative axis of that port.
  int64_t axis_of(std::string_view port) const;

  /// Gives an output these dims and packed strides in this order, each only if it has none.
  void suggest(std::string_view port, const Dims& dims, const Dims& order);
  /// The same, but dims that the caller has set must agree by `check_elements`.
  void give(std::string_view port, const Dims& dims, const Dims& order);
  void give_row_major(std::string_view port, const Dims& dims) { give(port, dims, row_major_order(dims.size())); }
  void give_channels_last(std::string_view port, const Dims& dims) {
    give(port, dims, channels_last_order(dims.size()));
  }
  /// `give` with these very strides, unless they would make an output overlap itself.
  void give_strided(std::string_view port, const Dims& dims, const Dims& strides);
  void give_same(std::string_view port, const ir::Value& model) { give_strided(port, model.dims, model.strides); }
  /// For ops whose output takes its shape from the attributes "dim" and "stride", or from the caller.
  void give_declared_shape(std::string_view port);

  /// Replaces the node's subgraph by `subgraph`, inferred.
  void infer_subgraph(ir::Graph subgraph);

 private:
  ir::Graph& graph_;
  ir::Node& node_;
  const ir::Settings& settings_;
};

}  // namespace opgraph::ops
