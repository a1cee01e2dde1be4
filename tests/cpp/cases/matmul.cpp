#include <cmath>
#include <utility>

#include "cases/cases.h"

namespace opgraph::testing {
namespace {

using enum PointwiseMode;

/// Weights that keep a product's elements near 1.
Spec weights(int64_t k, Layout layout = ROW_MAJOR) {
  const double bound = 1.5 / std::sqrt(k);
  return {.layout = layout, .range = {-bound, bound}};
}

TensorPtr product(Problem& p, int64_t m, int64_t n, int64_t k) {
  return p.matmul(p.input({1, m, k}), p.input({1, k, n}, weights(k, TRANSPOSED)));
}

void add_products(Cases& cases) {
  const std::vector<Dims> sizes = {{1, 1, 1},     {37, 53, 29},   {128, 256, 64}, {200, 136, 264}, {1, 264, 1032},
                                   {7, 130, 515}, {16, 64, 4096}, {301, 1, 77},   {65, 67, 1},     {5, 3, 20001}};
  for (const Dims& mnk : sizes) {
    cases.add(concat("matmul of m, n, k ", mnk), {FLOAT, BFLOAT16}, [=](Problem& p) {
      p.least_magnitude = 1;
      p.output(product(p, mnk[0], mnk[1], mnk[2]));
    });
  }
  const std::vector<std::vector<Layout>> layouts = {
      {ROW_MAJOR, ROW_MAJOR, ROW_MAJOR}, {TRANSPOSED, ROW_MAJOR, ROW_MAJOR},  {TRANSPOSED, TRANSPOSED, TRANSPOSED},
      {PADDED, PADDED, PADDED},          {STRIDED, STRIDED, STRIDED},         {MISALIGNED, ROW_MAJOR, MISALIGNED},
      {SHIFTED, SHIFTED, SHIFTED},       {REPEATED, CHANNELS_LAST, ROW_MAJOR}};
  for (const std::vector<Layout>& abc : layouts) {
    cases.add(concat("matmul ", abc[0], " by ", abc[1], " to ", abc[2]), {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr a = p.input({2, 72, 40}, {.layout = abc[0]});
      p.output(p.matmul(a, p.input({2, 40, 88}, weights(40, abc[1]))), {.layout = abc[2]});
    });
  }
  const std::vector<std::pair<Dims, Dims>> batches = {{{24, 32}, {32, 16}},
                                                      {{3, 24, 32}, {1, 32, 16}},
                                                      {{1, 24, 32}, {3, 32, 16}},
                                                      {{2, 1, 24, 32}, {1, 3, 32, 16}},
                                                      {{300, 2, 32}, {300, 32, 3}}};
  for (const auto& dims : batches) {
    cases.add(concat("matmul ", dims.first, " by ", dims.second), {FLOAT, HALF},
              [=](Problem& p) { p.output(p.matmul(p.input(dims.first), p.input(dims.second, weights(32)))); });
  }
  cases.add("matmul over nothing", {FLOAT}, [](Problem& p) {
    p.output(p.apply(ADD, p.matmul(p.input({1, 5, 0}), p.input({1, 0, 7})), p.input({1, 1, 7})));
  });
  cases.add("matmul with overrides", {FLOAT, HALF}, [](Problem& p) {
    const auto sizes_of = [&](double a, double b) { return p.input({2, 1, 1}, {.type = INT32, .values = {a, b}}); };
    auto attributes = MatmulAttributes().set_m_override(sizes_of(20, 7)).set_n_override(sizes_of(9, 24));
    attributes.set_k_override(sizes_of(32, 5)).set_padding(-1);
    p.output(p.apply(ABS, p.matmul(p.input({2, 20, 32}), p.input({2, 32, 24}), attributes)));
  });
}

void add_product_types(Cases& cases) {
  cases.add("matmul", {DOUBLE, COMPLEX_FP32}, [](Problem& p) { p.output(product(p, 33, 20, 45)); });
  for (const int64_t k : {128, 37}) {
    cases.add(concat("matmul of k ", k), {INT8, UINT8}, [=](Problem& p) {
      p.set_compute_data_type(INT32);
      const Range all = {-128, 255};
      const TensorPtr b = p.input({2, k, 48}, {.type = INT8, .layout = TRANSPOSED, .range = all});
      p.output(p.matmul(p.input({2, 40, k}, {.range = all}), b), {.type = INT32});
    });
    cases.add(concat("matmul with scales and amax of k ", k), {FP8_E4M3, FP8_E5M2}, [=](Problem& p) {
      p.precision = HALF;  // FP8 tensor cores keep about 14 bits of a sum
      const TensorPtr c = p.matmul(p.input({1, 48, k}), p.input({1, k, 64}, {.type = FP8_E4M3, .layout = TRANSPOSED}));
      const TensorPtr real = p.apply(MUL, c, p.input({1, 1, 1}, {.type = FLOAT, .values = {0.25}}));
      p.output(p.reduce(ReductionMode::AMAX, real, {1, 1, 1}), {.type = FLOAT});
      p.output(p.apply(MUL, real, p.input({1, 1, 1}, {.type = FLOAT, .values = {3}})), {.type = FP8_E4M3});
    });
  }
  for (const int64_t m : {3, 80}) {
    cases.add(concat("matmul by scaled integer weights of m ", m), {BFLOAT16}, [=](Problem& p) {
      p.precision = BFLOAT16;
      p.slack = 2;
      const TensorPtr w = p.input({1, 256, 72}, {.type = INT8, .layout = TRANSPOSED, .range = {-128, 127}});
      const TensorPtr scaled = p.apply(MUL, w, p.input({1, 1, 72}, {.range = {0.001, 0.002}}));
      p.output(p.matmul(p.input({1, m, 256}), scaled));
    });
  }
  cases.add("matmul by bfloat16", {INT8, FLOAT, HALF}, [](Problem& p) {
    p.output(p.matmul(p.input({1, 32, 48}), p.input({1, 48, 40}, {.type = BFLOAT16})), {.type = FLOAT});
  });
  cases.add("matmul of blocks with scales", {FP8_E4M3, FP4_E2M1, INT4}, [](Problem& p) {
    const auto dequantized = [&](const Dims& dims, const Dims& scale_dims, const std::vector<int32_t>& block,
                                 Layout layout) {
      const TensorPtr scale = p.input(scale_dims, {.type = FP8_E8M0, .layout = layout, .range = {0.3, 4}});
      return p.block_scale_dequantize(p.input(dims, {.layout = layout, .range = {-6, 6}}), scale,
                                      BlockScaleDequantizeAttributes().set_block_size(block));
    };
    const TensorPtr a = dequantized({1, 24, 96}, {1, 24, 3}, {1, 32}, ROW_MAJOR);
    p.output(p.matmul(a, dequantized({1, 96, 40}, {1, 3, 40}, {32, 1}, TRANSPOSED)), {.type = FLOAT});
  });
  cases.add("quantize in blocks to", {FP8_E4M3, FP4_E2M1}, [](Problem& p) {
    const TensorPtr x = p.input({2, 9, 96}, {.type = BFLOAT16, .range = {-50, 50}});
    const auto [y, scale] = p.block_scale_quantize(x, BlockScaleQuantizeAttributes().set_block_size(32));
    p.output(y);
    p.output(scale, {.type = FP8_E8M0});
  });
}

void add_product_fusions(Cases& cases) {
  for (const Dims& mnk : {Dims{136, 200, 72}, Dims{35, 51, 43}, Dims{4, 96, 520}}) {
    const int64_t m = mnk[0];
    const int64_t n = mnk[1];
    const int64_t k = mnk[2];
    for (const PointwiseMode activation : {RELU_FWD, GELU_FWD, GELU_APPROX_TANH_FWD}) {
      cases.add(concat("matmul, bias, ", activation, " of ", mnk), {FLOAT, BFLOAT16, DOUBLE}, [=](Problem& p) {
        p.least_magnitude = 1;
        p.output(p.apply(activation, p.apply(ADD, product(p, m, n, k), p.input({1, 1, n}))));
      });
    }
    cases.add(concat("matmul, scale, row bias, residual of ", mnk), {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr scaled = p.apply(MUL, product(p, m, n, k), p.host_scalar(0.5));
      p.output(p.apply(ADD, p.apply(ADD, scaled, p.input({1, m, 1}, {.type = FLOAT})), p.input({1, m, n})));
    });
    cases.add(concat("matmul gated by a second of ", mnk), {FLOAT, BFLOAT16}, [=](Problem& p) {
      p.least_magnitude = 1;
      const TensorPtr x = p.input({1, m, k});
      const auto project = [&] { return p.matmul(x, p.input({1, k, n}, weights(k, TRANSPOSED))); };
      const TensorPtr gate = p.apply(SWISH_FWD, project());
      p.output(p.apply(MUL, gate, project()));
    });
    cases.add(concat("matmul with column sums and amax of ", mnk), {BFLOAT16}, [=](Problem& p) {
      const TensorPtr c = p.apply(ABS, product(p, m, n, k));
      p.output(p.reduce(ReductionMode::ADD, c, {1, 1, n}), {.type = FLOAT});
      p.output(p.reduce(ReductionMode::AMAX, c, {1, 1, 1}), {.type = FLOAT});
      p.output(p.apply(NEG, c));
    });
    cases.add(concat("matmul with sums of rows and columns of ", mnk), {FLOAT, HALF}, [=](Problem& p) {
      const TensorPtr c = p.apply(ABS, product(p, m, n, k));
      p.output(p.apply(NEG, c));
      p.output(p.reduce(ReductionMode::ADD, c, {1, m, 1}), {.type = FLOAT});
      p.output(p.reduce(ReductionMode::MAX, c, {1, 1, n}), {.type = FLOAT});
    });
  }
  cases.add("matmul into and out of long, odd rows", {BFLOAT16}, [](Problem& p) {
    p.precision = BFLOAT16;
    p.slack = 2;
    const TensorPtr wide = p.cast(p.apply(TANH_FWD, product(p, 40, 301, 16)), BFLOAT16);
    p.output(p.matmul(wide, p.input({1, 301, 24})));
    p.output(p.matmul(p.transposed(wide, {0, 2, 1}), p.input({1, 40, 16})));
  });
  cases.add("matmul between pointwise nodes, twice", {FLOAT, HALF}, [](Problem& p) {
    p.precision = p.get_io_data_type();
    p.slack = 2;
    const TensorPtr x = p.input({2, 40, 48});
    const TensorPtr hidden = p.apply(TANH_FWD, p.matmul(p.apply(ABS, x), p.input({1, 48, 96}, weights(48))));
    p.output(p.apply(ADD, x, p.matmul(hidden, p.input({1, 96, 48}, weights(96)))));
  });
  cases.add("matmul with its own transpose", {FLOAT, BFLOAT16}, [](Problem& p) {
    const TensorPtr x = p.input({2, 40, 24});
    p.output(p.matmul(x, p.transposed(x, {0, 2, 1})));
  });
  cases.add("matmul split into heads", {FLOAT, HALF}, [](Problem& p) {
    const TensorPtr c = p.cast(p.apply(ADD, product(p, 20, 96, 32), p.input({1, 1, 96})), p.get_io_data_type());
    p.output(p.transposed(p.reshaped(c, {2, 10, 4, 24}), {0, 2, 1, 3}));
  });
}

void add_experts(Cases& cases) {
  const Spec first_tokens = {.type = INT32, .values = {0, 11, 11, 30}};
  for (const auto mode : {MoeGroupedMatmulMode::NONE, MoeGroupedMatmulMode::GATHER}) {
    cases.add(concat("matmul by experts ", mode), {FLOAT, BFLOAT16}, [=](Problem& p) {
      const bool is_gathered = mode == MoeGroupedMatmulMode::GATHER;
      const TensorPtr index = is_gathered ? p.input({1, 50, 1}, {.type = INT32, .range = {0, 36}}) : nullptr;
      p.output(p.moe_grouped_matmul(p.input({1, 37, 32}), p.input({4, 32, 24}, weights(32, TRANSPOSED)),
                                    p.input({4, 1, 1}, first_tokens), index, nullptr,
                                    MoeGroupedMatmulAttributes().set_mode(mode).set_top_k(2)));
    });
  }
  cases.add("matmul by experts, backward", {FLOAT, HALF}, [=](Problem& p) {
    p.output(
        p.moe_grouped_matmul_bwd(p.input({1, 37, 24}), p.input({1, 37, 32}), p.input({4, 1, 1}, first_tokens), {}));
  });
}

}  // namespace

void add_matmul_cases(Cases& cases) {
  add_products(cases);
  add_product_types(cases);
  add_product_fusions(cases);
  add_experts(cases);
}

}  // namespace opgraph::testing
