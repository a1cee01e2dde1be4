#include "cases/cases.h"

namespace opgraph::testing {
namespace {

const Spec kFloats = {.type = FLOAT};
const Spec kPositiveFloats = {.type = FLOAT, .range = {0.5, 2}};
/// A mean that is not near zero, so that forgetting it shows.
constexpr Range kOffCentre = {-1, 3};

template <class NormAttributes>
NormAttributes training(Problem& p) {
  return NormAttributes().set_forward_phase(NormFwdPhase::TRAINING).set_epsilon(p.host_scalar(1e-3));
}

template <class NormAttributes>
NormAttributes with_saved_statistics(Problem& p, const Dims& dims) {
  const TensorPtr mean = p.input(dims, kFloats);
  return NormAttributes().set_saved_mean_and_inv_variance(mean, p.input(dims, kPositiveFloats));
}

/// The first result is laid out like X. The others are FLOAT, with `dims` if those are given.
template <size_t kCount>
void output_all(Problem& p, const Tensors<kCount>& results, Layout layout = ROW_MAJOR, const Dims& dims = {}) {
  p.output(results[0], {.layout = layout});
  for (size_t idx = 1; idx < kCount; ++idx) {
    if (!results[idx]) continue;
    if (!dims.empty()) results[idx]->set_dim(dims);
    p.output(results[idx], kFloats);
  }
}

void add_row_norms(Cases& cases) {
  for (const Dims& x : {Dims{3, 11, 5}, Dims{2, 150, 128}, Dims{1, 9, 771}, Dims{1, 5, 4096}, Dims{1, 2, 33000}}) {
    const Dims row = {1, 1, x[2]};
    const Dims column = {x[0], x[1], 1};
    const Spec data = {.range = kOffCentre};
    cases.add(concat("layernorm on ", x), {FLOAT, BFLOAT16}, [=](Problem& p) {
      output_all(p, p.layernorm(p.input(x, data), p.input(row), p.input(row), training<LayernormAttributes>(p)));
    });
    cases.add(concat("layernorm backward on ", x), {FLOAT, HALF}, [=](Problem& p) {
      const auto attributes = with_saved_statistics<LayernormBackwardAttributes>(p, column);
      output_all(p, p.layernorm_backward(p.input(x), p.input(x, data), p.input(row), attributes), ROW_MAJOR, row);
    });
    cases.add(concat("rmsnorm after a residual on ", x), {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr sum = p.apply(PointwiseMode::ADD, p.input(x), p.input(x));
      p.output(p.apply(PointwiseMode::IDENTITY, sum));
      output_all(p, p.rmsnorm(sum, p.input(row), training<RmsnormAttributes>(p)));
    });
    cases.add(concat("rmsnorm backward on ", x), {BFLOAT16}, [=](Problem& p) {
      const auto gradients = p.rmsnorm_backward(p.input(x), p.input(x), p.input(row), p.input(column, kPositiveFloats),
                                                RmsnormBackwardAttributes().has_dbias(true));
      output_all(p, gradients, ROW_MAJOR, row);
    });
  }
  for (const Layout layout : {TRANSPOSED, PADDED, STRIDED, SHIFTED}) {
    cases.add(concat("layernorm from ", layout), {HALF}, [=](Problem& p) {
      const TensorPtr x = p.input({2, 13, 72}, {.layout = layout, .range = kOffCentre});
      output_all(p, p.layernorm(x, p.input({1, 1, 72}), p.input({1, 1, 72}), training<LayernormAttributes>(p)), layout);
    });
  }
  cases.add("layernorm far from zero", {FLOAT}, [](Problem& p) {
    p.slack = 50;  // FLOAT holds the mean to 3e-5. A variance from sums of squares would be off by 0.1
    const TensorPtr x = p.input({6, 512}, {.range = {998, 1002}});
    output_all(p, p.layernorm(x, p.input({1, 512}), p.input({1, 512}), training<LayernormAttributes>(p)));
  });
  cases.add("adaptive layernorm, both ways", {FLOAT, BFLOAT16}, [](Problem& p) {
    const TensorPtr x = p.input({3, 17, 96}, {.range = kOffCentre});
    const TensorPtr scale = p.input({3, 1, 96});
    output_all(p, p.adalayernorm(x, scale, p.input({3, 1, 96}), training<AdaLayernormAttributes>(p)));
    const auto attributes = with_saved_statistics<AdaLayernormBackwardAttributes>(p, {3, 17, 1});
    output_all(p, p.adalayernorm_backward(p.input({3, 17, 96}), x, scale, attributes));
  });
}

void add_channel_norms(Cases& cases, const Dims& dims, Layout layout) {
  const std::string shape = concat(" on ", dims, " ", layout);
  const Dims channels = {1, dims[1], 1, 1};
  const auto image = [=](Problem& p) { return p.input(dims, {.layout = layout, .range = kOffCentre}); };
  const auto per_channel = [=](Problem& p) { return p.input(channels, kPositiveFloats); };

  cases.add("batchnorm" + shape, {FLOAT, HALF}, [=](Problem& p) {
    auto attributes = BatchnormAttributes().set_epsilon(p.host_scalar(1e-3));
    attributes.set_previous_running_stats(per_channel(p), per_channel(p), p.host_scalar(0.1));
    output_all(p, p.batchnorm(image(p), per_channel(p), per_channel(p), attributes), layout);
  });
  cases.add("batchnorm backward" + shape, {FLOAT, BFLOAT16}, [=](Problem& p) {
    const auto attributes = with_saved_statistics<BatchnormBackwardAttributes>(p, channels);
    output_all(p, p.batchnorm_backward(image(p), image(p), per_channel(p), attributes), layout);
  });
  cases.add("batchnorm inference" + shape, {HALF}, [=](Problem& p) {
    const TensorPtr y =
        p.batchnorm_inference(image(p), per_channel(p), per_channel(p), per_channel(p), per_channel(p), {});
    p.output(p.apply(PointwiseMode::RELU_FWD, y), {.layout = layout});
  });
  cases.add("instancenorm, both ways" + shape, {FLOAT, HALF}, [=](Problem& p) {
    output_all(p, p.instancenorm(image(p), per_channel(p), per_channel(p), training<InstancenormAttributes>(p)),
               layout);
    const auto attributes = with_saved_statistics<InstancenormBackwardAttributes>(p, {dims[0], dims[1], 1, 1});
    output_all(p, p.instancenorm_backward(image(p), image(p), per_channel(p), attributes), layout);
  });
  cases.add("group norm" + shape, {FLOAT, BFLOAT16}, [=](Problem& p) {
    const auto attributes = training<GroupNormAttributes>(p).set_group_count(2);
    output_all(p, p.group_norm(image(p), per_channel(p), per_channel(p), attributes), layout);
  });
  cases.add("batchnorm in parts" + shape, {HALF}, [=](Problem& p) {
    const TensorPtr x = image(p);
    const TensorPtr count = p.tensor(volume(dims) / dims[1], ScalarType::RUNTIME_PARAM);
    const auto [sum, sq_sum] = p.genstats(x, {});
    const auto finished = p.bn_finalize(sum, sq_sum, per_channel(p), per_channel(p), p.host_scalar(1e-3), count, {});
    for (const TensorPtr& result : finished) {
      if (result) p.output(result, kFloats);
    }
    for (const TensorPtr& result : p.dbn_weight(image(p), x, per_channel(p), per_channel(p), per_channel(p), {})) {
      p.output(result, kFloats);
    }
  });
}

}  // namespace

void add_norm_cases(Cases& cases) {
  add_row_norms(cases);
  add_channel_norms(cases, {4, 32, 15, 14}, CHANNELS_LAST);
  add_channel_norms(cases, {3, 6, 7, 9}, ROW_MAJOR);
  cases.add("batchnorm, ReLU and its mask of bits", {HALF}, [](Problem& p) {
    // No element is near enough to 0 for a rounding to flip its bit.
    const TensorPtr x = p.input({2, 16, 3, 5}, {.layout = CHANNELS_LAST, .values = {-2, 3}});
    const auto results = p.batchnorm(x, p.input({1, 16, 1, 1}, kPositiveFloats),
                                     p.input({1, 16, 1, 1}, {.type = FLOAT, .range = {-0.1, 0.1}}),
                                     BatchnormAttributes().set_epsilon(p.host_scalar(1e-3)));
    const TensorPtr y = p.output(p.apply(PointwiseMode::RELU_FWD, results[0]), {.layout = CHANNELS_LAST});
    p.output(p.apply(PointwiseMode::CMP_GT, y, p.host_scalar(0)), {.type = BOOLEAN, .layout = CHANNELS_LAST});
  });
}

}  // namespace opgraph::testing
