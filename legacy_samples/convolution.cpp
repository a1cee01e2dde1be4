// Convolutions with other operations around them.
#include "utils.h"

namespace samples {
namespace {

fe::Tensor image(int64_t id, cudnnDataType_t type = CUDNN_DATA_HALF) { return nhwc(id, {2, 16, 5, 6}, type).build(); }
fe::Tensor filter(int64_t id, cudnnDataType_t type = CUDNN_DATA_HALF) { return nhwc(id, {16, 16, 3, 3}, type).build(); }
fe::Tensor per_channel(int64_t id, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
  return nhwc(id, {1, 16, 1, 1}, type).build();
}

}  // namespace

TEST_CASE("ConvBiasAct sample", "[frontend][fusion][ConvAddBiasAct]") {
  const cudnnDataType_t type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_FLOAT);
  const fe::Tensor x = image('x', type), w = filter('w', type), z = image('z', type), y = image('y', type);
  const fe::Tensor bias = per_channel('b', type);

  Operations operations;
  const fe::Tensor sum = operations.intermediate(dims_of(y));
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                     .setpwDesc(fe::PointWiseDescBuilder().setMode(CUDNN_POINTWISE_ADD).build())
                     .setxDesc(operations.convolve(x, w))
                     .setbDesc(z)
                     .setyDesc(sum)
                     .setAlpha(0.5F)
                     .setAlpha2(-3.0F));
  operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {operations.pointwise(CUDNN_POINTWISE_ADD, {sum, bias})}, y);

  const Data data = run(operations, {x, w, z, bias}, {y});
  const Array expected = reference::relu(0.5 * reference::conv_fprop(data['x'], data['w']) - 3 * data['z'] + data['b']);
  CHECK(relative_error(data['y'], expected) < (type == CUDNN_DATA_HALF ? kHalfError : kFloatError));
}

TEST_CASE("ConvScaleBiasAddAct sample", "[frontend][fusion][ConvScaleBiasAddAct]") {
  const fe::Tensor x = image('x'), w = filter('w'), z = image('z'), y = image('y');
  const fe::Tensor scale = per_channel('s'), bias = per_channel('b');

  // Ids link the operations, so they may be listed in any order: here the last comes first.
  Operations operations;
  const fe::Tensor sum = operations.intermediate(dims_of(y));
  operations.add(
      fe::OperationBuilder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .setpwDesc(fe::PointWiseDescBuilder().setMode(CUDNN_POINTWISE_RELU_FWD).setReluLowerClipSlope(0.25).build())
          .setxDesc(sum)
          .setyDesc(y));
  const fe::Tensor scaled = operations.pointwise(CUDNN_POINTWISE_MUL, {operations.convolve(x, w), scale});
  operations.pointwise(CUDNN_POINTWISE_ADD, {operations.pointwise(CUDNN_POINTWISE_ADD, {scaled, bias}), z}, sum);

  const Data data = run(operations, {x, w, z, scale, bias}, {y});
  const Array total = reference::conv_fprop(data['x'], data['w']) * data['s'] + data['b'] + data['z'];
  CHECK(relative_error(data['y'], 0.75 * reference::relu(total) + 0.25 * total) < kHalfError);
}

TEST_CASE("ConvBiasScaleAct int8 sample", "[frontend][fusion][ConvBiasScaleAct]") {
  const fe::Tensor x = image('x', CUDNN_DATA_INT8), w = filter('w', CUDNN_DATA_INT8), y = image('y', CUDNN_DATA_INT8);
  const fe::Tensor bias = per_channel('b', CUDNN_DATA_INT32), scale = per_channel('s');

  Operations operations;
  const fe::Tensor sums = operations.convolve(x, w, operations.intermediate(dims_of(y), CUDNN_DATA_INT32));
  const fe::Tensor biased = operations.pointwise(CUDNN_POINTWISE_ADD, {sums, bias});
  operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {operations.pointwise(CUDNN_POINTWISE_MUL, {biased, scale})}, y);

  // These scales are exact, so that no result lies a rounding error away from a tie.
  const Array scales = rounded(random_array(dims_of(scale)) * 2, opgraph::DataType::FP8_E4M3);
  const Data data = run(operations, {x, w, bias, {scale, scales}}, {y});
  const Array real = reference::relu((reference::conv_fprop(data['x'], data['w']) + data['b']) * scales);
  CHECK(relative_error(data['y'], rounded(real, opgraph::DataType::INT8)) == 0);
}

TEST_CASE("ConvScaleBiasReluIndexSelection sample", "[frontend][fusion][GenIndex]") {
  const fe::Tensor x = image('x'), w = filter('w'), y = image('y');
  const fe::Tensor bias = per_channel('b');
  const fe::Tensor top = by_value('t', CUDNN_DATA_INT32), bottom = by_value('u', CUDNN_DATA_INT32);

  // Only the rows from top to bottom get the bias and the ReLU.
  Operations operations;
  const fe::Tensor plain = operations.convolve(x, w);
  const fe::Tensor active =
      operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {operations.pointwise(CUDNN_POINTWISE_ADD, {plain, bias})});
  const fe::Tensor row = operations.index(plain, 2);
  const auto test = [&](cudnnPointwiseMode_t mode, const fe::Tensor& a, const fe::Tensor& b) {
    return operations.pointwise(mode, {a, b}, operations.intermediate(dims_of(y), CUDNN_DATA_BOOLEAN));
  };
  const fe::Tensor is_inside = test(CUDNN_POINTWISE_LOGICAL_AND, test(CUDNN_POINTWISE_CMP_GE, row, top),
                                    test(CUDNN_POINTWISE_CMP_LE, row, bottom));
  operations.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {active, plain, is_inside}, y);

  const Data data = run(operations, {x, w, bias, {top, 1}, {bottom, 3}}, {y});
  const Array conv = reference::conv_fprop(data['x'], data['w']);
  const Array inside({5, 1}, {0, 1, 1, 1, 0});
  CHECK(relative_error(data['y'], inside * reference::relu(conv + data['b']) + (1 - inside) * conv) < kHalfError);
}

TEST_CASE("ConvDrelu sample", "[frontend][convDrelu][drelu]") {
  const fe::Tensor x = image('x'), w = filter('w'), forward_input = image('f'), y = image('y');
  Operations operations;
  operations.pointwise(CUDNN_POINTWISE_RELU_BWD, {operations.convolve(x, w), forward_input}, y);

  const Data data = run(operations, {x, w, forward_input}, {y});
  CHECK(relative_error(data['y'], reference::conv_fprop(data['x'], data['w']) * (data['f'] > 0)) < kHalfError);
}

TEST_CASE("DgradDrelu sample", "[frontend][dgradDrelu][drelu]") {
  const fe::Tensor dy = image('y'), w = filter('w'), forward_input = image('f'), dx = image('x');
  Operations operations;
  const fe::Tensor gradient = operations.intermediate(dims_of(dx));
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                     .setdyDesc(dy)
                     .setwDesc(w)
                     .setdxDesc(gradient)
                     .setcDesc(convolution()));
  operations.pointwise(CUDNN_POINTWISE_RELU_BWD, {gradient, forward_input}, dx);

  const Data data = run(operations, {dy, w, forward_input}, {dx});
  const Array expected = reference::conv_dgrad(data['y'], data['w'], dims_of(dx)) * (data['f'] > 0);
  CHECK(relative_error(data['x'], expected) < kHalfError);
}

TEST_CASE("ConvColReduction sample", "[frontend][fusion][ConvColReduction]") {
  const fe::Tensor x = image('x'), w = filter('w'), sum = per_channel('s');
  Operations operations;
  operations.reduce(CUDNN_REDUCE_TENSOR_ADD, operations.convolve(x, w), sum);

  const Data data = run(operations, {x, w}, {sum});
  CHECK(relative_error(data['s'], sum_to(reference::conv_fprop(data['x'], data['w']), dims_of(sum))) < kFloatError);
}

TEST_CASE("Conv with two global scales", "[frontend][fusion][ConvTwoScales]") {
  const fe::Tensor x = image('x'), w = filter('w'), y = image('y');
  const fe::Tensor on_device = nhwc('a', {1, 1, 1, 1}).build(), on_host = by_value('b');
  Operations operations;
  const fe::Tensor once = operations.pointwise(CUDNN_POINTWISE_MUL, {operations.convolve(x, w), on_device});
  operations.pointwise(CUDNN_POINTWISE_MUL, {once, on_host}, y);

  const Data data = run(operations, {x, w, {on_device, 0.5}, {on_host, -3}}, {y});
  CHECK(relative_error(data['y'], reference::conv_fprop(data['x'], data['w']) * -1.5) < kHalfError);
}

TEST_CASE("Scale Bias Conv BNGenstats", "[frontend][fusion][bn_genstats]") {
  const fe::Tensor x = image('x'), w = filter('w'), y = image('y');
  const fe::Tensor scale = per_channel('s'), bias = per_channel('b'), sum = per_channel('1'),
                   square_sum = per_channel('2');
  Operations operations;
  const fe::Tensor scaled = operations.pointwise(CUDNN_POINTWISE_MUL, {x, scale});
  const fe::Tensor active =
      operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {operations.pointwise(CUDNN_POINTWISE_ADD, {scaled, bias})});
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR)
                     .setComputeType(CUDNN_DATA_FLOAT)
                     .setGenStatsMode(CUDNN_GENSTATS_SUM_SQSUM)
                     .setxDesc(operations.convolve(active, w, y))
                     .setSumDesc(sum)
                     .setSqSumDesc(square_sum));

  const Data data = run(operations, {x, w, scale, bias}, {y, sum, square_sum});
  const Array conv = reference::conv_fprop(reference::relu(data['x'] * data['s'] + data['b']), data['w']);
  CHECK(relative_error(data['y'], conv) < kHalfError);
  CHECK(relative_error(data['1'], sum_to(conv, dims_of(sum))) < kHalfError);
  CHECK(relative_error(data['2'], sum_to(conv * conv, dims_of(sum))) < kHalfError);
}

TEST_CASE("Dual Scale Bias Act Relu", "[frontend][fusion][DSBAR]") {
  const fe::Tensor x = image('x'), z = image('z'), w = filter('w'), active = image('r'), y = image('y');
  const fe::Tensor x_scale = per_channel('a'), x_bias = per_channel('b'), z_scale = per_channel('c'),
                   z_bias = per_channel('d');
  Operations operations;
  const auto affine = [&](const fe::Tensor& input, const fe::Tensor& scale, const fe::Tensor& bias) {
    return operations.pointwise(CUDNN_POINTWISE_ADD, {operations.pointwise(CUDNN_POINTWISE_MUL, {input, scale}), bias});
  };
  const fe::Tensor sum =
      operations.pointwise(CUDNN_POINTWISE_ADD, {affine(x, x_scale, x_bias), affine(z, z_scale, z_bias)});
  operations.convolve(operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {sum}, active), w, y);

  const Data data = run(operations, {x, z, w, x_scale, x_bias, z_scale, z_bias}, {active, y});
  const Array expected = reference::relu(data['x'] * data['a'] + data['b'] + data['z'] * data['c'] + data['d']);
  CHECK(relative_error(data['r'], expected) < kHalfError);
  CHECK(relative_error(data['y'], reference::conv_fprop(expected, data['w'])) < kHalfError);
}

}  // namespace samples
