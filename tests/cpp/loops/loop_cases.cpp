#include "loops/loop_cases.h"

#include "core/text.h"
#include "ops/ops.h"
#include "ops/pointwise.h"

namespace opgraph::testing {

using enum DataType;

namespace {

using enum PointwiseMode;
using Data = Expectation::Data;
using Reduction = ReductionMode;

LoopCase with_data(LoopCase loop_case, Data data) {
  loop_case.data = data;
  return loop_case;
}

void draw_strided(Sketch& s) {
  const auto gapped = s.input(HALF, {5, 7, 67}, {600, 80, 1});
  const auto repeated = s.input(FLOAT, {5, 7, 67}, {0, 1, 7}, 4);
  const auto scaled = s.apply(MUL, {gapped, s.host_scalar(HALF, 3)});
  s.output(s.apply(ADD, {s.apply(SUB, {scaled, repeated}), s.iota({5, 7, 67}, 1)}), HALF, {560, 72, 1});
  s.output(s.apply(NEG, {s.input(FLOAT, {5, 1, 67})}), FLOAT);
  s.output(s.apply(NEG, {s.input(FLOAT, {1, 7, 1})}), FLOAT);
}

void draw_misaligned(Sketch& s) {
  const auto x = s.input(BFLOAT16, {9, 512}, {}, 2);
  s.output(s.apply(SUB, {x, s.reduce(Reduction::MIN, x, {9, 1})}), BFLOAT16, {}, 4);
}

void draw_masks(Sketch& s, int64_t col_count) {
  const auto x = s.input(FLOAT, {6, col_count});
  s.output(s.apply(CMP_GT, {x, s.number(0, 2)}), BIT);
  s.output(s.apply(BINARY_SELECT, {s.input(INT4, {6, col_count}), x, s.input(BIT, {6, col_count})}), INT4);
}

void draw_block_scales(Sketch& s) {
  const auto x = s.input(BFLOAT16, {70, 32});
  const auto scale = s.cast(s.apply(DIV, {s.reduce(Reduction::AMAX, x, {70, 1}), s.number(4, 2)}), FP8_E8M0);
  s.output(scale, FP8_E8M0);
  s.output(s.apply(DIV, {x, scale}), FP4_E2M1);
}

void draw_embedding(Sketch& s) {
  const auto x = s.gather(s.input(HALF, {17, 192}), s.input(INT64, {37, 1}), 0);
  s.output(s.apply(SUB, {x, s.reduce(Reduction::AVG, x, {37, 1})}), FLOAT);
}

void draw_dropout(Sketch& s) {
  const auto counter = s.apply(ADD, {s.iota({3, 1000}, 1, INT64), s.input(INT64, {3, 1})}, INT64);
  s.output(s.random(s.input(INT64, {1, 1}), s.host_scalar(INT64, 2), counter), FLOAT);
}

void draw_every_reduction(Sketch& s, const Dims& strides, bool is_spread) {
  auto x = s.input(FLOAT, {44, 300}, strides);
  const auto peak = s.reduce(Reduction::MAX, x, {44, 1});
  if (is_spread) x = s.apply(SUB, {x, peak});
  s.output(peak, FLOAT);
  s.output(s.apply(MUL, {s.reduce(Reduction::ADD, x, {1, 300}), s.input(FLOAT, {1, 300})}), FLOAT);
  s.output(s.reduce(Reduction::NORM2, x, {1, 1}), FLOAT);
}

void draw_three_levels(Sketch& s) {
  auto x = s.input(DOUBLE, {3, 2500});
  for (const Reduction mode : {Reduction::AVG, Reduction::NORM2, Reduction::MIN}) {
    s.output(x, DOUBLE);
    x = s.apply(SUB, {x, s.reduce(mode, x, {3, 1}, DOUBLE)}, DOUBLE);
  }
  s.output(x, DOUBLE);
}

void draw_formulas(Sketch& s, DataType type) {
  const std::vector<ir::ValueId> inputs = {s.input(type, {2000}), s.input(type, {2000}), s.input(BOOLEAN, {2000})};
  for (auto mode = ADD; mode <= BITWISE_XOR; mode = static_cast<PointwiseMode>(static_cast<int>(mode) + 1)) {
    if (mode == GEN_INDEX || (is_integral(type) && mode == POW)) continue;
    if (!(is_integral(type) ? ops::formula(mode).has_integer_form : ops::formula(mode).has_float_form)) continue;
    s.output(s.apply(mode, {inputs.begin(), inputs.begin() + ops::formula(mode).operand_count}, type), type);
  }
}

const std::vector<DataType> kElementTypes = {FLOAT,    DOUBLE,   INT32,    INT64,    HALF,   BFLOAT16,
                                             FP8_E4M3, FP8_E5M2, FP8_E8M0, FP4_E2M1, INT8,   UINT8,
                                             INT4,     BOOLEAN,  BIT,      INT16,    UINT16, UINT32};

LoopCase scatter_case(ScatterMode mode, DataType type, const Dims& dims, int64_t axis, int64_t update_count) {
  return {concat("scatter ", mode, ' ', type, ' ', dims, " along ", axis), [=](Sketch& s) {
            Dims update_dims = dims;
            update_dims[axis] = update_count;
            ir::Node node = s.node(ops::kScatter).set("axis", axis).set("mode", mode);
            node.compute_type = arithmetic_type(type);
            node.inputs = {s.input(type, dims), s.input(INT32, update_dims), s.input(type, update_dims)};
            s.expose(s.add(std::move(node), type, dims));
          }};
}

}  // namespace

ir::Piece LoopCase::piece() const {
  ir::Graph graph;
  Sketch sketch(graph);
  draw(sketch);
  return sketch.piece();
}

LoopCase softmax_case(DataType type, const Dims& dims, const Dims& reduced_dims) {
  return {concat("softmax ", type, ' ', dims, " over ", reduced_dims), [=](Sketch& s) {
            const auto x = s.input(type, dims);
            const auto term = s.apply(EXP, {s.apply(SUB, {x, s.reduce(Reduction::MAX, x, reduced_dims)})});
            s.output(s.apply(DIV, {term, s.reduce(Reduction::ADD, term, reduced_dims)}), type);
          }};
}

LoopCase norm_case(DataType type, const Dims& dims, const Dims& reduced_dims, const Dims& scale_dims) {
  return {concat("norm ", type, ' ', dims, " over ", reduced_dims), [=](Sketch& s) {
            const auto x = s.input(type, dims);
            const auto mean = s.reduce(Reduction::AVG, x, reduced_dims);
            const auto centred = s.apply(SUB, {x, mean});
            const auto variance = s.reduce(Reduction::AVG, s.apply(MUL, {centred, centred}), reduced_dims);
            const auto inverse = s.apply(RSQRT, {s.apply(ADD, {variance, s.number(1e-5, dims.size())})});
            const auto scaled = s.apply(MUL, {s.apply(MUL, {centred, inverse}), s.input(type, scale_dims)});
            s.output(s.apply(ADD, {scaled, s.input(type, scale_dims)}), type);
            s.output(mean, FLOAT);
            s.output(inverse, FLOAT);
          }};
}

LoopCase norm_backward_case(DataType type, int64_t row_count, int64_t col_count) {
  return {concat("norm backward ", type, ' ', Dims{row_count, col_count}), [=](Sketch& s) {
            const Dims rows = {row_count, 1};
            const Dims cols = {1, col_count};
            const auto dy = s.input(type, {row_count, col_count});
            const auto inverse = s.input(FLOAT, rows);
            const auto unit = s.apply(MUL, {s.apply(SUB, {s.input(type, s.dims(dy)), s.input(FLOAT, rows)}), inverse});
            const auto scaled = s.apply(MUL, {dy, s.input(type, cols)});
            const auto along = s.apply(MUL, {unit, s.reduce(Reduction::AVG, s.apply(MUL, {scaled, unit}), rows)});
            const auto centred = s.apply(SUB, {scaled, s.reduce(Reduction::AVG, scaled, rows)});
            s.output(s.apply(MUL, {s.apply(SUB, {centred, along}), inverse}), type);
            s.output(s.reduce(Reduction::ADD, s.apply(MUL, {dy, unit}), cols), type);
            s.output(s.reduce(Reduction::ADD, dy, cols), type);
          }};
}

LoopCase reduction_case(Reduction mode, DataType type, const Dims& dims, const Dims& reduced_dims) {
  return {concat(mode, ' ', type, ' ', dims, " to ", reduced_dims),
          [=](Sketch& s) { s.expose(s.reduce(mode, s.input(type, dims), reduced_dims, arithmetic_type(type))); }};
}

LoopCase bias_case(DataType type, const Dims& dims, const Dims& bias_dims, const Dims& result_order) {
  return {concat("bias ", type, ' ', dims, " + ", bias_dims, " in order ", result_order), [=](Sketch& s) {
            const auto sum = s.apply(ADD, {s.input(type, dims), s.input(type, bias_dims)});
            s.output(s.apply(RELU_FWD, {sum}), type, packed_strides(dims, result_order));
          }};
}

LoopCase cast_transpose_case(int64_t row_count, int64_t col_count) {
  return {concat("cast transpose ", Dims{row_count, col_count}), [=](Sketch& s) {
            const auto x = s.input(BFLOAT16, {row_count, col_count});
            const auto scaled = s.apply(MUL, {x, s.host_scalar(FLOAT, 2)});
            s.output(scaled, FP8_E4M3);
            s.output(scaled, FP8_E4M3, {1, row_count});
            s.output(s.reduce(Reduction::AMAX, x, {1, 1}), FLOAT);
          }};
}

std::vector<LoopCase> loop_cases() {
  return {
      bias_case(FLOAT, {1}, {1}, {0}),
      bias_case(HALF, {37, 129}, {1, 129}, {1, 0}),
      bias_case(BFLOAT16, {3, 24, 56}, {1, 24, 1}, {1, 2, 0}),
      bias_case(FLOAT, {2, 35, 49}, {1, 35, 1}, {1, 2, 0}),
      bias_case(HALF, {2, 3, 200}, {1, 3, 1}, {1, 2, 0}),
      cast_transpose_case(72, 136),
      {"strided", draw_strided},
      {"misaligned", draw_misaligned},
      {"masks in bytes", [](Sketch& s) { draw_masks(s, 64); }},
      {"masks across bytes", [](Sketch& s) { draw_masks(s, 67); }},
      {"block scales", draw_block_scales},
      {"embedding", draw_embedding},
      {"gather", [](Sketch& s) { s.expose(s.gather(s.input(INT8, {9, 15}), s.input(INT32, {9, 40}), 1)); }},
      {"pad outside", [](Sketch& s) { s.expose(s.pad(s.input(HALF, {5, 6, 16}), {1, 2, 0}, {2, 0, 0}, 1.5)); }},
      {"pad inside", [](Sketch& s) { s.expose(s.pad(s.input(HALF, {9, 61}), {0, 1}, {0, 2})); }},
      {"dropout", draw_dropout},
      softmax_case(FLOAT, {70, 3}, {70, 1}),
      norm_case(HALF, {301, 17}, {301, 1}, {1, 17}),
      softmax_case(BFLOAT16, {5, 1001}, {5, 1}),
      with_data(softmax_case(FLOAT, {2, 9000}, {2, 1}), Data::MASKED),
      with_data(softmax_case(FLOAT, {9, 40}, {9, 1}), Data::MASKED),
      softmax_case(HALF, {2, 130, 24}, {2, 1, 24}),
      with_data(norm_case(FLOAT, {3, 5003}, {3, 1}, {1, 5003}), Data::OFFSET),
      norm_case(BFLOAT16, {700, 40}, {1, 40}, {1, 40}),
      norm_case(HALF, {2, 150, 3, 16}, {2, 1, 3, 1}, {1, 1, 3, 16}),
      norm_case(FLOAT, {6, 5, 49}, {1, 5, 1}, {1, 5, 1}),
      norm_backward_case(BFLOAT16, 150, 264),
      norm_backward_case(FLOAT, 7, 4501),
      {"every reduction", [](Sketch& s) { draw_every_reduction(s, {}, true); }},
      {"every reduction, transposed", [](Sketch& s) { draw_every_reduction(s, {1, 44}, true); }},
      {"every reduction, none spread", [](Sketch& s) { draw_every_reduction(s, {1, 44}, false); }},
      {"three levels", draw_three_levels},
      reduction_case(Reduction::ADD, INT8, {40001}, {1}),
      reduction_case(Reduction::MAX, INT64, {900, 7}, {1, 7}),
      reduction_case(Reduction::MUL_NO_ZEROS, FLOAT, {4, 9, 5, 3}, {4, 1, 5, 1}),
  };
}

std::vector<LoopCase> arithmetic_cases() {
  std::vector<LoopCase> cases;
  for (const DataType type : {FLOAT, DOUBLE, INT32, INT64}) {
    cases.push_back({concat("formulas in ", type), [=](Sketch& s) { draw_formulas(s, type); }});
    const auto convert = [=](Sketch& s) {
      const auto x = s.input(type, {4001});
      for (const DataType to : kElementTypes) s.output(x, to);
    };
    cases.push_back({concat("conversions from ", type), convert, Data::ANY_BITS});
  }
  const auto widen = [](Sketch& s) {
    for (const DataType type : kElementTypes) s.output(s.input(type, {4001}), DOUBLE);
  };
  cases.push_back({"conversions from every type", widen, Data::ANY_BITS});
  return cases;
}

std::vector<LoopCase> scatter_cases() {
  return {scatter_case(ScatterMode::ADD, BFLOAT16, {15, 33}, 0, 50),
          scatter_case(ScatterMode::MAX, INT32, {4, 9}, 1, 12),
          scatter_case(ScatterMode::REPLACE, INT4, {7, 15}, 1, 40),
          scatter_case(ScatterMode::ADD, FLOAT, {3, 18, 5}, 1, 9)};
}

}  // namespace opgraph::testing
