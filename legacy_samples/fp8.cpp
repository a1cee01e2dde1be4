// A descale turns stored FP8 values into real ones, and a scale does the opposite.
#include "utils.h"

namespace samples {

TEST_CASE("Conv Descale Descale Amax Scale sample", "[frontend][fusion][fp8]") {
  const bool is_dgrad = GENERATE(false, true);
  const Dims dims = {2, 16, 4, 4};
  const fe::Tensor input = nhwc('x', dims, is_dgrad ? CUDNN_DATA_FP8_E5M2 : CUDNN_DATA_FP8_E4M3).build();
  const fe::Tensor w = nhwc('w', {16, 16, 3, 3}, CUDNN_DATA_FP8_E4M3).build();
  const fe::Tensor output = nhwc('y', dims, CUDNN_DATA_FP8_E4M3).build();
  const auto number = [](int64_t id) { return nchw(id, {1, 1, 1, 1}).build(); };

  Operations operations;
  const fe::Tensor sums = operations.intermediate(dims);
  if (is_dgrad) {
    operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                       .setyDesc(input)
                       .setwDesc(w)
                       .setxDesc(sums)
                       .setcDesc(convolution()));
  } else {
    operations.convolve(input, w, sums);
  }
  const fe::Tensor once = operations.pointwise(CUDNN_POINTWISE_MUL, {sums, number('a')});
  const fe::Tensor real = operations.pointwise(CUDNN_POINTWISE_MUL, {once, number('b')});
  operations.reduce(CUDNN_REDUCE_TENSOR_AMAX, real, number('m'));
  operations.pointwise(CUDNN_POINTWISE_MUL, {real, number('s')}, output);

  const Data data =
      run(operations, {input, w, {number('a'), 0.5}, {number('b'), 0.25}, {number('s'), 16}}, {output, number('m')});
  const Array expected =
      (is_dgrad ? reference::conv_dgrad(data['x'], data['w'], dims) : reference::conv_fprop(data['x'], data['w'])) / 8;
  CHECK(relative_error(data['y'], expected * 16) < kFp8Error);
  CHECK(relative_error(data['m'], amax(expected)) < kHalfError);
}

TEST_CASE("Scale transpose convert amax sample", "[frontend][fusion][fp8]") {
  const Dims dims = {2, 16, 3, 5};
  const fe::Tensor x = nchw('x', dims, CUDNN_DATA_HALF).build();
  const fe::Tensor y = nhwc('y', dims, CUDNN_DATA_FP8_E4M3).build();  // its strides make the transpose
  const fe::Tensor scale = nchw('s', {1, 1, 1, 1}).build(), largest = nchw('m', {1, 1, 1, 1}).build();
  Operations operations;
  operations.pointwise(CUDNN_POINTWISE_IDENTITY, {operations.pointwise(CUDNN_POINTWISE_MUL, {x, scale})}, y);
  operations.reduce(CUDNN_REDUCE_TENSOR_AMAX, x, largest);

  const Data data = run(operations, {x, {scale, 64}}, {y, largest});
  CHECK(relative_error(data['y'], rounded(data['x'] * 64, opgraph::DataType::FP8_E4M3)) == 0);
  CHECK(relative_error(data['m'], amax(data['x'])) == 0);
}

}  // namespace samples
