#include "ops/complex.h"

#include <optional>

#include "ops/expression.h"
#include "ops/ops.h"

namespace opgraph::ops {
namespace {

struct Parts {
  Expression real;
  std::optional<Expression> imaginary;
};

Parts parts_of(const Expression& pairs, bool was_complex) {
  if (!was_complex) return {pairs, std::nullopt};
  Dims dims = pairs.dims();
  dims.pop_back();
  const int64_t last = std::ssize(dims);
  return {pairs.slice(last, 0, 1).reshape(dims), pairs.slice(last, 1, 1).reshape(dims)};
}

void multiply_parts(const Expansion& op, const Parts& a, const Parts& b) {
  Expression real = matmul(a.real, b.real);
  std::optional<Expression> imaginary;
  if (a.imaginary) imaginary = matmul(*a.imaginary, b.real);
  if (b.imaginary) imaginary = imaginary ? *imaginary + matmul(a.real, *b.imaginary) : matmul(a.real, *b.imaginary);
  if (a.imaginary && b.imaginary) real = real - matmul(*a.imaginary, *b.imaginary);
  const Dims dims = with_size(op.output_dims("C"), -1, 1);
  op.define("C", concatenate({real.reshape(dims), imaginary.value_or(real).reshape(dims)}, std::ssize(dims) - 1));
}

}  // namespace

void split_complex_values(ir::Graph& graph) {
  std::vector<bool> was_complex;
  for (ir::Value& value : graph.values) {
    was_complex.push_back(is_complex(value.type));
    if (!was_complex.back()) continue;
    value.type = arithmetic_type(value.type);
    for (int64_t& stride : value.strides) stride *= 2;
    value.dims.push_back(2);
    value.strides.push_back(1);
  }
  rewrite(graph, [&](Builder& builder, const ir::Node& node) {
    if (!node.is(kMatmul) || !was_complex[node.output("C")]) return false;
    ir::Node model = node;
    if (builder.type(node.output("C")) == DataType::DOUBLE) model.compute_type = DataType::DOUBLE;
    builder.stand_in_for(model);
    const Expansion op(builder, node);
    multiply_parts(op, parts_of(op["A"], was_complex[node.input("A")]),
                   parts_of(op["B"], was_complex[node.input("B")]));
    return true;
  });
}

}  // namespace opgraph::ops
