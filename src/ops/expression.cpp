#include "ops/expression.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "ops/inference.h"
#include "ops/ops.h"

namespace opgraph::ops {
namespace {

DataType wider(DataType a, DataType b) {
  for (const DataType type : {DataType::DOUBLE, DataType::FLOAT, DataType::INT64, DataType::INT32}) {
    if (a == type || b == type) return type;
  }
  return DataType::NOT_SET;
}

}  // namespace

Expression::Expression(Builder& builder, ir::ValueId id, DataType arithmetic)
    : builder_(&builder), id_(id), arithmetic_(arithmetic == DataType::NOT_SET ? builder.compute_type() : arithmetic) {}

int64_t Expression::size(int64_t axis) const { return dims()[wrapped_axis(axis, builder_->rank(id_))]; }

Expression Expression::reduce(ReductionMode mode, const Dims& dims) const {
  return with(builder_->reduce(mode, id_, dims, arithmetic_));
}

Expression Expression::pad(int64_t axis, int64_t pre, int64_t post, double fill) const {
  const Dims none(builder_->rank(id_), 0);
  return with(builder_->pad(id_, with_size(none, axis, pre), with_size(none, axis, post), fill));
}

Expression Expression::with_rank(size_t rank) const {
  const Dims padded = opgraph::with_rank(dims(), rank);
  return reshape(Dims(padded.end() - static_cast<int64_t>(rank), padded.end()));
}

Expression apply(PointwiseMode mode, std::initializer_list<Expression> operands) {
  Builder* builder = nullptr;
  DataType type = DataType::NOT_SET;
  for (const Expression& operand : operands) {
    if (operand.builder_ != nullptr) builder = operand.builder_;
    const bool is_mask = mode == PointwiseMode::BINARY_SELECT && &operand == operands.end() - 1;
    if (!is_mask) type = wider(type, operand.arithmetic_);
  }
  expect(builder != nullptr, "an expression needs an operand from a graph");
  if (type == DataType::NOT_SET) type = builder->compute_type();
  std::vector<ir::ValueId> ids;
  for (const Expression& operand : operands) {
    ids.push_back(operand.builder_ != nullptr ? operand.id_ : builder->constant(Scalar::of(type, operand.number_)));
  }
  return {*builder, builder->apply(mode, ids, type), type};
}

Expression matmul(const Expression& a, const Expression& b, DataType result_type) {
  return {*a.builder_, a.builder_->matmul(a.id_, b.id_, result_type)};
}

Expression concatenate(const std::vector<Expression>& parts, int64_t axis) {
  std::vector<ir::ValueId> ids(parts.size());
  std::ranges::transform(parts, ids.begin(), &Expression::id);
  return parts[0].with(parts[0].builder_->concatenate(ids, axis));
}

Expression scatter(const Expression& x, const Expression& index, const Expression& updates, int64_t axis,
                   ScatterMode mode) {
  ir::Node node = x.builder_->node(kScatter).set("axis", axis).set("mode", mode);
  node.inputs = {x.id_, index.broadcast(updates.dims()).id_, updates.id_};
  return x.with(x.builder_->add(std::move(node), x.type(), x.dims()));
}

Expression operator+(const Expression& a, const Expression& b) { return apply(PointwiseMode::ADD, {a, b}); }
Expression operator-(const Expression& a, const Expression& b) { return apply(PointwiseMode::SUB, {a, b}); }
Expression operator*(const Expression& a, const Expression& b) { return apply(PointwiseMode::MUL, {a, b}); }
Expression operator/(const Expression& a, const Expression& b) { return apply(PointwiseMode::DIV, {a, b}); }
Expression operator%(const Expression& a, const Expression& b) { return apply(PointwiseMode::MOD, {a, b}); }
Expression operator-(const Expression& x) { return apply(PointwiseMode::NEG, {x}); }

Expression operator<(const Expression& a, const Expression& b) { return apply(PointwiseMode::CMP_LT, {a, b}); }
Expression operator<=(const Expression& a, const Expression& b) { return apply(PointwiseMode::CMP_LE, {a, b}); }
Expression operator>(const Expression& a, const Expression& b) { return apply(PointwiseMode::CMP_GT, {a, b}); }
Expression operator>=(const Expression& a, const Expression& b) { return apply(PointwiseMode::CMP_GE, {a, b}); }
Expression operator&(const Expression& a, const Expression& b) { return apply(PointwiseMode::LOGICAL_AND, {a, b}); }
Expression operator|(const Expression& a, const Expression& b) { return apply(PointwiseMode::LOGICAL_OR, {a, b}); }
Expression equal(const Expression& a, const Expression& b) { return apply(PointwiseMode::CMP_EQ, {a, b}); }

Expression where(const Expression& mask, const Expression& a, const Expression& b) {
  return apply(PointwiseMode::BINARY_SELECT, {a, b, mask});
}

Expression maximum(const Expression& a, const Expression& b) { return apply(PointwiseMode::MAX, {a, b}); }
Expression minimum(const Expression& a, const Expression& b) { return apply(PointwiseMode::MIN, {a, b}); }
Expression clamp(const Expression& x, const Expression& low, const Expression& high) {
  return minimum(maximum(x, low), high);
}
Expression exp(const Expression& x) { return apply(PointwiseMode::EXP, {x}); }
Expression log(const Expression& x) { return apply(PointwiseMode::LOG, {x}); }
Expression rsqrt(const Expression& x) { return apply(PointwiseMode::RSQRT, {x}); }

Dims with_size(Dims dims, int64_t axis, int64_t size) {
  dims[wrapped_axis(axis, dims.size())] = size;
  return dims;
}

Expression Expansion::integer(std::string_view port) const {
  const Expression operand = (*this)[port];
  return operand.in(operand.type() == DataType::INT64 ? DataType::INT64 : DataType::INT32);
}

Expression Expansion::iota(const Dims& dims, int64_t axis) const {
  axis = wrapped_axis(axis, dims.size());
  const DataType type = dims[axis] > std::numeric_limits<int32_t>::max() ? DataType::INT64 : DataType::INT32;
  return {builder_, builder_.iota(dims, axis, type), type};
}

Expression Expansion::positions(const Dims& dims) const {
  Expression position = iota(dims, 0).in(DataType::INT64);
  for (int64_t axis = 1; axis < std::ssize(dims); ++axis) position = position * dims[axis] + iota(dims, axis);
  return position;
}

Expression Expansion::filled(DataType type, const Dims& dims, double number) const {
  return {builder_, builder_.constant(Scalar::of(type, number), dims), arithmetic_type(type)};
}

void Expansion::define(std::string_view port, const Expression& result) const {
  if (has(port)) builder_.define(node_.output(port), result.id());
}

}  // namespace opgraph::ops
