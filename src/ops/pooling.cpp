#include "ops/pooling.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

namespace opgraph::ops {
namespace {

/// A window of up to this many elements becomes as many strided slices, which loops read faster than a short reduction.
constexpr int64_t kMostSlices = 32;

/// Nothing if the padding repeats the edge.
std::optional<double> padding_value(const ir::Node& node) {
  const auto mode = node.get<ResampleMode>("resampling_mode");
  const auto padding = node.get<PaddingMode>("padding_mode");
  if (mode == ResampleMode::AVGPOOL_EXCLUDE_PADDING || padding == PaddingMode::ZERO_PAD) return 0;
  if (padding == PaddingMode::EDGE_VAL_PAD) return std::nullopt;
  const bool is_infinite = mode == ResampleMode::MAXPOOL || padding == PaddingMode::NEG_INF_PAD;
  return is_infinite ? -std::numeric_limits<double>::infinity() : 0;
}

Expression padded_image(const Expansion& op, std::span<const PoolingAxis> axes) {
  const std::optional<double> fill = padding_value(op.node());
  Expression x = op["X"];
  if (fill && !holds_number(x.type(), *fill)) x = x.cast(op.builder().compute_type());
  Dims pre(2, 0);
  Dims post(2, 0);
  for (const PoolingAxis& along : axes) {
    const int64_t axis = std::ssize(pre);
    pre.push_back(along.pre);
    post.push_back(along.post);
    if (fill || along.pre + along.post == 0) continue;
    const Expression index =
        op.iota(with_size(x.dims(), axis, along.pre + x.size(axis) + along.post), axis) - along.pre;
    x = x.gather(maximum(index, 0), axis);
  }
  return fill ? Expression(op.builder(), op.builder().pad(x.id(), pre, post, *fill)) : x;
}

/// How many elements of each window are not padding.
Expression real_counts(const Expansion& op, std::span<const PoolingAxis> axes) {
  Expression count = op.filled(DataType::INT64, {1}, 1);
  for (int64_t axis = 2; const PoolingAxis& along : axes) {
    const int64_t size = op["X"].size(axis);
    const Expression start = op.iota(op.output_dims("Y"), axis++).in(DataType::INT64) * along.stride - along.pre;
    count = count * (clamp(start + along.window, 0, size) - clamp(start, 0, size));
  }
  return count;
}

/// The elements of all windows.
class Windows {
 public:
  Windows(const Expansion& op, std::span<const PoolingAxis> axes) : op_(op), result_dims_(op.output_dims("Y")) {
    for (const PoolingAxis& along : axes) size_ *= along.window;
    parts_.push_back({padded_image(op, axes), 0});
    if (size_ <= kMostSlices) {
      for (int64_t axis = 2; const PoolingAxis& along : axes) slice_axis(axis++, along);
    } else {
      unfold(axes);
    }
  }

  int64_t size() const { return size_; }

  /// Combines `term(element, its row-major place in the window)` over each window, by ADD, MAX or MIN.
  Expression combine(ReductionMode mode,
                     const std::function<Expression(const Expression&, const Expression&)>& term) const {
    Expression result = term(parts_[0].elements, parts_[0].place);
    if (parts_.size() == 1) return result.reduce(mode, result_dims_);
    const PointwiseMode extremum = mode == ReductionMode::MAX ? PointwiseMode::MAX : PointwiseMode::MIN;
    for (const Part& part : std::span(parts_).subspan(1)) {
      result =
          apply(mode == ReductionMode::ADD ? PointwiseMode::ADD : extremum, {result, term(part.elements, part.place)});
    }
    return result;
  }

  Expression combine(ReductionMode mode) const {
    return combine(mode, [](const Expression& element, const Expression& /*place*/) { return element; });
  }

  /// `x`, which has one element for each window or broadcasts to that, shaped like the results of `combine`.
  Expression like_results(const Expression& x) const { return x.broadcast(op_.output_dims("Y")).reshape(result_dims_); }

 private:
  struct Part {
    Expression elements;
    Expression place;
  };

  void slice_axis(int64_t axis, const PoolingAxis& along) {
    std::vector<Part> slices;
    for (const Part& part : parts_) {
      for (int64_t tap = 0; tap < along.window; ++tap) {
        slices.push_back({part.elements.slice(axis, tap, result_dims_[axis], along.stride), std::ssize(slices)});
      }
    }
    parts_ = std::move(slices);
  }

  /// Follows each spatial axis by one that runs through the window.
  void unfold(std::span<const PoolingAxis> axes) {
    Expression& x = parts_[0].elements;
    Dims window(2, 1);
    for (int64_t axis = 2; const PoolingAxis& along : axes) {
      const int64_t count = result_dims_[axis];
      Dims dims = x.dims();
      dims.insert(dims.begin() + axis + 1, 1);
      const Dims unfolded = with_size(with_size(dims, axis, count), axis + 1, along.window);
      if (count == 1 || along.stride == along.window) {
        x = x.slice(axis, 0, count * along.window).reshape(unfolded);
      } else {
        x = x.reshape(dims).gather(
            op_.iota(unfolded, axis).in(DataType::INT64) * along.stride + op_.iota(unfolded, axis + 1), axis);
      }
      result_dims_.insert(result_dims_.begin() + axis + 1, 1);
      window.insert(window.end(), {1, along.window});
      axis += 2;
    }
    parts_[0].place = op_.positions(window);
  }

  const Expansion& op_;
  Dims result_dims_;
  int64_t size_ = 1;
  std::vector<Part> parts_;
};

void define_maximum(const Expansion& op, const Windows& windows, std::span<const PoolingAxis> axes) {
  Expression peak = windows.combine(ReductionMode::MAX);
  const auto place_if_peak = [&](const Expression& element, const Expression& place) {
    const Expression is_nan = equal(equal(element, element), 0);
    return where(equal(element, peak) | is_nan, place, windows.size());
  };
  if (op.has("Index")) op.define("Index", windows.combine(ReductionMode::MIN, place_if_peak));

  // As in cuDNN, a window that lies wholly in minus infinite padding gives the lowest finite number. An integer
  // saturates to that.
  const auto has_empty_windows = [](const PoolingAxis& along) {
    return std::max(along.pre, along.post) >= along.window;
  };
  const bool is_padding_infinite = padding_value(op.node()).value_or(0) < 0;
  if (is_padding_infinite && is_float(op.output_type("Y")) && std::ranges::any_of(axes, has_empty_windows)) {
    peak = where(windows.like_results(real_counts(op, axes)), peak, -largest_finite(op.output_type("Y")));
  }
  op.define("Y", peak);
}

}  // namespace

void pool(const Expansion& op, std::span<const PoolingAxis> axes) {
  const Windows windows(op, axes);
  const auto mode = op.node().get<ResampleMode>("resampling_mode");
  const auto is_padded = [](const PoolingAxis& along) { return along.pre + along.post > 0; };
  if (mode == ResampleMode::MAXPOOL) {
    define_maximum(op, windows, axes);
  } else if (mode == ResampleMode::AVGPOOL_EXCLUDE_PADDING && std::ranges::any_of(axes, is_padded)) {
    op.define("Y", windows.combine(ReductionMode::ADD) / windows.like_results(maximum(real_counts(op, axes), 1)));
  } else {
    op.define("Y", windows.combine(ReductionMode::ADD) / windows.size());
  }
}

}  // namespace opgraph::ops
