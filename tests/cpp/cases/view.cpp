#include <utility>

#include "cases/cases.h"

namespace opgraph::testing {
namespace {

using enum PointwiseMode;

TensorPtr sliced(Problem& p, const TensorPtr& x, const std::vector<std::pair<int64_t, int64_t>>& bounds,
                 const Dims& steps = {1}) {
  TensorPtr result = p.slice(x, SliceAttributes().set_slices(bounds).set_strides(steps));
  result->set_data_type(x->get_data_type());
  return result;
}

TensorPtr joined(Problem& p, const std::vector<TensorPtr>& parts, int64_t axis) {
  return p.concatenate(parts, ConcatenateAttributes().set_axis(axis));
}

void add_views(Cases& cases) {
  cases.add("transpose", {FLOAT, HALF, INT8, DOUBLE},
            [](Problem& p) { p.output(p.transposed(p.input({2, 67, 130}), {0, 2, 1})); });
  cases.add("transpose of whole tiles", {BFLOAT16},
            [](Problem& p) { p.output(p.transposed(p.input({128, 256}), {1, 0})); });
  cases.add("transpose between pointwise nodes", {FLOAT}, [](Problem& p) {
    const TensorPtr x = p.apply(EXP, p.input({33, 33}));
    p.output(p.apply(SUB, x, p.transposed(x, {1, 0})));
  });
  cases.add("transpose of an output", {FLOAT}, [](Problem& p) {
    const TensorPtr y = p.output(p.apply(ABS, p.input({3, 5, 7, 9})));
    p.output(p.transposed(p.transposed(y, {3, 0, 2, 1}), {1, 0, 3, 2}));
    p.output(p.reshaped(y, {15, 63}), {.layout = PADDED});
  });
  for (const Layout layout : {ROW_MAJOR, CHANNELS_LAST, STRIDED, REPEATED}) {
    cases.add(concat("reshape from ", layout), {FLOAT}, [=](Problem& p) {
      p.output(p.apply(ADD, p.reshaped(p.input({4, 6, 10}, {.layout = layout}), {8, 30}), p.input({1, 30})));
    });
  }
  cases.add("reshape of a broadcast", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr sum = p.apply(ADD, p.input({4, 6, 10}), p.input({1, 6, 1}));
    p.output(p.apply(MUL, p.reshaped(sum, {5, 48}), p.input({5, 1})));
  });
  cases.add("reshape that reads the memory transposed", {FLOAT}, [](Problem& p) {
    const auto attributes = ReshapeAttributes().set_dim({12, 7}).set_stride({1, 12});
    p.output(p.apply(NEG, p.reshape(p.input({7, 12}), attributes)));
  });
  cases.add("slice", {FLOAT, HALF, INT8},
            [](Problem& p) { p.output(sliced(p, p.input({5, 20, 33}), {{1, 4}, {3, 20}, {1, 32}}, {1, 3, 2})); });
  for (const int64_t half : {64, 35}) {
    cases.add(concat("slices as gate and value of ", half), {FLOAT, BFLOAT16}, [=](Problem& p) {
      const TensorPtr x = p.apply(ADD, p.input({9, 2 * half}), p.input({1, 2 * half}));
      const TensorPtr gate = p.apply(SWISH_FWD, sliced(p, x, {{0, 9}, {0, half}}));
      p.output(p.apply(MUL, gate, sliced(p, x, {{0, 9}, {half, 2 * half}})));
    });
  }
  cases.add("slices that overlap", {FLOAT}, [](Problem& p) {
    const TensorPtr x = p.apply(SIN, p.input({3, 500}));
    p.output(p.apply(SUB, sliced(p, x, {{0, 3}, {1, 500}}), sliced(p, x, {{0, 3}, {0, 499}})));
  });
  for (const int64_t axis : {0, 1, 2}) {
    cases.add(concat("concatenate on axis ", axis), {FLOAT, HALF}, [=](Problem& p) {
      const auto part = [&](int64_t size, Layout layout) {
        Dims dims = {3, 4, 8};
        dims[axis] = size;
        return p.input(dims, {.layout = layout});
      };
      const TensorPtr computed = p.cast(p.apply(EXP, part(5, ROW_MAJOR)), p.get_io_data_type());
      p.output(joined(p, {part(3, TRANSPOSED), computed, part(0, ROW_MAJOR), part(1, STRIDED), computed}, axis));
    });
  }
  cases.add("concatenate within a concatenate", {FLOAT}, [](Problem& p) {
    const TensorPtr a = p.output(p.apply(NEG, p.input({4, 5})));
    const TensorPtr row = joined(p, {a, p.apply(ABS, p.input({4, 6}))}, 1);
    p.output(p.reduce(ReductionMode::NORM1, joined(p, {row, p.input({2, 11})}, 0), {6, 1}));
  });
}

void add_indexing(Cases& cases) {
  cases.add("gather of rows", {FLOAT, BFLOAT16}, [](Problem& p) {
    const TensorPtr index = p.input({23, 1}, {.type = INT64, .range = {-50, 49}});
    p.output(p.apply(ADD, p.gather(p.input({50, 72}), index, GatherAttributes().set_axis(0)), p.input({23, 72})));
  });
  cases.add("gather of computed elements", {FLOAT, INT8}, [](Problem& p) {
    const TensorPtr x = p.cast(p.apply(NEG, p.input({6, 19}, {.layout = STRIDED})), p.get_io_data_type());
    p.output(p.gather(x, p.input({6, 31}, {.type = INT32, .range = {-30, 30}}), GatherAttributes().set_axis(1)));
  });
  for (const ScatterMode mode :
       {ScatterMode::REPLACE, ScatterMode::ADD, ScatterMode::MUL, ScatterMode::MIN, ScatterMode::MAX}) {
    cases.add(concat("scatter ", mode), {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr index = p.input({5, 40, 9}, {.type = INT32, .range = {-20, 20}});
      p.precision = p.get_io_data_type();
      p.slack = 2;
      p.output(p.scatter(p.input({5, 17, 9}, {.layout = TRANSPOSED}), index, p.input({5, 40, 9}),
                         ScatterAttributes().set_axis(1).set_mode(mode)));
    });
  }
  cases.add("scatter many rows into few", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr index = p.input({600, 1}, {.type = INT64, .range = {-40, 40}});
    p.precision = p.get_io_data_type();
    p.slack = 4;
    p.output(p.scatter(p.input({33, 70}), index, p.input({600, 70}), ScatterAttributes().set_mode(ScatterMode::ADD)));
  });
  cases.add("pad", {FLOAT, HALF}, [](Problem& p) {
    const auto attributes = PadAttributes().set_pre_padding({0, 2, 3}).set_post_padding({1, 0, 5}).set_value(-1.5);
    p.output(p.apply(ABS, p.pad(p.input({2, 9, 24}), attributes)));
  });
  cases.add("rope", {FLOAT, BFLOAT16}, [](Problem& p) {
    const TensorPtr x = p.input({2, 3, 11, 48}, {.layout = HEADS_INSIDE});
    const TensorPtr angles = p.input({11, 1, 1, 32}, {.type = FLOAT, .range = {-9, 9}});
    p.output(p.rope(x, angles, RopeAttributes().set_rope_dim(32).set_output_scale(0.5)));
    p.output(p.rope_backward(x, angles, RopeBackwardAttributes().set_rope_dim(32)));
  });
  cases.add("band mask", {FLOAT}, [](Problem& p) {
    const auto integer = [&](double value) { return p.input({1, 1, 1, 1}, {.type = INT32, .values = {value}}); };
    p.output(p.diagonal_band_mask(p.input({1, 2, 9, 14}), p.host_scalar(-7), integer(8), integer(13), integer(4),
                                  nullptr, {}));
  });
}

}  // namespace

void add_view_cases(Cases& cases) {
  add_views(cases);
  add_indexing(cases);
}

}  // namespace opgraph::testing
