#include "utils.h"

namespace samples {
namespace {

const Dims kBatchDims = {4, 8, 3, 5};
const Dims kChannelDims = {1, 8, 1, 1};
constexpr double kCount = 4 * 3 * 5;
constexpr double kEpsilon = 1e-3;
constexpr double kMomentum = 0.1;

fe::Tensor batch(int64_t id) { return nhwc(id, kBatchDims, CUDNN_DATA_HALF).build(); }
fe::Tensor statistic(int64_t id) { return nhwc(id, kChannelDims).build(); }

/// Where several GPUs would meet. On one they are left alone.
fe::Tensor peer(int64_t id) { return nchw(id, {2, 32, 1, 1}).build(); }

/// Checks the saved statistics 'm' and 'r', and the running ones, which go from 'p' and 'q' to 'P' and 'Q'.
void check_statistics(const Data& data, const reference::Norm& norm) {
  const Array variance = 1 / (norm.inv_variance * norm.inv_variance) - kEpsilon;
  CHECK(relative_error(data['m'], norm.mean) < kFloatError);
  CHECK(relative_error(data['r'], norm.inv_variance) < kFloatError);
  CHECK(relative_error(data['P'], (1 - kMomentum) * data['p'] + kMomentum * norm.mean) < kFloatError);
  CHECK(relative_error(data['Q'], (1 - kMomentum) * data['q'] + kMomentum * variance * kCount / (kCount - 1)) <
        kFloatError);
}

}  // namespace

TEST_CASE("BN Finalize", "[frontend][fusion][bn_finalize]") {
  const fe::Tensor epsilon = by_value('e', CUDNN_DATA_DOUBLE), momentum = by_value('f', CUDNN_DATA_DOUBLE);
  const fe::Tensor count = by_value('n', CUDNN_DATA_INT64);
  Operations operations;
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR)
                     .setComputeType(CUDNN_DATA_FLOAT)
                     .setBNFinalizeMode(CUDNN_BN_FINALIZE_STATISTICS_TRAINING)
                     .setSumDesc(statistic('1'))
                     .setSqSumDesc(statistic('2'))
                     .setScaleAndBias(statistic('s'), statistic('b'))
                     .setEqScaleAndBias(statistic('S'), statistic('B'))
                     .setPrevRunningMeanAndVar(statistic('p'), statistic('q'))
                     .setNextRunningMeanAndVar(statistic('P'), statistic('Q'))
                     .setSavedMeanAndInvVar(statistic('m'), statistic('r'))
                     .setEpsilonTensor(epsilon)
                     .setAccumCountTensor(count)
                     .setExpDecayFactorTensor(momentum));

  const Array x = random_array(kBatchDims);
  const Data data =
      run(operations,
          {{statistic('1'), sum_to(x, kChannelDims)},
           {statistic('2'), sum_to(x * x, kChannelDims)},
           statistic('s'),
           statistic('b'),
           statistic('p'),
           statistic('q'),
           {epsilon, kEpsilon},
           {momentum, kMomentum},
           {count, kCount}},
          {statistic('S'), statistic('B'), statistic('P'), statistic('Q'), statistic('m'), statistic('r')});
  const reference::Norm norm = reference::norm(x, kChannelDims, kEpsilon);
  check_statistics(data, norm);
  CHECK(relative_error(x * data['S'] + data['B'], norm.x_hat * data['s'] + data['b']) < kFloatError);
}

TEST_CASE("BN Bwd Weights", "[frontend][fusion][bn_bwd_weights]") {
  Operations operations;
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR)
                     .setComputeType(CUDNN_DATA_FLOAT)
                     .setxDesc(batch('x'))
                     .setdyDesc(batch('y'))
                     .setScale(statistic('s'))
                     .setSavedMeanAndInvVar(statistic('m'), statistic('r'))
                     .setDScaleAndDBias(statistic('S'), statistic('B'))
                     .setEqScalesAndBias(statistic('1'), statistic('2'), statistic('3')));

  const Array x = rounded(random_array(kBatchDims), opgraph::DataType::HALF);
  const reference::Norm norm = reference::norm(x, kChannelDims, kEpsilon);
  const Data data = run(
      operations,
      {{batch('x'), x}, batch('y'), statistic('s'), {statistic('m'), norm.mean}, {statistic('r'), norm.inv_variance}},
      {statistic('S'), statistic('B'), statistic('1'), statistic('2'), statistic('3')});
  CHECK(relative_error(data['S'], sum_to(data['y'] * norm.x_hat, kChannelDims)) < kFloatError);
  CHECK(relative_error(data['B'], sum_to(data['y'], kChannelDims)) < kFloatError);
  const Array dx = data['1'] * data['y'] + data['2'] * x + data['3'];
  CHECK(relative_error(dx, norm.backward(data['y'] * data['s'])) < kFloatError);
}

TEST_CASE("Batch normalization", "[frontend][norm][batchnorm]") {
  const fe::Tensor epsilon = by_value('e', CUDNN_DATA_DOUBLE), momentum = by_value('f', CUDNN_DATA_DOUBLE);
  Operations forward;
  forward.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR)
                  .setNormalizationMode(CUDNN_BATCH_NORM)
                  .setNormFwdPhase(CUDNN_NORM_FWD_TRAINING)
                  .setxDesc(batch('x'))
                  .setyDesc(batch('y'))
                  .setScaleAndBias(statistic('s'), statistic('b'))
                  .setSavedMeanAndInvVar(statistic('m'), statistic('r'))
                  .setPrevRunningMeanAndVar(statistic('p'), statistic('q'))
                  .setNextRunningMeanAndVar(statistic('P'), statistic('Q'))
                  .setEpsilonTensor(epsilon)
                  .setExpDecayFactorTensor(momentum)
                  .setPeerStatTensor({peer(1), peer(2)}));
  const Data data = run(forward,
                        {batch('x'),
                         statistic('s'),
                         statistic('b'),
                         statistic('p'),
                         statistic('q'),
                         {epsilon, kEpsilon},
                         {momentum, kMomentum},
                         peer(1),
                         peer(2)},
                        {batch('y'), statistic('m'), statistic('r'), statistic('P'), statistic('Q')});
  const reference::Norm norm = reference::norm(data['x'], kChannelDims, kEpsilon);
  check_statistics(data, norm);
  CHECK(relative_error(data['y'], norm.x_hat * data['s'] + data['b']) < kHalfError);

  Operations backward;
  backward.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR)
                   .setNormalizationMode(CUDNN_BATCH_NORM)
                   .setxDesc(batch('x'))
                   .setdyDesc(batch('Y'))
                   .setdxDesc(batch('X'))
                   .setScale(statistic('s'))
                   .setSavedMeanAndInvVar(statistic('m'), statistic('r'))
                   .setDScaleAndDBias(statistic('S'), statistic('B'))
                   .setEpsilonTensor(epsilon)
                   .addPeerStatTensor(peer(1))
                   .addPeerStatTensor(peer(2)));
  const Data gradients = run(backward,
                             {{batch('x'), data['x']},
                              batch('Y'),
                              {statistic('s'), data['s']},
                              {statistic('m'), data['m']},
                              {statistic('r'), data['r']},
                              {epsilon, kEpsilon},
                              peer(1),
                              peer(2)},
                             {batch('X'), statistic('S'), statistic('B')});
  CHECK(relative_error(gradients['X'], norm.backward(gradients['Y'] * data['s'])) < kHalfError);
  CHECK(relative_error(gradients['S'], sum_to(gradients['Y'] * norm.x_hat, kChannelDims)) < kFloatError);
  CHECK(relative_error(gradients['B'], sum_to(gradients['Y'], kChannelDims)) < kFloatError);
}

TEST_CASE("Layer and RMS normalization", "[frontend][norm][layernorm][rmsnorm]") {
  const fe::NormMode_t mode = GENERATE(fe::NormMode_t::LAYER_NORM, fe::NormMode_t::RMS_NORM);
  const auto rows = [](int64_t id) { return nchw(id, {6, 40, 1, 1}).build(); };
  const auto per_row = [](int64_t id) { return nchw(id, {6, 1, 1, 1}).build(); };
  const auto per_col = [](int64_t id) { return nchw(id, {1, 40, 1, 1}).build(); };

  // One graph holds both passes. RMS norm has no use for the mean.
  Operations operations;
  const fe::Tensor mean = operations.intermediate({6, 1, 1, 1});
  operations.add(fe::OperationBuilder(fe::DescriptorType_t::OPERATION_NORM_FORWARD_DESCRIPTOR)
                     .setNormalizationMode(mode)
                     .setNormFwdPhase(fe::NormFwdPhase_t::TRAINING)
                     .setxDesc(rows('x'))
                     .setyDesc(rows('y'))
                     .setScale(per_col('s'))
                     .setSavedMeanAndInvVar(mean, per_row('r'))
                     .setEpsilonTensor(nchw('e', {1, 1, 1, 1}).setConstValue(static_cast<float>(kEpsilon)).build()));
  operations.add(fe::OperationBuilder(fe::DescriptorType_t::OPERATION_NORM_BACKWARD_DESCRIPTOR)
                     .setNormalizationMode(mode)
                     .setxDesc(rows('x'))
                     .setdyDesc(rows('Y'))
                     .setdxDesc(rows('X'))
                     .setScale(per_col('s'))
                     .setSavedMeanAndInvVar(mean, per_row('r'))
                     .setDScale(per_col('S')));

  const Data data =
      run(operations, {rows('x'), rows('Y'), per_col('s')}, {rows('y'), rows('X'), per_row('r'), per_col('S')});
  const auto normalize = mode == fe::NormMode_t::RMS_NORM ? reference::rms_norm : reference::norm;
  const reference::Norm norm = normalize(data['x'], {6, 1, 1, 1}, kEpsilon);
  CHECK(relative_error(data['y'], norm.x_hat * data['s']) < kFloatError);
  CHECK(relative_error(data['X'], norm.backward(data['Y'] * data['s'])) < kFloatError);
  CHECK(relative_error(data['S'], sum_to(data['Y'] * norm.x_hat, {1, 40, 1, 1})) < kFloatError);
}

}  // namespace samples
