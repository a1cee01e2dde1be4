// Each build of the inner loops that this processor can run, against the C library and core/data_type.h.
#include "engines/simd/primitives.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <vector>

#include "catch_shim.h"
#include "core/data_type.h"
#include "core/text.h"

using namespace opgraph;
using namespace opgraph::simd;

namespace {

/// Floats from every binade, the special ones, and many between -12 and 12. Their number is odd.
std::vector<float> sweep_of_floats() {
  std::vector<float> values = {0.0F, -0.0F, INFINITY, -INFINITY, NAN, 88.5F, 88.8F, -87.5F, -103.0F, 0x1p31F, -0x1p31F};
  for (uint64_t bits = 1; bits < (uint64_t{1} << 32); bits += 65521) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -12288; i <= 12288; ++i) values.push_back(static_cast<float>(i) / 1024);
  values.resize(values.size() | 1);
  return values;
}

/// In units of the last place. An error below `floor` counts as none.
double error_in_ulps(float actual, double expected, double floor) {
  const auto rounded = static_cast<float>(expected);
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) == std::isnan(actual) ? 0 : HUGE_VAL;
  if (actual == rounded || std::abs(actual - expected) <= floor) return 0;
  return std::abs(actual - expected) / std::ldexp(1.0, std::clamp(std::ilogb(rounded), -126, 127) - 23);
}

bool is_same_number(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

constexpr DataType kConvertedTypes[] = {DataType::HALF,     DataType::BFLOAT16, DataType::FP8_E4M3,
                                        DataType::FP8_E5M2, DataType::FP4_E2M1, DataType::INT8,
                                        DataType::UINT8,    DataType::INT32,    DataType::BOOLEAN};

}  // namespace

TEST_CASE("Vector functions are accurate over all floats", "[cpu]") {
  using enum PointwiseMode;
  struct Function {
    PointwiseMode mode;
    double (*exact)(double);
    double most_ulps;
    double floor = 0;
  };
  const Function functions[] = {
      {EXP, [](double x) { return std::exp(x); }, 2},
      {LOG, [](double x) { return std::log(x); }, 3},
      {ERF, [](double x) { return std::erf(x); }, 4},
      {SIN, [](double x) { return std::sin(x); }, 4},
      {COS, [](double x) { return std::cos(x); }, 4},
      {TAN, [](double x) { return std::tan(x); }, 6},
      {FLOOR, [](double x) { return std::floor(x); }, 0},
      {CEIL, [](double x) { return std::ceil(x); }, 0},
      {RSQRT, [](double x) { return 1 / std::sqrt(x); }, 2},
      {TANH_FWD, [](double x) { return std::tanh(x); }, 4},
      {SIGMOID_FWD, [](double x) { return 1 / (1 + std::exp(-x)); }, 4, 0x1p-126},
      {ELU_FWD, [](double x) { return x > 0 ? x : std::expm1(x); }, 3},
      {SOFTPLUS_FWD, [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); }, 4},
      {GELU_FWD, [](double x) { return x * std::erfc(-x * std::sqrt(0.5)) / 2; }, 16, 1e-11},
  };
  std::vector<float> x = sweep_of_floats();
  std::vector<float> y(x.size());
  float parameter = 1;
  const Tile tiles[] = {{y.data(), 0, 1}, {x.data(), 0, 1}, {&parameter, 0, 0}};
  for (const Primitives* build : runnable_builds()) {
    for (const Function& function : functions) {
      build->formula(DataType::FLOAT, function.mode)(tiles, {1, std::ssize(x)}, nullptr);
      std::pair<double, float> worst = {0, 0};
      for (size_t i = 0; i < x.size(); ++i) {
        const double error = error_in_ulps(y[i], function.exact(x[i]), function.floor);
        if (error > worst.first) worst = {error, x[i]};
      }
      INFO(build->name() << " " << name_of(function.mode) << " at " << worst.second);
      CHECK(worst.first <= function.most_ulps);
    }
  }
}

TEST_CASE("Vector conversions round as the scalar ones do", "[cpu]") {
  const std::vector<float> x = sweep_of_floats();
  std::vector<uint32_t> codes(x.size());
  std::vector<float> decoded(x.size());
  for (const Primitives* build : runnable_builds()) {
    for (const DataType type : kConvertedTypes) {
      INFO(build->name() << " " << name_of(type));
      build->conversion(type, DataType::FLOAT)(codes.data(), x.data(), std::ssize(x));
      build->conversion(DataType::FLOAT, type)(decoded.data(), codes.data(), std::ssize(x));
      int64_t wrong_count = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        uint64_t bits = 0;
        std::memcpy(&bits, reinterpret_cast<const char*>(codes.data()) + i * byte_size(type), byte_size(type));
        const double expected = round_to(type, x[i]);
        if (!is_same_number(decode(type, bits), expected) ||
            !is_same_number(decoded[i], static_cast<float>(expected))) {
          ++wrong_count;
        }
      }
      CHECK(wrong_count == 0);
    }
  }
}

TEST_CASE("Products are exact on small integers, at every size of block", "[cpu]") {
  constexpr int64_t kDepth = 37;
  constexpr int64_t kStride = 160;
  std::vector<float> a(kStride * kStride);
  std::vector<float> b(a.size());
  std::vector<float> b_transposed(a.size());
  std::vector<int64_t> row_offs(kStride);
  for (int64_t i = 0; i < kStride * kStride; ++i) {
    a[i] = static_cast<float>(i * 7 % 11 - 5);
    b[i] = static_cast<float>(i * 5 % 13 - 6);
    row_offs[i % kStride] = i % kStride * kStride;
  }
  for (const Primitives* build : runnable_builds()) {
    build->copy_words({b_transposed.data(), kStride, 1}, {b.data(), 1, kStride}, {kStride - 3, kDepth});
    for (const int64_t row_size : {1, 2, 3, 4, 5, 6, 13}) {
      for (const int64_t col_size : {1, 8, 23, 49, 157}) {
        std::vector<float> by_panels(a.size());
        std::vector<float> by_dots(a.size());
        const Shape shape = {row_size, col_size};
        build->product(DataType::FLOAT)({shape, 1, kDepth, a.data(), row_offs.data(), row_offs.data(), 1, b.data(),
                                         kStride, build->panel_size(DataType::FLOAT), by_panels.data(), kStride,
                                         false});
        build->dots(DataType::FLOAT)(
            {shape, kDepth, a.data(), row_offs.data(), b_transposed.data(), kStride, by_dots.data(), kStride});
        int64_t wrong_count = 0;
        for (int64_t m = 0; m < row_size; ++m) {
          for (int64_t n = 0; n < col_size; ++n) {
            float sum = 0;
            for (int64_t k = 0; k < kDepth; ++k) sum += a[m * kStride + k] * b[k * kStride + n];
            if (by_panels[m * kStride + n] != sum || by_dots[m * kStride + n] != sum) ++wrong_count;
          }
        }
        INFO(build->name() << ", " << row_size << " by " << col_size);
        CHECK(wrong_count == 0);
      }
    }
  }
}

TEST_CASE("Chains round as scalar code does, at every size of block", "[cpu]") {
  using enum Link::Kind;
  constexpr int64_t kStride = 1200;
  const int64_t row_size = GENERATE(1, 4, 19);
  const int64_t col_size = GENERATE(1, 16, 37, 64, 150, 256, 1111);
  std::vector<float> x(row_size * kStride);
  for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = static_cast<float>(i * 7 % 11 - 5);
  std::vector<float> transposed(x.size());
  for (int64_t i = 0; i < std::ssize(x); ++i) transposed[i % kStride * row_size + i / kStride] = x[i];
  const Tile whole = GENERATE(false, true) ? Tile{transposed.data(), 1, row_size} : Tile{x.data(), kStride, 1};
  const Tile by_row = {x.data(), 1, 0};
  const Tile by_col = {x.data() + 1, 0, 1};

  std::vector<float> expected_y(x.size(), -1);
  std::vector<float> expected_sums(row_size + col_size, 1);
  for (int64_t i = 0; i < row_size; ++i) {
    for (int64_t j = 0; j < col_size; ++j) {
      const float centred = x[i * kStride + j] - x[i];
      const float y = std::max(x[i] - (centred * centred * x[j + 1] + centred), x[j + 1]);
      expected_y[i * kStride + j] = std::sqrt(3 / (y * y / 7));
      expected_sums[i] += y;
      expected_sums[row_size + j] += y;
    }
  }
  for (const Primitives* build : runnable_builds()) {
    std::vector<float> y(x.size(), -1);
    std::vector<float> sums(row_size + col_size, 1);
    float three = 3;
    float seven = 7;
    const std::pair<Link, Tile> steps[] = {{{LOAD}, whole},
                                           {{SUB}, by_row},
                                           {{STORE, 2}, {}},
                                           {{SQUARE}, {}},
                                           {{MUL}, by_col},
                                           {{ADD, 2}, {}},
                                           {{SUB_FROM}, by_row},
                                           {{MAX}, by_col},
                                           {{SUM}, {sums.data(), 1, 0}},
                                           {{SUM}, {&sums[row_size], 0, 1}},
                                           {{SQUARE}, {}},
                                           {{DIV}, {&seven, 0, 0}},
                                           {{DIV_INTO}, {&three, 0, 0}},
                                           {{SQRT}, {}},
                                           {{STORE}, {y.data(), kStride, 1}},
                                           {{FETCH}, {x.data(), 0, 4}}};
    Link links[std::size(steps)];
    Tile tiles[std::size(steps)];
    for (size_t i = 0; i < std::size(steps); ++i) std::tie(links[i], tiles[i]) = steps[i];
    build->run_chain({{row_size, col_size}, std::size(links), links, tiles});
    INFO(build->name() << ", " << row_size << " by " << col_size);
    CHECK(std::ranges::equal(y, expected_y));
    CHECK(std::ranges::equal(sums, expected_sums));
  }
}
