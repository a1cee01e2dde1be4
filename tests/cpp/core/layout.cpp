#include "core/layout.h"

#include "catch_shim.h"

using namespace opgraph;

TEST_CASE("An extent includes gaps and ignores the strides of unit axes", "[core]") {
  CHECK(extent({2, 3}, {3, 1}) == 6);
  CHECK(extent({2, 3}, {10, 2}) == 15);
  CHECK(extent({1, 3}, {999, 1}) == 3);
  CHECK(extent({4, 3}, {0, 1}) == 3);
  CHECK(extent({0, 3}, {3, 1}) == 0);
}

TEST_CASE("Packed, dense and overlapping layouts are told apart", "[core]") {
  const Dims dims = {2, 3, 4, 5};
  const Dims channels_last = packed_strides(dims, channels_last_order(4));
  CHECK(channels_last == Dims{60, 1, 15, 3});
  CHECK(is_dense(dims, channels_last));
  CHECK_FALSE(is_packed(dims, channels_last, row_major_order(4)));
  CHECK_FALSE(is_dense({2, 3}, {4, 1}));
  CHECK_FALSE(may_overlap({2, 3}, {4, 1}));
  CHECK(may_overlap({2, 3}, {2, 1}));
  CHECK(may_overlap({2, 3}, {0, 1}));
}

TEST_CASE("A reshape is a view only where the merged axes are contiguous", "[core]") {
  CHECK(reshaped_strides({2, 3, 4}, {24, 4, 1}, {2, 12}) == Dims{24, 1});
  CHECK_FALSE(reshaped_strides({2, 3, 4}, {24, 4, 1}, {6, 4}).has_value());
}

TEST_CASE("Dims broadcast as NumPy's do", "[core]") {
  CHECK(broadcast_dims({3, 1}, {2, 1, 4}) == Dims{2, 3, 4});
  CHECK_FALSE(broadcast_dims({3}, {4}).has_value());
}
