// Each element of DX gathers from the few windows that hold it, so nothing is scattered and the sum has a fixed order.
#include "ops/pooling.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

/// The forward node's index, which is worked out again from X if it was not kept.
Expression peak_places(const Expansion& op) {
  if (op.has("Index")) return op.integer("Index");
  Builder& builder = op.builder();
  ir::Node forward = builder.node(kResample).set_input("X", op["X"].id());
  for (const ir::AttributeSpec& spec : op.node().op->attributes) forward.set(spec.name, op.node().attribute(spec.name));
  forward.set_output("Y", builder.value(op["X"].type(), op["DY"].dims()));
  forward.set_output("Index", builder.value(DataType::INT32, op["DY"].dims()));
  kResample.decompose(builder, forward);
  return {builder, forward.output("Index"), DataType::INT32};
}

}  // namespace

void pool_backward(const Expansion& op, std::span<const PoolingAxis> axes) {
  const Dims x_dims = op.output_dims("DX");
  const Dims y_dims = op["DY"].dims();
  const auto mode = op.node().get<ResampleMode>("resampling_mode");

  // Each spatial axis is followed by one that runs through the windows around an element.
  Dims dims = {x_dims[0], x_dims[1]};
  Dims summed = dims;
  for (size_t axis = 2; const PoolingAxis& along : axes) {
    dims.insert(dims.end(), {x_dims[axis], ceil_div(along.window, along.stride)});
    summed.insert(summed.end(), {x_dims[axis++], 1});
  }

  Expression window = op.filled(DataType::INT64, {1}, 0);  // in row-major order, as is `place` within it
  Expression place = window;
  Expression is_held = op.filled(DataType::INT64, {1}, 1);
  Expression count = is_held;
  for (int64_t axis = 2; const PoolingAxis& along : axes) {
    const Expression padded_idx = op.iota(dims, 2 * axis - 2).in(DataType::INT64) + along.pre;
    const Expression window_idx = padded_idx / along.stride - op.iota(dims, 2 * axis - 1);
    const Expression start = window_idx * along.stride;
    const Expression tap_idx = padded_idx - start;
    is_held = is_held & (window_idx >= 0) & (window_idx < y_dims[axis]) & (tap_idx < along.window);
    window = window * y_dims[axis] + window_idx;
    place = place * along.window + tap_idx;
    const auto inside = [&](const Expression& index) { return clamp(index - along.pre, 0, x_dims[axis]); };
    count = count * (mode == ResampleMode::AVGPOOL_EXCLUDE_PADDING ? inside(start + along.window) - inside(start)
                                                                   : Expression(along.window));
    ++axis;
  }

  Dims flat(dims.size(), 1);
  flat[0] = y_dims[0];
  flat[1] = y_dims[1];
  flat[2] = volume(Dims(y_dims.begin() + 2, y_dims.end()));
  const auto of_window = [&](const Expression& y) { return y.reshape(flat).gather(window, 2); };
  const Expression share = mode == ResampleMode::MAXPOOL
                               ? where(is_held & equal(of_window(peak_places(op)), place), of_window(op["DY"]), 0)
                               : where(is_held, of_window(op["DY"]) / count, 0);
  op.define("DX", share.sum(summed).reshape(x_dims));
}

}  // namespace opgraph::ops
