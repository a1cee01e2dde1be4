// What a graph and its files may hold: far above real use, and checked before the memory is spent. The limit on rank is
// in ops/inference.h. docs/guarantees.md lists them all.
#pragma once

#include <cstdint>

namespace opgraph {

inline constexpr int64_t kMostNodes = 1'000'000;
inline constexpr int64_t kMostTensors = 4'000'000;

inline constexpr int64_t kMostFileBytes = int64_t{1} << 30;
/// In memory a value of JSON takes many times its text. A node with its result has about 40.
inline constexpr int64_t kMostJsonValues = 64'000'000;
/// Copying and printing JSON recurse.
inline constexpr int64_t kMostJsonDepth = 32;

}  // namespace opgraph
