// Which tilings of the Hopper matmul are worth offering, and how long each takes.
#pragma once

#include <vector>

#include "engines/nvrtc/matmul/hopper_tiling.h"

namespace opgraph::nvrtc {

/// The few that are estimated to be the fastest.
std::vector<plan::Offer> hopper_offers(const ir::Graph& piece, const HopperProblem& problem, const Device& device);
/// Those of the earlier knobs that give the same source for this problem.
std::vector<plan::Offer> refitted_hopper_offers(const ir::Graph& piece, const HopperProblem& problem,
                                                std::span<const plan::Knobs> earlier, const Device& device);

/// The tiling that an offer's knobs stand for.
HopperChoice hopper_choice(const plan::Knobs& knobs);

}  // namespace opgraph::nvrtc
