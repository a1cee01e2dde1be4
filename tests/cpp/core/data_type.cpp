#include "core/data_type.h"

#include <array>
#include <cmath>
#include <limits>

#include "catch_shim.h"

namespace opgraph {
namespace {

using enum DataType;
constexpr double kInfinite = std::numeric_limits<double>::infinity();

TEST_CASE("Every bit pattern of a small float survives decoding and encoding", "[core]") {
  for (const DataType type : {HALF, BFLOAT16, FP8_E4M3, FP8_E5M2, FP8_E8M0, FP4_E2M1}) {
    int changed = 0;
    for (uint64_t bits = 0; bits >> bit_size(type) == 0; ++bits) {
      const double value = decode(type, bits);
      changed += std::isfinite(value) && encode(type, value) != bits ? 1 : 0;
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("Floats round to nearest, ties to even", "[core]") {
  CHECK(round_to(HALF, 2049) == 2048);
  CHECK(round_to(HALF, 2051) == 2052);
  CHECK(round_to(HALF, 0x1p-25) == 0);
  CHECK(round_to(HALF, 0x1.8p-24) == 0x1p-23);
  CHECK(round_to(HALF, 65519) == 65504);
  CHECK(round_to(HALF, 65520) == kInfinite);
  CHECK(round_to(BFLOAT16, 257) == 256);
  CHECK(round_to(FP4_E2M1, 2.5) == 2);
  CHECK(std::signbit(round_to(BFLOAT16, -0.0)));
}

TEST_CASE("Narrow types saturate", "[core]") {
  CHECK(round_to(FP8_E4M3, 1e9) == 448);
  CHECK(round_to(FP8_E5M2, -kInfinite) == -57344);
  CHECK(std::isnan(round_to(FP8_E4M3, std::nan(""))));
  CHECK(round_to(FP4_E2M1, 100) == 6);
  CHECK(round_to(FP8_E8M0, 3) == 4);
  CHECK(round_to(INT4, -20) == -8);
  CHECK(round_to(UINT8, -1) == 0);
  CHECK(Scalar::of(INT64, 1e30).as_integer() == std::numeric_limits<int64_t>::max());
  CHECK(Scalar::of_integer(INT64, 300).converted_to(INT8).as_integer() == 127);
}

TEST_CASE("A type holds another only if every value is exact", "[core]") {
  CHECK(holds_exactly(BFLOAT16, INT8));
  CHECK(holds_exactly(HALF, FP8_E5M2));
  CHECK_FALSE(holds_exactly(HALF, BFLOAT16));
  CHECK_FALSE(holds_exactly(BFLOAT16, HALF));
  CHECK_FALSE(holds_exactly(FLOAT, INT32));
  CHECK_FALSE(holds_exactly(INT8, UINT8));
}

TEST_CASE("Sub-byte elements fill a byte from its low bits", "[core]") {
  std::array<uint8_t, 2> bytes = {0xFF, 0x00};
  store_bits(INT4, bytes.data(), 1, encode(INT4, 3));
  store_bits(BIT, bytes.data(), 10, 1);
  CHECK(bytes == std::array<uint8_t, 2>{0x3F, 0x04});
  CHECK(decode(INT4, load_bits(INT4, bytes.data(), 0)) == -1);
}

}  // namespace
}  // namespace opgraph
