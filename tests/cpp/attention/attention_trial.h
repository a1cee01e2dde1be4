#pragma once

#include "attention/options.h"
#include "attention/piece_trial.h"

namespace opgraph::testing {

/// Without `has_values` only the piece and its integers are made, which is quick at any size.
PieceTrial attention_trial(const Options& options, const Device& device, bool has_values = true);

/// Options for `attention_trial`. An ordinary case keeps to the types, head sizes, layouts and ports that cuDNN takes.
std::string random_attention(uint32_t seed, bool is_ordinary);

}  // namespace opgraph::testing
