#include "ops/inference.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "ops/lower.h"

namespace opgraph::ops {

void append(std::string& out, const Mention& mention) {
  const ir::Value& value = mention.graph[mention.id];
  out += mention.port;
  if (!value.name.empty() || value.uid) out += concat(' ', mention.graph.label(mention.id));
  if (!value.dims.empty()) out += concat(' ', value.dims);
}

Dims squeezed(Dims dims) {
  std::erase(dims, 1);
  return dims;
}

bool broadcasts_to(const Dims& dims, const Dims& target) {
  return broadcast_dims(dims, target) == with_rank(target, dims.size());
}

Dims order_like(const ir::Value& value) {
  return may_overlap(value.dims, value.strides) ? row_major_order(value.rank()) : order_of(value.strides);
}

void Inference::refuse(ErrorCode code, const std::string& message) const { fail(code, node_.label(), ": ", message); }

void Inference::check_rank(std::string_view port, size_t least, size_t most) const {
  if (!has(port)) return;
  const size_t rank = (*this)[port].rank();
  if (least <= rank && rank <= most) return;
  const std::string needed = least == most ? concat(least) : concat(least, " to ", most);
  check_set(false, mention(port), " has rank ", rank, "; it needs rank ", needed);
}

void Inference::check_dims(std::string_view port, const Dims& dims) const {
  if (has(port)) check_shape((*this)[port].dims == dims, mention(port), " must have dims ", dims);
}

void Inference::check_elements(std::string_view port, const Dims& dims) const {
  if (has(port) && squeezed((*this)[port].dims) != squeezed(dims)) check_dims(port, dims);
}

void Inference::check_broadcasts(std::string_view port, const Dims& dims) const {
  if (has(port)) check_shape(broadcasts_to((*this)[port].dims, dims), mention(port), " must broadcast to ", dims);
}

void Inference::check_integer(std::string_view port) const {
  if (!has(port)) return;
  const DataType type = (*this)[port].type;
  check_value(is_integral(type) && !is_boolean(type), mention(port), " has type ", type, "; it needs an integer type");
}

int64_t Inference::axis_of(std::string_view port) const {
  check_set(node_.has("axis"), "the attribute axis is not set");
  const auto given = node_.get<int64_t>("axis");
  const int64_t axis = wrapped_axis(given, (*this)[port].rank());
  check_value(axis >= 0 && axis < std::ssize((*this)[port].dims), mention(port), " has no axis ", given);
  return axis;
}

void Inference::suggest(std::string_view port, const Dims& dims, const Dims& order) {
  if (!has(port)) return;
  ir::Value& value = graph_[id(port)];
  if (value.dims.empty()) value.dims = dims;
  check_value(std::ranges::all_of(value.dims, [](int64_t size) { return size >= 0; }), mention(port),
              " has a negative dim");
  check_value(is_addressable(value.dims, {}, bit_size(value.type)), mention(port), " is too large to address");
  if (!value.strides.empty()) return;
  value.strides = order.size() == value.rank() ? packed_strides(value.dims, order) : row_major_strides(value.dims);
}

void Inference::give(std::string_view port, const Dims& dims, const Dims& order) {
  suggest(port, dims, order);
  check_elements(port, dims);
}

void Inference::give_strided(std::string_view port, const Dims& dims, const Dims& strides) {
  if (!has(port)) return;
  ir::Value& value = graph_[id(port)];
  const bool fits = value.dims.empty() || value.dims == dims;
  if (value.strides.empty() && fits && !may_overlap(dims, strides)) value.strides = strides;
  give_row_major(port, dims);
}

void Inference::give_declared_shape(std::string_view port) {
  const auto dims = entries_of(node_, "dim");
  ir::Value& value = graph_[id(port)];
  check_set(!dims.empty() || !value.dims.empty(), mention(port), " has no dims; set them on it or on the attributes");
  if (value.strides.empty()) value.strides = entries_of(node_, "stride");
  suggest(port, dims, channels_last_order(value.dims.empty() ? dims.size() : value.rank()));
}

void Inference::infer_subgraph(ir::Graph subgraph) {
  ir::Description description{settings_, std::move(subgraph)};
  try {
    infer(description);
  } catch (const Error& error) {
    refuse(error.code(), concat("in the score modifier, ", error.what()));
  }
  node_.subgraph = std::make_shared<const ir::Graph>(std::move(description.graph));
}

}  // namespace opgraph::ops
