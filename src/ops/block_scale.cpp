#include "ops/block_scale.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "ops/inference.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

void infer_quantize(Inference& in) {
  const ir::Value& x = in["X"];
  const int64_t axis = in.axis_of("X");
  const auto block = in.node().get<int64_t>("block_size");
  in.check_value(block > 0 && block <= std::numeric_limits<int32_t>::max(), "block_size is ", block,
                 "; it must be a positive 32-bit number");
  in.check_value(is_float(in["scale"].type), in.mention("scale"), " has type ", in["scale"].type,
                 "; it needs a float type");
  Dims order = order_like(x);
  if (in.node().get<bool>("transpose")) {
    std::rotate(order.begin(), std::ranges::find(order, axis), order.end());
    in.give("Y", x.dims, order);
  }
  in.give_same("Y", x);
  const Dims dims = with_size(x.dims, axis, ceil_div(x.dims[axis], block));
  in.suggest("scale", dims, order);
  in.check_shape(std::ranges::equal(in["scale"].dims, dims, std::greater_equal<>()), in.mention("scale"),
                 " must have dims ", dims, " or larger");
}

/// A cast rounds to the nearest value, except that one to E8M0 rounds up already.
Expression rounded_up(const Expression& magnitude, DataType type) {
  const Expression nearest = magnitude.cast(type);
  if (!is_fp8(type)) return nearest;
  // Either term is between one half and three halves of the step to the next value, for normal and subnormal numbers.
  const double epsilon = type == DataType::FP8_E4M3 ? 0x1p-3 : 0x1p-2;
  const Expression next = nearest + maximum(nearest * (0.75 * epsilon), decode(type, 1));
  return where(nearest < magnitude, next, nearest).cast(type);
}

void decompose_quantize(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Expression x = op["X"];
  const int64_t axis = wrapped_axis(node.get<int64_t>("axis"), x.dims().size());
  const int64_t size = x.size(axis);
  const int64_t block = std::min(node.get<int64_t>("block_size"), std::max<int64_t>(size, 1));
  const Expression whole = x.pad(axis, 0, round_up(size, block) - size);
  const Dims scale_dims = with_size(x.dims(), axis, ceil_div(size, block));
  Dims block_dims = scale_dims;
  block_dims.insert(block_dims.begin() + axis + 1, block);

  const Expression blocks = whole.reshape(block_dims);
  const Expression amax = blocks.reduce(ReductionMode::AMAX, with_size(block_dims, axis + 1, 1));
  const Expression scales = rounded_up(amax / largest_finite(op.output_type("Y")), op.output_type("scale"));
  const Expression y = where(equal(scales, 0), 0, blocks / scales).cast(op.output_type("Y"));
  op.define("Y", y.reshape(whole.dims()).slice(axis, 0, size));

  Dims padding = op.output_dims("scale");
  std::ranges::transform(padding, scale_dims, padding.begin(), std::minus<>());
  op.define("scale", {builder, builder.pad(scales.reshape(scale_dims).id(), Dims(padding.size(), 0), padding)});
}

Dims block_counts(Dims dims, const Dims& blocks) {
  std::ranges::transform(dims, blocks, dims.begin(), ceil_div);
  return dims;
}

bool has_enough_scales(const Dims& scales, const Dims& counts) {
  return std::ranges::equal(scales, counts, [](int64_t size, int64_t count) { return size >= count || size == 1; });
}

/// A block size for each axis. A lone one belongs to the last axis on which it leaves enough scales.
Dims dequantize_blocks(const ir::Graph& graph, const ir::Node& node) {
  const Dims& dims = graph[node.input("X")].dims;
  const auto given = node.get<Dims>("block_size");
  for (int64_t axis = std::ssize(dims) - 1; given.size() == 1 && axis >= 0; --axis) {
    Dims blocks = with_size(Dims(dims.size(), 1), axis, given[0]);
    if (has_enough_scales(graph[node.input("scale")].dims, block_counts(dims, blocks))) return blocks;
  }
  return with_rank(given, dims.size());
}

void infer_dequantize(Inference& in) {
  const ir::Value& x = in["X"];
  const auto given = in.node().get<Dims>("block_size");
  in.check_value(given.size() <= x.rank() && std::ranges::min(given) > 0, "block_size ", given,
                 " needs positive entries for the last axes of ", in.mention("X"));
  in.check_rank("scale", x.rank(), x.rank());
  const Dims counts = block_counts(x.dims, dequantize_blocks(in.graph(), in.node()));
  in.check_shape(has_enough_scales(in["scale"].dims, counts), in.mention("scale"), " must have dims ", counts,
                 " or larger");
  in.give_same("Y", x);
}

void decompose_dequantize(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  const Dims blocks = dequantize_blocks(builder.graph(), node);
  op.define("Y", dequantized(op["X"], op["scale"], blocks, op).cast(op.output_type("Y")));
}

}  // namespace

const ir::Op kBlockScaleQuantize = {
    .tag = "BLOCK_SCALE_QUANTIZE",
    .name = "block_scale_quantize",
    .inputs = {{"X"}},
    .outputs = {{"Y"}, {"scale"}},
    .attributes = {required(integer("block_size")), integer("axis", -1), flag("transpose")},
    .infer = infer_quantize,
    .decompose = decompose_quantize,
};

const ir::Op kBlockScaleDequantize = {
    .tag = "BLOCK_SCALE_DEQUANTIZE",
    .name = "block_scale_dequantize",
    .inputs = {{"X"}, {"scale"}},
    .outputs = {{"Y"}},
    .attributes = {required(list("block_size")), flag("is_negative_scale")},
    .infer = infer_dequantize,
    .decompose = decompose_dequantize,
};

Expression dequantized(const Expression& x, const Expression& scales, const Dims& blocks, const Expansion& op) {
  const Dims dims = x.dims();
  Expression spread = scales;
  Dims x_dims;
  Dims scale_dims;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    const int64_t block = blocks[axis];
    const int64_t count = ceil_div(dims[axis], block);
    if (spread.size(axis) > count) spread = spread.slice(axis, 0, count);
    const bool has_blocks = block > 1 && spread.size(axis) > 1;
    if (has_blocks && dims[axis] % block == 0) {
      x_dims.insert(x_dims.end(), {count, block});
      scale_dims.insert(scale_dims.end(), {count, 1});
      continue;
    }
    if (has_blocks) spread = spread.gather(op.iota(dims, axis) / block, axis);
    x_dims.push_back(dims[axis]);
    scale_dims.push_back(spread.size(axis));
  }
  return x.reshape(x_dims) * spread.reshape(scale_dims);
}

int64_t dequantize_blocked_axis(const ir::Graph& graph, const ir::Node& node) {
  const ir::Value& scales = graph[node.input("scale")];
  const Dims blocks = dequantize_blocks(graph, node);
  const auto is_blocked = [](int64_t block) { return block > 1; };
  if (std::ranges::count_if(blocks, is_blocked) == 1) return std::ranges::find_if(blocks, is_blocked) - blocks.begin();
  const int64_t last = std::ssize(blocks) - 1;
  return last > 0 && scales.strides[last - 1] < scales.strides[last] ? last - 1 : last;
}

}  // namespace opgraph::ops
