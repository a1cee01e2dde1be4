#pragma once

#include <array>
#include <cstdint>

#include "ops/random.h"

namespace opgraph::simd {

/// `formulas::random_uniform`, remembering its last block, which holds four consecutive numbers.
class RandomStream {
 public:
  float uniform(int64_t seed, int64_t offset, int64_t counter) {
    const std::array<uint64_t, 3> key = {static_cast<uint64_t>(seed), static_cast<uint64_t>(offset),
                                         static_cast<uint64_t>(counter) / 4};
    if (key[2] != key_[2] || key[1] != key_[1] || key[0] != key_[0]) {
      const formulas::RandomBlock block = formulas::random_block(key[0], key[1], key[2]);
      words_ = {block.x, block.y, block.z, block.w};
      key_ = key;
    }
    return formulas::to_unit_interval(words_[counter & 3]);
  }

 private:
  std::array<uint64_t, 3> key_ = {0, 0, UINT64_MAX};
  std::array<unsigned, 4> words_ = {};
};

}  // namespace opgraph::simd
