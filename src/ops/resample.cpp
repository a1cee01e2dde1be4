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

void check_window_attribute(const Inference& in, std::string_view name, size_t spatial_rank) {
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

/// Checks the windows against the image on `port`, and gives the dims of the result.
Dims resampled_dims(const Inference& in, std::string_view port) {
  in.check_rank(port, 3, 5);
  for (const std::string_view name : {"window", "stride", "pre_padding", "post_padding"})
    check_window_attribute(in, name, in[port].rank() - 2);
  Dims dims = in[port].dims;
  Dims window;
  for (size_t axis = 2; axis < dims.size(); ++axis) {
    const WindowAxis along = window_axis(in.node(), axis - 2);
    const double steps = (static_cast<double>(dims[axis]) + along.pre + along.post - along.window) / along.stride;
    in.check_shape(dims[axis] > 0 && steps >= 0 && steps < 0x1p53, "the window of ", along.window,
                   " does not fit in the padded ", in.mention(port), " on axis ", axis);
    dims[axis] = 1 + static_cast<int64_t>(steps + (is_pooling(in.node()) ? 0 : kFractionSlack));
    window.push_back(static_cast<int64_t>(along.window));
  }
  window.insert(window.end(), dims.begin(), dims.end());
  in.check_value(is_addressable(window, {}, 64), "its windows hold too many elements");
  return dims;
}

void infer_resample(Inference& in) {
  const Dims dims = resampled_dims(in, "X");
  in.give_channels_last("Y", dims);
  in.check_dims("Y", dims);
  in.check_value(!in.has("Index") || in.node().get<ResampleMode>("resampling_mode") == ResampleMode::MAXPOOL,
                 "only MAXPOOL has an Index");
  in.give_channels_last("Index", dims);
}

void infer_resample_backward(Inference& in) {
  const ir::Node& node = in.node();
  in.check(is_pooling(node) && node.get<PaddingMode>("padding_mode") != PaddingMode::EDGE_VAL_PAD,
           ErrorCode::GRAPH_NOT_SUPPORTED, "only pooling has a gradient, and not with EDGE_VAL_PAD");
  in.check_set(!in["DX"].dims.empty(), in.mention("DX"), " has no dims");
  in.give_channels_last("DX", in["DX"].dims);
  const Dims dims = resampled_dims(in, "DX");
  in.check_dims("DY", dims);
  in.check_dims("X", in["DX"].dims);
  in.check_dims("Index", dims);
  in.check_integer("Index");
  in.check_set(in.has("X") || in.has("Index") || node.get<ResampleMode>("resampling_mode") != ResampleMode::MAXPOOL,
               "the gradient of MAXPOOL needs X or the Index");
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

std::vector<PoolingAxis> pooling_axes(const ir::Node& node) {
  std::vector<PoolingAxis> axes;
  for (size_t axis = 0; axis < entries_of(node, "window").size(); ++axis) {
    const auto [window, stride, pre, post] = window_axis(node, axis);
    axes.push_back({std::llround(window), std::llround(stride), std::llround(pre), std::llround(post)});
  }
  return axes;
}

void decompose_resample(Builder& builder, const ir::Node& node) {
  const Expansion op(builder, node);
  is_pooling(node) ? pool(op, pooling_axes(node)) : interpolate(op);
}

void decompose_resample_backward(Builder& builder, const ir::Node& node) {
  pool_backward({builder, node}, pooling_axes(node));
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

const ir::Op kResampleBackward = {
    .tag = "RESAMPLE_BPROP",
    .name = "resample_backward",
    .inputs = {{"DY"}, maybe("X"), maybe("Index")},
    .outputs = {{"DX"}},
    .attributes = kResample.attributes,
    .infer = infer_resample_backward,
    .decompose = decompose_resample_backward,
};

}  // namespace opgraph::ops
