#include <cmath>

#include "cases/cases.h"

namespace opgraph::testing {
namespace {

using enum PointwiseMode;

struct ModeGroup {
  std::string name;
  int operand_count = 1;
  Range range;
  std::vector<PointwiseMode> modes;
};

constexpr Range kCoarse = {-2, 2, 1};

/// The modes of a group share a graph, which spares a GPU most of its compiling.
std::vector<ModeGroup> mode_groups() {
  return {
      {"exact unary", 1, {-4, 4, 0.25}, {IDENTITY, ABS, NEG, CEIL, FLOOR, ROUND, TRUNC, RELU_FWD}},
      {"roots and logs", 1, {0.01, 9}, {SQRT, RSQRT, RECIPROCAL, LOG, LOG1P}},
      {"transcendental", 1, {-6, 6}, {EXP, EXPM1, SIN, COS, ERF}},
      {"tan", 1, {-1.5, 1.5}, {TAN}},
      {"saturating activations", 1, {-6, 6}, {TANH_FWD, SIGMOID_FWD, HARD_SIGMOID_FWD, HARD_SWISH_FWD}},
      {"smooth activations", 1, {-6, 6}, {ELU_FWD, GELU_FWD, GELU_APPROX_TANH_FWD, SOFTPLUS_FWD, SWISH_FWD}},
      {"saturating gradients", 2, {-3, 3}, {RELU_BWD, TANH_BWD, SIGMOID_BWD, ELU_BWD}},
      {"smooth gradients", 2, {-5, 5}, {GELU_BWD, GELU_APPROX_TANH_BWD, SOFTPLUS_BWD, SWISH_BWD}},
      {"arithmetic", 2, {-4, 4}, {ADD, SUB, MUL, DIV, MAX, MIN, ADD_SQUARE}},
      {"remainder", 2, {-9, 9, 0.125}, {MOD}},
      {"angle", 2, {-4, 4}, {ATAN2}},
      {"power", 2, {0.1, 3}, {POW}},
      {"signed power", 2, {-3, 3, 1}, {POW}},
      {"comparisons", 2, kCoarse, {CMP_EQ, CMP_NEQ, CMP_GT, CMP_GE, CMP_LT, CMP_LE, LOGICAL_AND, LOGICAL_OR}},
      {"logical not", 1, kCoarse, {LOGICAL_NOT}},
      {"select", 3, kCoarse, {BINARY_SELECT}},
  };
}

void apply_all(Problem& p, const ModeGroup& group, const std::vector<TensorPtr>& operands) {
  const auto operand = [&](int idx) { return idx < group.operand_count ? operands[idx] : nullptr; };
  for (const PointwiseMode mode : group.modes) {
    p.output(p.apply(mode, operand(0), operand(1), operand(2)))->set_name(concat(mode));
  }
}

void add_modes(Cases& cases) {
  const std::vector<double> special = {NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 0.5, 30, -30, 200, -200};
  for (const ModeGroup& group : mode_groups()) {
    cases.add("pointwise " + group.name, {FLOAT, BFLOAT16, DOUBLE}, [=](Problem& p) {
      const Spec spec = {.range = group.range};
      apply_all(p, group, {p.input({7, 149}, spec), p.input({7, 149}, spec), p.input({7, 149}, spec)});
    });
    cases.add("pointwise " + group.name + " of special values", {FLOAT}, [=](Problem& p) {
      const int64_t size = std::ssize(special);
      p.least_magnitude = 1;
      p.may_be_sparse = true;
      // An infinite gradient times a slope that is 0 in FLOAT but not in DOUBLE has no one right answer.
      const std::vector<double> first =
          group.name.ends_with("gradients") ? std::vector<double>{NAN, 0, 2, -1} : special;
      apply_all(p, group,
                {p.input({size, size}, {.values = first}), p.input({size, 1}, {.values = special}),
                 p.input({1, size}, {.values = {0, NAN, 2}})});
    });
    if (!group.name.ends_with("gradients")) continue;
    cases.add("pointwise infinite " + group.name, {FLOAT}, [=](Problem& p) {
      p.may_be_sparse = true;
      const TensorPtr gradient = p.input({7, 3}, {.values = {INFINITY, -INFINITY, NAN}});
      const TensorPtr x = p.input({7, 1}, {.values = {0, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5}});
      apply_all(p, group, {gradient, x, x});
    });
  }
}

void add_parameters(Cases& cases) {
  cases.add("pointwise parameters", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr x = p.input({5, 67}, {.range = {-3, 3, 0.125}});
    const TensorPtr dy = p.input({5, 67});
    const auto both_ways = [&](PointwiseMode forward, PointwiseMode backward, PointwiseAttributes attributes) {
      p.output(p.pointwise(x, attributes.set_mode(forward)));
      p.output(p.pointwise(dy, x, attributes.set_mode(backward)));
    };
    both_ways(RELU_FWD, RELU_BWD,
              PointwiseAttributes().set_relu_lower_clip(-0.5).set_relu_upper_clip(2).set_relu_lower_clip_slope(0.1F));
    both_ways(ELU_FWD, ELU_BWD, PointwiseAttributes().set_elu_alpha(0.3F));
    both_ways(SWISH_FWD, SWISH_BWD, PointwiseAttributes().set_swish_beta(1.7F));
    both_ways(SOFTPLUS_FWD, SOFTPLUS_BWD, PointwiseAttributes().set_softplus_beta(2.5F));
  });
  cases.add("pointwise index", {FLOAT, INT32}, [](Problem& p) {
    const TensorPtr x = p.input({3, 5, 34}, {.layout = TRANSPOSED});
    for (const int64_t axis : {0, 1, 2}) {
      p.output(p.apply(ADD, x, p.pointwise(x, PointwiseAttributes().set_mode(GEN_INDEX).set_axis(axis))));
    }
  });
  cases.add("pointwise scalars", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr scaled = p.apply(MUL, p.input({9, 40}), p.host_scalar(1.5));
    const TensorPtr shifted = p.apply(ADD, scaled, p.tensor(0.25F, ScalarType::RUNTIME_PARAM));
    const TensorPtr floored = p.apply(MAX, shifted, p.tensor(-1.0F, ScalarType::COMPILE_TIME_CONST));
    p.output(p.apply(DIV, floored, p.input({1, 1}, {.values = {3}})));
  });
  cases.add("pointwise of scalars alone", {FLOAT},
            [](Problem& p) { p.output(p.apply(ADD, p.host_scalar(2), p.tensor(3.0F, ScalarType::RUNTIME_PARAM))); });
  cases.add("pointwise rewrites keep NaN", {FLOAT}, [](Problem& p) {
    const TensorPtr x = p.input({6}, {.values = {NAN, INFINITY, -INFINITY, 1, -2, 3}});
    p.may_be_sparse = true;
    for (const float constant : {0.0F, 1.0F}) {
      for (const PointwiseMode mode : {MUL, ADD, DIV, POW}) {
        p.output(p.apply(mode, x, p.tensor(constant, ScalarType::COMPILE_TIME_CONST)));
      }
    }
    p.output(p.apply(SUB, x, x));
  });
  cases.add("random mask", {FLOAT, HALF}, [](Problem& p) {
    const auto attributes = RngAttributes().set_distribution(RngDistribution::BERNOULLI).set_bernoulli_probability(0.7);
    const TensorPtr seed = p.input({1, 1, 1}, {.type = INT64, .values = {12345678901}});
    const TensorPtr mask = p.rng(seed, p.input({1, 1, 1}, {.type = INT64, .values = {5}}), attributes);
    mask->set_dim({3, 11, 37});
    p.output(p.apply(MUL, p.input({3, 11, 37}), mask), {.layout = TRANSPOSED});
  });
}

void add_types(Cases& cases) {
  const std::vector<DataType> types = {FLOAT, DOUBLE, HALF,    BFLOAT16, FP8_E4M3, FP8_E5M2, FP8_E8M0, INT8,  UINT8,
                                       INT32, INT64,  BOOLEAN, FP4_E2M1, INT4,     INT16,    UINT16,   UINT32};
  cases.add("casts from", types, [=](Problem& p) {
    const TensorPtr small = p.input({6, 44}, {.range = {-8, 8, 0.25}});
    const TensorPtr large = p.input({6, 44}, {.range = {-70000, 70000}});
    const TensorPtr x = p.apply(BINARY_SELECT, small, large, p.input({6, 44}, {.type = BOOLEAN}));
    p.slack = 0;
    for (const DataType type : types) p.output(p.cast(x, type), {.type = type})->set_name(concat(type));
  });
  cases.add("casts of special values to", {HALF, BFLOAT16, FP8_E4M3, FP8_E5M2, INT8, INT32, UINT32, INT64, BOOLEAN},
            [](Problem& p) {
              const std::vector<double> values = {NAN, INFINITY, -INFINITY, 0.5,  1.5, -2.5,
                                                  3e9, -3e9,     1e30,      1e-7, 464, 65520};
              p.output(p.apply(IDENTITY, p.input({3, 12}, {.type = FLOAT, .values = values})));
            });
  cases.add("a virtual value rounds to", {FP8_E4M3, INT8, BOOLEAN, FP4_E2M1}, [](Problem& p) {
    const TensorPtr x = p.input({8, 33}, {.type = FLOAT, .range = {-9, 9}});
    p.output(p.apply(SUB, x, p.cast(x, p.get_io_data_type())), {.type = FLOAT});
  });
  cases.add("integer arithmetic", {INT8, INT16, INT32, INT64}, [](Problem& p) {
    p.set_compute_data_type(p.get_io_data_type() == INT64 ? INT64 : INT32);
    const double limit = p.get_io_data_type() == INT8 ? 127 : 30000;
    const TensorPtr a = p.input({5, 77}, {.range = {-limit, limit}});
    const TensorPtr b = p.input({5, 77}, {.range = {-9, 9}});
    for (const PointwiseMode mode : {ADD, SUB, MUL, DIV, MOD, MIN, MAX, ADD_SQUARE, CMP_GE}) {
      p.output(p.apply(mode, a, b))->set_name(concat(mode));
    }
    for (const PointwiseMode mode : {ABS, NEG, RELU_FWD}) p.output(p.apply(mode, a))->set_name(concat(mode));
  });
  cases.add("bitwise", {UINT16, INT32, UINT32, INT64}, [](Problem& p) {
    const TensorPtr a = p.input({5, 77}, {.range = {-3e9, 3e9}});
    const TensorPtr b = p.input({5, 77}, {.range = {-30000, 30000}});
    const TensorPtr count = p.input({77}, {.type = INT8, .values = {0, 1, 5, 9, 31, 63, 64, -1}});
    p.set_intermediate_data_type(INT64);
    for (const PointwiseMode mode : {BITWISE_AND, BITWISE_OR, BITWISE_XOR}) p.output(p.apply(mode, a, b));
    for (const PointwiseMode mode : {SHIFT_LEFT, SHIFT_RIGHT}) p.output(p.apply(mode, a, count), {.type = INT64});
  });
  cases.add("comparison computed as boolean", {INT32, HALF}, [](Problem& p) {
    const auto attributes = PointwiseAttributes().set_mode(CMP_LT).set_compute_data_type(BOOLEAN);
    const Spec spec = {.range = {1, 9}};
    p.output(p.pointwise(p.input({4, 50}, spec), p.input({4, 50}, spec), attributes), {.type = BOOLEAN});
  });
}

void add_shapes(Cases& cases) {
  for (const Dims& dims : {Dims{1}, Dims{3}, Dims{4099}, Dims{64, 1024}, Dims{1031, 3}, Dims{2, 3, 1, 5, 2, 3, 2, 2}}) {
    cases.add(concat("pointwise on ", dims), {FLOAT, HALF},
              [=](Problem& p) { p.output(p.apply(TANH_FWD, p.apply(ADD, p.input(dims), p.input(dims)))); });
  }
  for (const Layout layout : {CHANNELS_LAST, TRANSPOSED, PADDED, STRIDED, MISALIGNED, SHIFTED, REPEATED}) {
    cases.add(concat("pointwise from ", layout), {FLOAT, BFLOAT16}, [=](Problem& p) {
      p.output(p.apply(SUB, p.input({2, 24, 5, 40}, {.layout = layout}), p.input({2, 24, 5, 40})));
    });
    if (layout == REPEATED) continue;
    cases.add(concat("pointwise to ", layout), {HALF, INT8},
              [=](Problem& p) { p.output(p.apply(NEG, p.input({3, 33, 1, 67})), {.layout = layout}); });
  }
  for (const Dims& dims : {Dims{1, 1, 40}, Dims{1, 17, 1}, Dims{3, 1, 40}, Dims{3, 17, 1}, Dims{40}}) {
    cases.add(concat("pointwise broadcast of ", dims), {FLOAT, BFLOAT16},
              [=](Problem& p) { p.output(p.apply(MUL, p.apply(EXP, p.input(dims)), p.input({3, 17, 40}))); });
  }
  cases.add("pointwise outer product", {FLOAT},
            [](Problem& p) { p.output(p.apply(MUL, p.input({37, 1}), p.input({1, 41}))); });
  cases.add("pointwise outputs of two shapes", {FLOAT}, [](Problem& p) {
    const TensorPtr row = p.output(p.apply(EXP, p.input({1, 48})));
    p.output(p.apply(ADD, row, p.input({19, 48})));
  });
  cases.add("pointwise on nothing", {FLOAT},
            [](Problem& p) { p.output(p.apply(ADD, p.input({3, 0, 5}), p.input({3, 1, 5}))); });
  cases.add("pointwise with many arguments", {FLOAT}, [](Problem& p) {
    TensorPtr sum = p.input({5, 36});
    for (int idx = 0; idx < 70; ++idx) sum = p.apply(ADD, sum, p.input({5, 36}));
    p.output(sum);
  });
}

}  // namespace

void add_pointwise_cases(Cases& cases) {
  add_modes(cases);
  add_parameters(cases);
  add_types(cases);
  add_shapes(cases);
}

}  // namespace opgraph::testing
