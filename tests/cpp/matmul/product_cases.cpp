#include "matmul/product_cases.h"

#include <utility>

#include "loops/sketch.h"
#include "ops/ops.h"

namespace opgraph::testing {
namespace {

using enum DataType;
using ir::ValueId;

enum class Tail {
  NONE,
  GELU,
  BIAS_RELU,
  BIAS_RESIDUAL,
  SCALED,
  TWO_OUTPUTS,
  GATED,
  INDEXED,
  AMAX,
  COLUMN_SUMS,
  ONLY_REDUCED
};

/// Applies `tail` to the products, and makes the outputs. `channel_axis` is that of the bias.
void finish(Sketch& sketch, std::vector<ValueId> products, Tail tail, DataType type, const Dims& strides,
            size_t channel_axis) {
  using enum PointwiseMode;
  const Dims dims = sketch.dims(products[0]);
  Dims bias_dims(dims.size(), 1);
  bias_dims[channel_axis] = dims[channel_axis];
  if (tail == Tail::GATED) products = {sketch.apply(MUL, {sketch.apply(SWISH_FWD, {products[0]}), products[1]})};
  const auto reduce = [&](ValueId y, ReductionMode mode, const Dims& kept) {
    sketch.expose(sketch.reduce(mode, y, kept));
  };
  for (ValueId y : products) {
    if (tail == Tail::BIAS_RELU || tail == Tail::BIAS_RESIDUAL)
      y = sketch.apply(ADD, {y, sketch.input(type, bias_dims)});
    if (tail == Tail::BIAS_RELU) y = sketch.apply(RELU_FWD, {y});
    if (tail == Tail::BIAS_RESIDUAL) y = sketch.apply(ADD, {y, sketch.input(type, dims, strides)});
    if (tail == Tail::SCALED) y = sketch.apply(MUL, {y, sketch.host_scalar(FLOAT, dims.size())});
    if (tail == Tail::INDEXED) y = sketch.apply(ADD, {y, sketch.iota(dims, static_cast<int64_t>(channel_axis))});
    if (tail == Tail::TWO_OUTPUTS) sketch.expose(y, strides);
    if (tail == Tail::TWO_OUTPUTS || tail == Tail::GELU) y = sketch.apply(GELU_FWD, {y});
    if (tail == Tail::AMAX || tail == Tail::ONLY_REDUCED) reduce(y, ReductionMode::AMAX, Dims(dims.size(), 1));
    if (tail == Tail::COLUMN_SUMS) reduce(y, ReductionMode::ADD, bias_dims);
    if (tail == Tail::ONLY_REDUCED) {
      reduce(y, ReductionMode::NORM2, bias_dims);
      reduce(y, ReductionMode::MAX, bias_dims);
      continue;
    }
    sketch.graph()[y].type = type;
    sketch.expose(y, strides);
  }
}

Dims transposed_strides(const Dims& dims) {
  Dims order = row_major_order(dims.size());
  std::swap(order[0], order[1]);
  return packed_strides(dims, order);
}

struct MatmulSpec {
  Dims a;
  int64_t n = 1;
  DataType type = BFLOAT16;
  Tail tail = Tail::NONE;
  std::string transposed = "b";  ///< which of "abc" are stored by columns
  DataType weight_type = NOT_SET;
  DataType result_type = NOT_SET;
  Dims b_batch = {};
  int count = 1;
  int64_t alignment = 16;
  int64_t addend_depth = 0;  ///< of a second product, which is scaled and added to the first

  ir::Piece operator()() const {
    ir::Graph graph;
    Sketch sketch(graph);
    const auto strides = [&](char name, const Dims& dims) {
      return transposed.find(name) == std::string::npos ? Dims() : transposed_strides(dims);
    };
    Dims b_dims = with_rank(b_batch, a.size() - 2);
    b_dims.insert(b_dims.end(), {a.back(), n});
    const ValueId x = sketch.input(type, a, strides('a', a), alignment);
    std::vector<ValueId> products;
    for (int i = 0; i < count; ++i) {
      const ValueId w =
          sketch.input(weight_type == NOT_SET ? type : weight_type, b_dims, strides('b', b_dims), alignment);
      products.push_back(sketch.matmul(x, sketch.cast(w, type), arithmetic_type(type)));
      graph.nodes.back().compute_type = arithmetic_type(type);
    }
    if (addend_depth > 0) {
      const Dims u_dims = {addend_depth, n};
      const ValueId t = sketch.input(type, {a[0], addend_depth});
      const ValueId addend = sketch.matmul(t, sketch.input(type, u_dims, strides('b', u_dims)), FLOAT);
      const ValueId scaled = sketch.apply(PointwiseMode::MUL, {addend, sketch.host_scalar(FLOAT, 2)});
      products[0] = sketch.apply(PointwiseMode::ADD, {products[0], scaled});
    }
    finish(sketch, products, tail, result_type == NOT_SET ? type : result_type, strides('c', sketch.dims(products[0])),
           a.size() - 1);
    return sketch.piece();
  }
};

struct ConvSpec {
  Dims x;
  Dims w;
  const ir::Op* op = &ops::kConvFprop;
  DataType type = BFLOAT16;
  Tail tail = Tail::NONE;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool is_flipped = false;
  bool is_channels_last = true;
  bool is_result_channels_first = false;

  ir::Piece operator()() const {
    ir::Graph graph;
    Sketch sketch(graph);
    const size_t count = x.size() - 2;
    Dims pre;
    Dims y = {x[0], w[0]};
    for (size_t axis = 2; axis < x.size(); ++axis) {
      pre.push_back(w[axis] / 2);
      y.push_back((x[axis] + pre.back() + 1 - dilation * (w[axis] - 1) - 1) / stride + 1);
    }
    const auto strides = [&](const Dims& dims) {
      return is_channels_last ? packed_strides(dims, channels_last_order(dims.size())) : Dims();
    };
    const auto dims_at = [&](std::string_view port) { return port.back() == 'X' ? x : (port.back() == 'W' ? w : y); };
    ir::Node node = sketch.node(*op);
    for (const ir::Port& port : op->inputs)
      node.set_input(port.name, sketch.input(type, dims_at(port.name), strides(dims_at(port.name))));
    node.set("pre_padding", pre).set("post_padding", Dims(count, 1));
    node.set("stride", Dims(count, stride)).set("dilation", Dims(count, dilation));
    if (is_flipped) node.set("math_mode", ConvolutionMode::CONVOLUTION);
    node.compute_type = arithmetic_type(type);
    const Dims result = dims_at(op->outputs[0].name);
    finish(sketch, {sketch.add(std::move(node), arithmetic_type(type), result)}, tail, type,
           is_result_channels_first ? Dims() : strides(result), 1);
    return sketch.piece();
  }
};

}  // namespace

std::vector<ProductCase> product_cases() {
  using enum Tail;
  using M = MatmulSpec;
  using C = ConvSpec;
  return {
      {"odd and misaligned", "without", M{.a = {37, 19}, .n = 45, .tail = BIAS_RELU, .alignment = 2}},
      {"double with a split sum", "without", M{.a = {5, 700}, .n = 3, .type = DOUBLE, .transposed = "a"}},
      {"batches that broadcast", "without",
       M{.a = {2, 1, 9, 5}, .n = 36, .type = FLOAT, .tail = INDEXED, .b_batch = {1, 3}}},
      {"4-bit integers", "without", M{.a = {7, 3}, .n = 5, .type = INT4, .result_type = INT8}},
      {"into 4-bit floats", "without", M{.a = {7, 3}, .n = 5, .type = FP4_E2M1}},
      {"grouped and flipped", "without",
       C{.x = {2, 6, 7, 8},
         .w = {4, 3, 3, 2},
         .type = FLOAT,
         .stride = 2,
         .is_flipped = true,
         .is_channels_last = false}},
      {"strided data gradient", "without",
       C{.x = {2, 4, 9, 8}, .w = {6, 2, 3, 2}, .op = &ops::kConvDgrad, .type = FLOAT, .stride = 2, .dilation = 2}},
      {"weight gradient in 3-d", "without",
       C{.x = {3, 2, 5, 6, 7}, .w = {3, 2, 2, 3, 2}, .op = &ops::kConvWgrad, .is_flipped = true}},

      {"float with a residual", "choice",
       M{.a = {2, 33, 21}, .n = 40, .type = FLOAT, .tail = BIAS_RESIDUAL, .transposed = ""}},
      {"scaled and by columns", "choice",
       M{.a = {3, 24, 16}, .n = 40, .tail = SCALED, .transposed = "ac", .result_type = FLOAT, .b_batch = {3}}},
      {"8-bit integers", "choice", M{.a = {20, 32}, .n = 16, .type = INT8, .result_type = INT32}},

      {"one row", "skinny", M{.a = {1, 264}, .n = 21}},
      {"batches of 19 rows", "skinny",
       M{.a = {2, 19, 72}, .n = 9, .type = HALF, .tail = BIAS_RESIDUAL, .b_batch = {2}}},
      {"gated rows", "skinny", M{.a = {2, 2, 1096}, .n = 12, .tail = GATED, .count = 2}},
      {"8-bit weights", "skinny", M{.a = {9, 80}, .n = 11, .weight_type = INT8}},
      {"4-bit weights", "skinny", M{.a = {2, 160}, .n = 8, .type = HALF, .weight_type = INT4}},
      {"FP8 weights", "skinny", M{.a = {3, 48}, .n = 8, .weight_type = FP8_E4M3}},
      {"weights by rows", "skinny", M{.a = {3, 264}, .n = 40, .tail = BIAS_RESIDUAL, .transposed = ""}},
      {"gated, by rows", "skinny",
       M{.a = {2, 11, 72}, .n = 24, .type = HALF, .tail = GATED, .transposed = "", .b_batch = {2}, .count = 2}},
      {"few columns", "skinny", M{.a = {43, 24}, .n = 2, .tail = BIAS_RELU}},

      {"ragged tiles", "Hopper", M{.a = {3, 50, 72}, .n = 136, .tail = BIAS_RESIDUAL}},
      {"shuffled columns", "Hopper", M{.a = {300, 136}, .n = 224, .tail = BIAS_RESIDUAL}},
      {"shuffled into floats", "Hopper", M{.a = {530, 72}, .n = 80, .tail = TWO_OUTPUTS, .result_type = FLOAT}},
      {"low-rank addend", "Hopper", M{.a = {140, 136}, .n = 96, .tail = BIAS_RELU, .addend_depth = 16}},
      {"two odd outputs", "Hopper", M{.a = {72, 40}, .n = 67, .type = HALF, .tail = TWO_OUTPUTS, .transposed = "ab"}},
      {"two batch axes", "Hopper",
       M{.a = {2, 3, 40, 16}, .n = 24, .tail = INDEXED, .transposed = "c", .b_batch = {2, 1}}},
      {"gated", "Hopper", M{.a = {70, 72}, .n = 40, .tail = GATED, .count = 2}},
      {"three siblings", "Hopper", M{.a = {40, 24}, .n = 72, .tail = BIAS_RELU, .transposed = "", .count = 3}},
      {"amax", "Hopper", M{.a = {300, 72}, .n = 200, .tail = AMAX}},
      {"column sums", "Hopper", M{.a = {530, 72}, .n = 288, .tail = COLUMN_SUMS}},
      {"column sums over batches", "Hopper",
       M{.a = {3, 70, 24}, .n = 264, .tail = COLUMN_SUMS, .transposed = "", .b_batch = {3}}},
      {"nothing but reductions", "Hopper", M{.a = {150, 40}, .n = 67, .type = HALF, .tail = ONLY_REDUCED}},
      {"unrolled", "Hopper", C{.x = {3, 64, 13, 11}, .w = {96, 64, 3, 3}, .tail = BIAS_RESIDUAL}},
      {"unrolled, strided and flipped", "Hopper",
       C{.x = {2, 128, 12, 19}, .w = {40, 128, 2, 5}, .tail = COLUMN_SUMS, .stride = 2, .is_flipped = true}},
      {"unrolled in 1-d", "Hopper", C{.x = {2, 64, 90}, .w = {24, 64, 3}, .type = HALF, .dilation = 3}},
      {"unrolled into channels first", "Hopper",
       C{.x = {5, 64, 8, 7}, .w = {260, 64, 3, 3}, .tail = BIAS_RELU, .is_result_channels_first = true}},

      {"depthwise", "depthwise", C{.x = {4, 72, 17, 13}, .w = {72, 1, 3, 3}, .tail = BIAS_RELU}},
      {"strided depthwise", "depthwise",
       C{.x = {1, 70, 9, 8},
         .w = {70, 1, 2, 5},
         .type = FLOAT,
         .tail = BIAS_RESIDUAL,
         .stride = 2,
         .is_flipped = true}},
      {"depthwise in 1-d", "depthwise", C{.x = {2, 3, 21}, .w = {3, 1, 4}, .type = HALF, .dilation = 2}},

      {"stem", "few channels", C{.x = {3, 3, 21, 37}, .w = {40, 3, 5, 7}, .tail = BIAS_RELU, .stride = 2}},
      {"two planes, channels first", "few channels",
       C{.x = {2, 6, 7, 8},
         .w = {5, 6, 2, 3},
         .type = HALF,
         .tail = BIAS_RESIDUAL,
         .dilation = 2,
         .is_flipped = true,
         .is_channels_last = false}},
  };
}

std::vector<ProductCase> huge_product_cases() {
  return {
      {"huge weight gradient", "without",
       ConvSpec{.x = {4096, 8, 512, 512}, .w = {8, 8, 3, 3}, .op = &ops::kConvWgrad}},
      {"huge weights", "skinny", MatmulSpec{.a = {1, 1 << 16}, .n = 1 << 17}},
      {"huge result", "Hopper", MatmulSpec{.a = {1 << 27, 64}, .n = 33, .tail = Tail::BIAS_RESIDUAL}},
      {"huge depthwise", "depthwise", ConvSpec{.x = {1 << 22, 8, 32, 32}, .w = {8, 1, 2, 2}}},
      {"huge stem", "few channels", ConvSpec{.x = {1 << 22, 3, 32, 32}, .w = {8, 3, 2, 2}}},
  };
}

ProductCase shallow_product_case() { return {"shallow", "Hopper", MatmulSpec{.a = {2048, 16}, .n = 4096}}; }

std::vector<ProductCase> inexact_cublaslt_cases() {
  return {
      {"exact GELU", "choice", MatmulSpec{.a = {32, 32}, .n = 32, .tail = Tail::GELU}},
      {"a bias on unaligned rows", "choice", MatmulSpec{.a = {35, 43}, .n = 51, .tail = Tail::BIAS_RELU}},
  };
}

}  // namespace opgraph::testing
