// Builds a trial of a convolution. The options:
//
//   x and w (dims), pre, post, stride and dilation (lists), flipped, dgrad or wgrad, type, result_type, channels_first,
//   tf32, unaligned; and for an epilogue, in this order: scale, bias, residual, and relu, silu, gelu or drelu
#include <cmath>

#include "attention/trial.h"
#include "ops/ops.h"

namespace opgraph::trials {
namespace {

/// Steps through the indices within `dims`; false after the last.
bool advance(Dims& index, const Dims& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

class ConvolutionMaker {
 public:
  ConvolutionMaker(const Options& options, bool has_values) : options_(options), has_values_(has_values) {}

  Trial make() && {
    const ir::Op& op =
        options_.has("dgrad") ? ops::kConvDgrad : (options_.has("wgrad") ? ops::kConvWgrad : ops::kConvFprop);
    Operand x = &op == &ops::kConvDgrad ? result(x_dims_) : input("x", type_, x_dims_);
    Operand w = &op == &ops::kConvWgrad ? result(w_dims_) : input("w", type_, w_dims_);
    Operand y = &op == &ops::kConvFprop ? result(y_dims()) : input("y", type_, y_dims());
    if (has_values_) convolve(op, x, w, y);

    ir::Node node(op);
    node.compute_type = arithmetic_type(type_);
    node.set("pre_padding", pre_).set("post_padding", options_.list("post", pre_));
    node.set("stride", stride_).set("dilation", dilation_);
    node.set("math_mode", options_.has("flipped") ? ConvolutionMode::CONVOLUTION : ConvolutionMode::CROSS_CORRELATION);
    node.inputs = {&op == &ops::kConvFprop ? x.id : y.id, &op == &ops::kConvWgrad ? x.id : w.id};
    trial_.piece.nodes.push_back(node);
    Operand& made = &op == &ops::kConvFprop ? y : (&op == &ops::kConvDgrad ? x : w);
    add_epilogue(made);

    const DataType result_type = options_.type("result_type", type_);
    const ir::ValueId output = trial_.add(laid_out("result", result_type, made.dims));
    trial_.piece.nodes.back().outputs[0] = output;
    for (int64_t off = 0; off < std::ssize(made.values); ++off) trial_.expect(output, off, made.values[off]);
    trial_.should_allow_tf32 = options_.has("tf32");
    const bool is_coarse = bit_size(type_) <= 16 || trial_.should_allow_tf32;
    trial_.tolerance = tolerance_of(is_coarse && result_type == DataType::FLOAT ? DataType::HALF : result_type);
    return std::move(trial_);
  }

 private:
  struct Operand {
    ir::ValueId id;
    Dims dims, strides;
    std::vector<double> values;  ///< in the order of memory
  };

  ir::Value laid_out(const char* name, DataType type, const Dims& dims) const {
    const Dims order = options_.has("channels_first") ? row_major_order(dims.size()) : channels_last_order(dims.size());
    return {.name = name,
            .type = type,
            .dims = dims,
            .strides = packed_strides(dims, order),
            .alignment = options_.has("unaligned") ? byte_size(type) : 16};
  }

  Operand result(const Dims& dims) const {
    return {ir::kNone, dims, laid_out("", type_, dims).strides, std::vector<double>(has_values_ ? volume(dims) : 0)};
  }

  Operand input(const char* name, DataType type, const Dims& dims) {
    Operand operand = result(dims);
    operand.id = trial_.add(laid_out(name, type, dims));
    for (int64_t off = 0; off < std::ssize(operand.values); ++off) {
      operand.values[off] = trial_.set(operand.id, off, trial_.normal() * (is_float(type) ? 0.25 : 20));
    }
    return operand;
  }

  Dims y_dims() const {
    Dims dims = {x_dims_[0], w_dims_[0]};
    const Dims post = options_.list("post", pre_);
    for (size_t i = 0; i < pre_.size(); ++i) {
      dims.push_back((x_dims_[i + 2] + pre_[i] + post[i] - dilation_[i] * (w_dims_[i + 2] - 1) - 1) / stride_[i] + 1);
    }
    return dims;
  }

  void convolve(const ir::Op& op, Operand& x, Operand& w, Operand& y) const {
    const Dims places(y.dims.begin() + 2, y.dims.end());
    const Dims taps(w.dims.begin() + 2, w.dims.end());
    const bool is_flipped = options_.has("flipped");
    Dims place(places.size(), 0);
    Dims tap(taps.size(), 0);
    do {
      int64_t x_off = 0;
      int64_t w_off = 0;
      int64_t y_off = 0;
      bool is_inside = true;
      for (size_t i = 0; i < place.size(); ++i) {
        const int64_t position = place[i] * stride_[i] - pre_[i] + tap[i] * dilation_[i];
        is_inside = is_inside && position >= 0 && position < x.dims[i + 2];
        x_off += position * x.strides[i + 2];
        w_off += (is_flipped ? taps[i] - 1 - tap[i] : tap[i]) * w.strides[i + 2];
        y_off += place[i] * y.strides[i + 2];
      }
      if (is_inside) mix_channels(op, x, w, y, &x.values[x_off], &w.values[w_off], &y.values[y_off]);
    } while (advance(tap, taps) || advance(place, places));
  }

  /// The products of one tap at one place.
  static void mix_channels(const ir::Op& op, const Operand& x, const Operand& w, const Operand& y, double* x_ptr,
                           double* w_ptr, double* y_ptr) {
    const int64_t channel_size = w.dims[1];
    const int64_t x_stride = x.strides[1];
    const int64_t w_stride = w.strides[1];
    const int64_t outputs_per_group = w.dims[0] / (x.dims[1] / channel_size);
    for (int64_t n = 0; n < x.dims[0]; ++n) {
      for (int64_t k = 0; k < w.dims[0]; ++k) {
        double* x_row = x_ptr + n * x.strides[0] + k / outputs_per_group * channel_size * x_stride;
        double* w_row = w_ptr + k * w.strides[0];
        double& y_value = y_ptr[n * y.strides[0] + k * y.strides[1]];
        for (int64_t c = 0; c < channel_size; ++c) {
          if (&op == &ops::kConvFprop) y_value += x_row[c * x_stride] * w_row[c * w_stride];
          if (&op == &ops::kConvDgrad) x_row[c * x_stride] += y_value * w_row[c * w_stride];
          if (&op == &ops::kConvWgrad) w_row[c * w_stride] += y_value * x_row[c * x_stride];
        }
      }
    }
  }

  /// Adds a node if `option` is given. Its second operand has `dims`; without any it has none.
  void add_step(Operand& made, const char* option, PointwiseMode mode, const Dims& dims,
                double (*formula)(double, double)) {
    if (!options_.has(option)) return;
    ir::Node node(ops::kPointwise);
    node.set("mode", mode).compute_type = DataType::FLOAT;
    node.inputs[0] = trial_.piece.nodes.back().outputs[0] = trial_.piece.add(laid_out("", DataType::FLOAT, made.dims));
    Operand other{.values = {0}};
    if (!dims.empty()) {
      other = input(option, volume(dims) == 1 ? DataType::FLOAT : options_.type("result_type", type_), dims);
      node.inputs[1] = other.id;
    }
    for (size_t off = 0; off < made.values.size(); ++off) {
      made.values[off] = formula(made.values[off], other.values[off % other.values.size()]);
    }
    trial_.piece.nodes.push_back(node);
  }

  /// For tensors with their channels last.
  void add_epilogue(Operand& made) {
    using enum PointwiseMode;
    const Dims one(made.dims.size(), 1);
    Dims channels = one;
    channels[1] = made.dims[1];
    add_step(made, "scale", MUL, one, [](double a, double b) { return a * b; });
    add_step(made, "bias", ADD, channels, [](double a, double b) { return a + b; });
    add_step(made, "residual", ADD, made.dims, [](double a, double b) { return a + b; });
    add_step(made, "relu", RELU_FWD, {}, [](double a, double /*b*/) { return a < 0 ? 0 : a; });
    add_step(made, "silu", SWISH_FWD, {}, [](double a, double /*b*/) { return a / (1 + std::exp(-a)); });
    add_step(made, "gelu", GELU_FWD, {}, [](double a, double /*b*/) { return a * std::erfc(-a / std::sqrt(2)) / 2; });
    add_step(made, "drelu", RELU_BWD, made.dims, [](double a, double b) { return b > 0 ? a : 0; });
  }

  const Options& options_;
  bool has_values_;
  DataType type_ = options_.type("type", DataType::HALF);
  Dims x_dims_ = options_.list("x", {2, 32, 9, 11});
  Dims w_dims_ = options_.list("w", {48, 32, 3, 3});
  Dims pre_ = options_.list("pre", Dims(x_dims_.size() - 2, w_dims_.back() / 2));
  Dims stride_ = options_.list("stride", Dims(pre_.size(), 1));
  Dims dilation_ = options_.list("dilation", Dims(pre_.size(), 1));
  Trial trial_;
};

}  // namespace

Trial convolution_trial(const Options& options, bool has_values) {
  return ConvolutionMaker(options, has_values).make();
}

}  // namespace opgraph::trials
