#include <cmath>
#include <utility>

#include "cases/cases.h"

namespace opgraph::testing {
namespace {

/// Sums of these do not cancel.
constexpr Range kMostlyPositive = {-1, 2};

void add_reduction_modes(Cases& cases) {
  using enum ReductionMode;
  for (const Dims& dims : {Dims{13, 1}, Dims{1, 37}, Dims{1, 1}}) {
    cases.add(concat("reduction modes to ", dims), {FLOAT, HALF, DOUBLE}, [=](Problem& p) {
      const TensorPtr x = p.input({13, 37}, {.range = kMostlyPositive});
      for (const ReductionMode mode : {ADD, MIN, MAX, AMAX, AVG, NORM1, NORM2}) {
        p.output(p.reduce(mode, x, dims))->set_name(concat(mode));
      }
      p.output(p.reduce(MUL, p.input({13, 37}, {.range = {0.9, 1.1}}), dims));
      p.output(p.reduce(MUL_NO_ZEROS, p.input({13, 37}, {.values = {0, 2, -1, 0.5, 0, 1, -1}}), dims));
    });
  }
  cases.add("reduction of special values", {FLOAT}, [](Problem& p) {
    std::vector<double> values(4 * 50, -3);
    values[17] = NAN;
    values[50 + 49] = INFINITY;
    values[100] = -INFINITY;
    const TensorPtr x = p.input({4, 50}, {.values = values});
    for (const ReductionMode mode : {ADD, MIN, MAX, AMAX, NORM2}) {
      p.output(p.reduce(mode, x, {4, 1}))->set_name(concat(mode));
    }
  });
  cases.add("reduction of integers", {INT32, INT64}, [](Problem& p) {
    p.set_compute_data_type(p.get_io_data_type());
    const TensorPtr x = p.input({9, 301}, {.range = {-3e6, 5e6}});
    for (const ReductionMode mode : {ADD, MIN, MAX, AMAX}) p.output(p.reduce(mode, x, {9, 1}));
  });
  cases.add("reduction of nothing", {FLOAT}, [](Problem& p) {
    for (const ReductionMode mode : {ADD, MUL, MAX}) p.output(p.reduce(mode, p.input({3, 0}), {3, 1}));
  });
}

void add_reduction_shapes(Cases& cases) {
  using enum ReductionMode;
  const std::vector<std::pair<Dims, Dims>> shapes = {
      {{1000, 3}, {1000, 1}},    {{70, 128}, {70, 1}},           {{5, 4100}, {5, 1}},          {{2, 70001}, {2, 1}},
      {{200003}, {1}},           {{3001, 40}, {1, 40}},          {{3, 2050}, {1, 2050}},       {{20000, 3}, {1, 3}},
      {{6, 50, 24}, {6, 1, 24}}, {{6, 10, 7, 9}, {1, 10, 1, 1}}, {{4, 5, 6, 7}, {4, 1, 6, 1}}, {{5, 1, 9}, {5, 1, 9}},
  };
  for (const auto& shape : shapes) {
    cases.add(concat("reduction ", shape.first, " to ", shape.second), {FLOAT, BFLOAT16}, [=](Problem& p) {
      p.output(p.reduce(ADD, p.input(shape.first, {.range = kMostlyPositive}), shape.second), {.type = FLOAT});
    });
  }
  for (const Layout layout : {CHANNELS_LAST, PADDED, STRIDED, MISALIGNED, SHIFTED, REPEATED}) {
    cases.add(concat("reduction from ", layout), {HALF}, [=](Problem& p) {
      const TensorPtr x = p.input({3, 16, 5, 24}, {.layout = layout, .range = kMostlyPositive});
      p.output(p.reduce(AVG, x, {3, 16, 5, 1}), {.layout = STRIDED});
      p.output(p.reduce(MAX, x, {1, 16, 1, 1}));
    });
  }
}

void add_reduction_fusions(Cases& cases) {
  using enum ReductionMode;
  for (const Dims& dims : {Dims{33, 7}, Dims{9, 1000}, Dims{2, 40000}}) {
    cases.add(concat("softmax on ", dims), {FLOAT, BFLOAT16},
              [=](Problem& p) { p.output(p.softmax(p.input(dims, {.range = {-4, 4}}))); });
  }
  cases.add("softmax on a middle axis", {FLOAT},
            [](Problem& p) { p.output(p.softmax(p.input({3, 21, 40}), SoftmaxAttributes().set_axis(1))); });
  cases.add("softmax of huge and masked logits", {FLOAT},
            [](Problem& p) { p.output(p.softmax(p.input({5, 31}, {.values = {1e4, -INFINITY, 9999, -1e4}}))); });
  cases.add("reduction of a reduction", {FLOAT},
            [](Problem& p) { p.output(p.reduce(MAX, p.reduce(NORM2, p.input({7, 19, 65}), {7, 19, 1}), {7, 1, 1})); });
  cases.add("reductions along both axes", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr x = p.input({45, 72});
    const TensorPtr centred = p.apply(PointwiseMode::SUB, x, p.reduce(AVG, x, {45, 1}));
    p.output(p.apply(PointwiseMode::DIV, centred, p.reduce(AMAX, x, {1, 72})));
  });
  cases.add("reduction beside its operand", {BFLOAT16}, [](Problem& p) {
    const TensorPtr y = p.apply(PointwiseMode::MUL, p.input({130, 264}), p.host_scalar(8));
    p.output(p.cast(y, FP8_E4M3), {.type = FP8_E4M3});
    p.output(p.reduce(AMAX, y, {1, 1}), {.type = FLOAT});
  });
}

}  // namespace

void add_reduction_cases(Cases& cases) {
  add_reduction_modes(cases);
  add_reduction_shapes(cases);
  add_reduction_fusions(cases);
}

}  // namespace opgraph::testing
