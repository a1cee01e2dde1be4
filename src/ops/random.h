// The one stream of random numbers behind opgraph's own kernels. NVRTC compiles this text too, so it includes nothing.
#pragma once

#ifndef OPGRAPH_FUNCTION
#define OPGRAPH_FUNCTION inline
#endif

namespace opgraph::formulas {

struct RandomBlock {
  unsigned x, y, z, w;
};

/// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The key is `seed`; the counter is `block_idx`, then `offset`.
OPGRAPH_FUNCTION RandomBlock random_block(unsigned long long seed, unsigned long long offset,
                                          unsigned long long block_idx, int round_count = 10) {
  RandomBlock state = {static_cast<unsigned>(block_idx), static_cast<unsigned>(block_idx >> 32),
                       static_cast<unsigned>(offset), static_cast<unsigned>(offset >> 32)};
  auto key_low = static_cast<unsigned>(seed);
  auto key_high = static_cast<unsigned>(seed >> 32);
  for (int round = 0; round < round_count; ++round) {
    const unsigned long long first = 0xD2511F53ULL * state.x;
    const unsigned long long second = 0xCD9E8D57ULL * state.z;
    state = {static_cast<unsigned>(second >> 32) ^ state.y ^ key_low, static_cast<unsigned>(second),
             static_cast<unsigned>(first >> 32) ^ state.w ^ key_high, static_cast<unsigned>(first)};
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return state;
}

/// The top 24 bits of a word, as a number in [0, 1).
OPGRAPH_FUNCTION float to_unit_interval(unsigned word) { return static_cast<float>(word >> 8) * 0x1p-24F; }

/// Number `counter` of the stream: word `counter % 4` of block `counter / 4`.
OPGRAPH_FUNCTION float random_uniform(long long seed, long long offset, long long counter) {
  const RandomBlock block = random_block(seed, offset, static_cast<unsigned long long>(counter) / 4);
  const unsigned even = (counter & 2) == 0 ? block.x : block.z;
  const unsigned odd = (counter & 2) == 0 ? block.y : block.w;
  return to_unit_interval((counter & 1) == 0 ? even : odd);
}

}  // namespace opgraph::formulas
