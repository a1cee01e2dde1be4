#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/expression.h"
#include "ops/inference.h"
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
    const auto entries = node.get_or<Dims>(list, {});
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
  const auto entries = in.node().get_or<Dims>(name, {});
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

Expression clamped_index(const Expression& index, int64_t size) { return minimum(maximum(index, 0), size - 1); }

/// The elements of every window, as [N, C, output dims..., window dims...].
struct Windows {
  Expression elements;
  Expression is_real;  ///< as opposed to padding
};

Windows gather_windows(const Expansion& op, const Dims& dims) {
  const Dims x = op["X"].dims();
  const int64_t spatial_rank = std::ssize(x) - 2;
  const DataType index_type = volume(x) + volume(dims) < int64_t{1} << 30 ? DataType::INT32 : DataType::INT64;
  Expression position = op.filled(index_type, {1}, 0);
  Expression is_real = op.filled(DataType::INT32, {1}, 1);
  Dims flat = with_size(with_size(Dims(dims.size(), 1), 0, x[0]), 1, x[1]);
  for (int64_t axis = 2; axis < std::ssize(x); ++axis) {
    const WindowAxis along = window_axis(op.node(), axis - 2);
    const Expression index =
        op.iota(dims, axis).in(index_type) * along.stride + op.iota(dims, axis + spatial_rank) - along.pre;
    position = position * x[axis] + clamped_index(index, x[axis]);
    if (along.pre > 0 || along.post > 0) is_real = is_real & (index >= 0) & (index < x[axis]);
    flat[2] *= x[axis];
  }
  return {op["X"].reshape(flat).gather(position, 2), is_real};
}

/// Nothing if the padding repeats the edge.
std::optional<double> padding_value(const ir::Node& node) {
  const auto mode = node.get<ResampleMode>("resampling_mode");
  const auto padding = node.get<PaddingMode>("padding_mode");
  if (mode == ResampleMode::AVGPOOL_EXCLUDE_PADDING || padding == PaddingMode::ZERO_PAD) return 0;
  if (padding == PaddingMode::EDGE_VAL_PAD) return std::nullopt;
  if (mode == ResampleMode::MAXPOOL || padding == PaddingMode::NEG_INF_PAD)
    return -std::numeric_limits<double>::infinity();
  return 0;
}

bool has_padding_as_wide_as_window(const ir::Node& node, size_t spatial_rank) {
  for (size_t axis = 0; axis < spatial_rank; ++axis) {
    const WindowAxis along = window_axis(node, axis);
    if (std::max(along.pre, along.post) >= along.window) return true;
  }
  return false;
}

void pool(const Expansion& op) {
  Dims dims = op.output_dims("Y");
  Dims result = dims;
  Dims window;
  for (size_t axis = 2; axis < op["X"].dims().size(); ++axis) {
    window.push_back(static_cast<int64_t>(window_axis(op.node(), axis - 2).window));
    dims.push_back(window.back());
    result.push_back(1);
  }
  const Windows windows = gather_windows(op, dims);
  const std::optional<double> fill = padding_value(op.node());
  const Expression elements = fill ? where(windows.is_real, windows.elements, *fill) : windows.elements;
  const auto mode = op.node().get<ResampleMode>("resampling_mode");
  if (mode == ResampleMode::MAXPOOL) {
    const Expression peak = elements.reduce(ReductionMode::MAX, result);
    const Expression is_peak = equal(elements, peak) | equal(equal(elements, elements), 0);
    const Expression place = op.positions(with_rank(window, dims.size())).in(DataType::INT32);
    // As in cuDNN, a window that lies wholly in minus infinite padding gives the lowest finite number.
    const bool may_be_empty = fill && std::isinf(*fill) && has_padding_as_wide_as_window(op.node(), window.size());
    const Expression lowest = -largest_finite(op.output_type("Y"));
    op.define("Y", may_be_empty ? where(windows.is_real.broadcast(dims).sum(result), peak, lowest) : peak);
    op.define("Index", where(is_peak, place, volume(window)).reduce(ReductionMode::MIN, result));
  } else if (mode == ResampleMode::AVGPOOL_INCLUDE_PADDING) {
    op.define("Y", elements.mean(result));
  } else {
    const Expression count = windows.is_real.broadcast(dims).sum(result);
    op.define("Y", elements.sum(result) / maximum(count, 1));
  }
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
      return y.gather(clamped_index(index, size).cast(DataType::INT64), axis);
    };
    const Expression weight = (place - low).in(op.builder().compute_type());
    y = is_nearest ? at(low) : at(low) * (1 - weight) + at(low + 1) * weight;
  }
  op.define("Y", y);
}

void decompose_resample(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  if (is_pooling(node)) {
    pool(op);
  } else {
    interpolate(op);
  }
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
