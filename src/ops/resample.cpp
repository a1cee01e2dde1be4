#include <cmath>

#include "ops/inference.h"
#include "ops/pooling.h"
#include "ops/rows.h"

namespace opgraph::ops {
namespace {

constexpr double kLargestWindowEntry = 0x1p31;
/// Added before rounding down, as fractions such as a third are not exact.
constexpr double kFractionSlack = 0x1p-20;

/// One spatial axis. Window p starts at `p * stride - pre`.
struct WindowAxis {
  double window = 0, stride = 0, pre = 0, post = 0;
};

bool is_pooling(const ir::Node& node) {
  const auto mode = node.get<ResampleMode>("resampling_mode");
  return mode != ResampleMode::NEAREST && mode != ResampleMode::BILINEAR;
}

/// A missing numerator is 0, and a missing denominator 1.
double fraction(const ir::Node& node, std::string_view name, size_t axis) {
  const auto entry = [&](std::string_view list, double otherwise) {
    const auto entries = entries_of(node, list);
    return axis < entries.size() ? static_cast<double>(entries[axis]) : otherwise;
  };
  return entry(name, 0) / entry(concat(name, "_denominators"), 1);
}

WindowAxis window_axis(const ir::Node& node, size_t axis) {
  return {fraction(node, "window", axis), fraction(node, "stride", axis), fraction(node, "pre_padding", axis),
          fraction(node, "post_padding", axis)};
}

void check_window_attribute(const Inference& in, std::string_view name) {
  const size_t spatial_rank = in["X"].rank() - 2;
  const auto entries = entries_of(in.node(), name);
  in.check_value(entries.empty() || entries.size() == spatial_rank, name, ' ', entries, " needs ", spatial_rank,
                 " entries");
  const bool may_be_zero = name.ends_with("padding");
  for (size_t axis = 0; axis < spatial_rank; ++axis) {
    const double entry = fraction(in.node(), name, axis);
    in.check_value((entry > 0 || (entry == 0 && may_be_zero)) && entry < kLargestWindowEntry, name, " is ", entry,
                   " on axis ", axis + 2, "; it must be ", may_be_zero ? "0 or more" : "positive", ", and below 2^31");
    in.check_value(!is_pooling(in.node()) || entry == std::floor(entry), name, " is ", entry, " on axis ", axis + 2,
                   "; pooling needs whole numbers");
  }
}

void infer_resample(Inference& in) {
  in.check_rank("X", 3, 5);
  for (const std::string_view name : {"window", "stride", "pre_padding", "post_padding"})
    check_window_attribute(in, name);
  Dims dims = in["X"].dims;
  Dims window;
  for (size_t axis = 2; axis < dims.size(); ++axis) {
    const WindowAxis along = window_axis(in.node(), axis - 2);
    const double steps = (static_cast<double>(dims[axis]) + along.pre + along.post - along.window) / along.stride;
    in.check_shape(dims[axis] > 0 && steps >= 0 && steps < 0x1p53, "the window of ", along.window,
                   " does not fit in the padded ", in.mention("X"), " on axis ", axis);
    dims[axis] = 1 + static_cast<int64_t>(steps + (is_pooling(in.node()) ? 0 : kFractionSlack));
    window.push_back(static_cast<int64_t>(along.window));
  }
  in.give_channels_last("Y", dims);
  in.check_dims("Y", dims);
  window.push_back(volume(dims));
  in.check_value(is_addressable(window, {}, 64), "its windows hold too many elements");
  in.check_value(!in.has("Index") || in.node().get<ResampleMode>("resampling_mode") == ResampleMode::MAXPOOL,
                 "only MAXPOOL has an Index");
  in.give_channels_last("Index", dims);
}

/// Samples X at the middle of each window, an axis at a time. Beyond the ends, the edge repeats.
void interpolate(const Expansion& op) {
  const Dims dims = op.output_dims("Y");
  const bool is_nearest = op.node().get<ResampleMode>("resampling_mode") == ResampleMode::NEAREST;
  Expression y = op["X"];
  for (int64_t axis = 2; axis < std::ssize(dims); ++axis) {
    const WindowAxis along = window_axis(op.node(), axis - 2);
    const int64_t size = y.size(axis);
    const double first_middle = (along.window - 1) / 2 - along.pre;
    const Expression place = op.iota(dims, axis).in(DataType::DOUBLE) * along.stride + first_middle;
    const Expression low = apply(PointwiseMode::FLOOR, {is_nearest ? place + kFractionSlack : place});
    const auto at = [&](const Expression& index) {
      return y.gather(clamp(index, 0, size - 1).cast(DataType::INT64), axis);
    };
    const Expression weight = (place - low).in(op.builder().compute_type());
    y = is_nearest ? at(low) : at(low) * (1 - weight) + at(low + 1) * weight;
  }
  op.define("Y", y);
}

void decompose_resample(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  if (!is_pooling(node)) {
    interpolate(op);
    return;
  }
  std::vector<PoolingAxis> axes;
  for (size_t axis = 2; axis < op["X"].dims().size(); ++axis) {
    const auto [window, stride, pre, post] = window_axis(node, axis - 2);
    axes.push_back({std::llround(window), std::llround(stride), std::llround(pre), std::llround(post)});
  }
  pool(op, axes);
}

}  // namespace

const ir::Op kResample = {
    .tag = "RESAMPLE",
    .name = "resample",
    .inputs = {{"X"}},
    .outputs = {{"Y"}, maybe("Index")},
    .attributes = {required(choice("resampling_mode", ResampleMode::NOT_SET)),
                   choice("padding_mode", PaddingMode::NOT_SET), required(flag("generate_index", {})),
                   required(list("window")), required(list("stride")), list("pre_padding"), list("post_padding"),
                   list("window_denominators"), list("stride_denominators"), list("pre_padding_denominators"),
                   list("post_padding_denominators")},
    .infer = infer_resample,
    .decompose = decompose_resample,
};

}  // namespace opgraph::ops
