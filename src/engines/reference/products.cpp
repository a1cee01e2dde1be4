// Matmul and the three convolutions.
#include <tuple>
#include <utility>

#include "engines/reference/arithmetic.h"
#include "engines/reference/nodes.h"
#include "ops/ops.h"

namespace opgraph::reference {
namespace {

template <class T>
void multiply_add(T& sum, T a, T b) {
  sum = (Number<T>(sum) + Number<T>(a) * Number<T>(b)).value;
}

Dims spatial_dims(const Dims& dims) { return {dims.begin() + 2, dims.end()}; }

/// One element of the image, one tap of the filter and the element of the result that they meet in, each as a row-major
/// position among its tensor's spatial dims.
struct Meeting {
  int64_t x_off, w_off, y_off;
};

std::vector<Meeting> meetings(const ir::Node& node, const Dims& x, const Dims& w, const Dims& y) {
  const auto pre = node.get<Dims>("pre_padding");
  const auto stride = node.get<Dims>("stride");
  const auto dilation = node.get<Dims>("dilation");
  const bool is_flipped = node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CONVOLUTION;
  std::vector<Meeting> found = {{0, 0, 0}};
  for (size_t axis = 0; axis < x.size(); ++axis) {
    std::vector<Meeting> extended;
    for (const Meeting& outer : found) {
      for (int64_t y_idx = 0; y_idx < y[axis]; ++y_idx) {
        for (int64_t tap = 0; tap < w[axis]; ++tap) {
          const int64_t x_idx = y_idx * stride[axis] - pre[axis] + tap * dilation[axis];
          const int64_t w_idx = is_flipped ? w[axis] - 1 - tap : tap;
          if (x_idx < 0 || x_idx >= x[axis]) continue;
          extended.push_back(
              {outer.x_off * x[axis] + x_idx, outer.w_off * w[axis] + w_idx, outer.y_off * y[axis] + y_idx});
        }
      }
    }
    found = std::move(extended);
  }
  return found;
}

template <class T>
void convolve(const ir::Node& node, const Tensor& x, const Tensor& w, const Tensor& y, const Tensor& result) {
  const auto numbers = [&](const Tensor& tensor, bool is_result) {
    return is_result ? std::vector<T>(volume(tensor.dims)) : tensor.read<T>(tensor.dims, node.compute_type);
  };
  const bool is_fprop = node.is(ops::kConvFprop);
  const bool is_dgrad = node.is(ops::kConvDgrad);
  std::vector<T> xs = numbers(x, is_dgrad);
  std::vector<T> ws = numbers(w, !is_fprop && !is_dgrad);
  std::vector<T> ys = numbers(y, is_fprop);
  const std::vector<Meeting> pattern = meetings(node, spatial_dims(x.dims), spatial_dims(w.dims), spatial_dims(y.dims));
  const int64_t filters_per_group = w.dims[0] / (x.dims[1] / w.dims[1]);
  const Dims x_strides = row_major_strides(x.dims);
  const Dims w_strides = row_major_strides(w.dims);
  const Dims y_strides = row_major_strides(y.dims);

  const Dims planes = {x.dims[0], w.dims[0], w.dims[1]};
  Dims plane(3);
  do {
    const auto [batch, filter, channel] = std::tuple(plane[0], plane[1], plane[2]);
    T* x_ptr = &xs[batch * x_strides[0] + (filter / filters_per_group * w.dims[1] + channel) * x_strides[1]];
    T* w_ptr = &ws[filter * w_strides[0] + channel * w_strides[1]];
    T* y_ptr = &ys[batch * y_strides[0] + filter * y_strides[1]];
    for (const auto& [x_off, w_off, y_off] : pattern) {
      if (is_fprop) {
        multiply_add(y_ptr[y_off], x_ptr[x_off], w_ptr[w_off]);
      } else if (is_dgrad) {
        multiply_add(x_ptr[x_off], y_ptr[y_off], w_ptr[w_off]);
      } else {
        multiply_add(w_ptr[w_off], y_ptr[y_off], x_ptr[x_off]);
      }
    }
  } while (advance(plane, planes));
  result.write(is_fprop ? ys : (is_dgrad ? xs : ws), node.compute_type);
}

}  // namespace

void run_matmul(const ir::Node& node, const Frame& frame) {
  const Tensor& c = frame[node.output("C")];
  const size_t rank = c.dims.size();
  const int64_t m_size = c.dims[rank - 2];
  const int64_t n_size = c.dims[rank - 1];
  const int64_t k_size = frame[node.input("A")].dims[rank - 1];
  Dims a_dims = c.dims;
  Dims b_dims = c.dims;
  a_dims[rank - 1] = b_dims[rank - 2] = k_size;
  with_number_type(node, [&]<class T>(T) {
    const std::vector<T> a = frame[node.input("A")].read<T>(a_dims, node.compute_type);
    const std::vector<T> b = frame[node.input("B")].read<T>(b_dims, node.compute_type);
    std::vector<T> sums(volume(c.dims));
    for (int64_t row = 0; row < volume(c.dims) / n_size; ++row) {
      for (int64_t k = 0; k < k_size; ++k) {
        const T* b_ptr = &b[(row / m_size * k_size + k) * n_size];
        for (int64_t n = 0; n < n_size; ++n) multiply_add(sums[row * n_size + n], a[row * k_size + k], b_ptr[n]);
      }
    }
    c.write(sums, node.compute_type);
  });
}

void run_convolution(const ir::Node& node, const Frame& frame) {
  const Tensor& first = frame[node.inputs[0]];
  const Tensor& second = frame[node.inputs[1]];
  const Tensor& result = frame[node.outputs[0]];
  with_number_type(node, [&]<class T>(T) {
    if (node.is(ops::kConvFprop)) convolve<T>(node, first, second, result, result);
    if (node.is(ops::kConvDgrad)) convolve<T>(node, result, second, first, result);
    if (node.is(ops::kConvWgrad)) convolve<T>(node, second, result, first, result);
  });
}

}  // namespace opgraph::reference
