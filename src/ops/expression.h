// The notation in which decompositions are written: `(x - mean(x, row)) * rsqrt(variance + epsilon)` appends nodes.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "ops/builder.h"
#include "ops/ports.h"

namespace opgraph::ops {

/// A value of the graph being built, with the type in which arithmetic on it is done; or a plain number, which takes
/// the type of whatever it meets.
class Expression {
 public:
  Expression(double number) : number_(number) {}
  Expression(int64_t number) : number_(static_cast<double>(number)) {}
  Expression(int number) : number_(number) {}
  /// Computes in the builder's compute type unless told otherwise.
  Expression(Builder& builder, ir::ValueId id, DataType arithmetic = DataType::NOT_SET);

  ir::ValueId id() const { return id_; }
  Dims dims() const { return builder_->dims(id_); }
  int64_t size(int64_t axis) const;
  DataType type() const { return builder_->type(id_); }

  /// The same value, computed on in another type.
  Expression in(DataType arithmetic) const { return {*builder_, id_, arithmetic}; }
  Expression cast(DataType type) const { return with(builder_->cast(id_, type)); }
  Expression reduce(ReductionMode mode, const Dims& dims) const;
  Expression sum(const Dims& dims) const { return reduce(ReductionMode::ADD, dims); }
  Expression mean(const Dims& dims) const { return reduce(ReductionMode::AVG, dims); }
  Expression gather(const Expression& index, int64_t axis) const {
    return with(builder_->gather(id_, index.id_, axis));
  }
  Expression pad(int64_t axis, int64_t pre, int64_t post, double fill = 0) const;

  Expression reshape(const Dims& dims) const { return with(builder_->reshape(id_, dims)); }
  Expression with_rank(size_t rank) const;
  Expression broadcast(const Dims& dims) const { return with(builder_->broadcast(id_, dims)); }
  Expression transpose() const { return with(builder_->transpose(id_)); }
  Expression transpose(const Dims& permutation) const { return with(builder_->transpose(id_, permutation)); }
  Expression slice(int64_t axis, int64_t start, int64_t size, int64_t step = 1) const {
    return with(builder_->slice_axis(id_, axis, start, size, step));
  }

  /// Computes in the widest type among the operands; the mask of a selection has no say.
  friend Expression apply(PointwiseMode mode, std::initializer_list<Expression> operands);
  friend Expression matmul(const Expression& a, const Expression& b, DataType result_type);
  friend Expression concatenate(const std::vector<Expression>& parts, int64_t axis);
  /// `index` broadcasts to the dims of `updates`.
  friend Expression scatter(const Expression& x, const Expression& index, const Expression& updates, int64_t axis,
                            ScatterMode mode);

 private:
  Expression with(ir::ValueId id) const { return {*builder_, id, arithmetic_}; }

  Builder* builder_ = nullptr;  ///< null for a plain number
  ir::ValueId id_ = ir::kNone;
  DataType arithmetic_ = DataType::NOT_SET;
  double number_ = 0;
};

Expression apply(PointwiseMode mode, std::initializer_list<Expression> operands);
Expression matmul(const Expression& a, const Expression& b, DataType result_type = DataType::NOT_SET);
Expression concatenate(const std::vector<Expression>& parts, int64_t axis);

Expression operator+(const Expression& a, const Expression& b);
Expression operator-(const Expression& a, const Expression& b);
Expression operator*(const Expression& a, const Expression& b);
Expression operator/(const Expression& a, const Expression& b);
Expression operator%(const Expression& a, const Expression& b);
Expression operator-(const Expression& x);

// Tests give 1 or 0.
Expression operator<(const Expression& a, const Expression& b);
Expression operator<=(const Expression& a, const Expression& b);
Expression operator>(const Expression& a, const Expression& b);
Expression operator>=(const Expression& a, const Expression& b);
Expression operator&(const Expression& a, const Expression& b);
Expression operator|(const Expression& a, const Expression& b);
Expression equal(const Expression& a, const Expression& b);

Expression where(const Expression& mask, const Expression& a, const Expression& b);
Expression maximum(const Expression& a, const Expression& b);
Expression minimum(const Expression& a, const Expression& b);
Expression clamp(const Expression& x, const Expression& low, const Expression& high);
Expression exp(const Expression& x);
Expression log(const Expression& x);
Expression rsqrt(const Expression& x);

/// `dims` with another size on one axis, which counts from the end if it is negative.
Dims with_size(Dims dims, int64_t axis, int64_t size);

/// A node that is being replaced: its operands as expressions, and its outputs to be defined.
class Expansion {
 public:
  Expansion(Builder& builder, const ir::Node& node) : builder_(builder), node_(node) {}

  Builder& builder() const { return builder_; }
  const ir::Node& node() const { return node_; }

  bool has(std::string_view port) const { return value_on(node_, port) != ir::kNone; }
  Expression operator[](std::string_view port) const { return {builder_, node_.input(port)}; }
  /// An input that holds positions or counts.
  Expression integer(std::string_view port) const;
  Dims output_dims(std::string_view port) const { return builder_.dims(node_.output(port)); }
  DataType output_type(std::string_view port) const { return builder_.type(node_.output(port)); }

  /// Each element's position along `axis`, in a value that has size 1 on the other axes.
  Expression iota(const Dims& dims, int64_t axis) const;
  /// Each element's row-major position, in INT64.
  Expression positions(const Dims& dims) const;
  Expression filled(DataType type, const Dims& dims, double number) const;

  /// Does nothing if the node has no such output.
  void define(std::string_view port, const Expression& result) const;

 private:
  Builder& builder_;
  const ir::Node& node_;
};

}  // namespace opgraph::ops
