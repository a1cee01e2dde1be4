// Catch2 in the spelling of version 3, whichever of versions 2.13 and 3 is installed. Tests and samples use no more of
// it than this: the test macros, SKIP, GENERATE, Catch::Approx, and the string and floating-point matchers.
#pragma once

#ifdef OPGRAPH_CATCH2_V2

#include <catch2/catch.hpp>

#include <string>

// Catch2 2 ends a test case on this exception without counting a failure.
#define SKIP(message)                    \
  do {                                   \
    WARN("skipped: " << message);        \
    throw Catch::TestFailureException{}; \
  } while (false)

namespace Catch {

using Detail::Approx;

namespace Matchers {
inline auto ContainsSubstring(const std::string& text) { return Contains(text); }
}  // namespace Matchers

}  // namespace Catch

#else

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#endif
