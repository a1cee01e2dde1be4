#include "engines/nvrtc/loops/generator.h"

#include <algorithm>
#include <cmath>

#include "engines/nvrtc/loops/chunkings.h"
#include "engines/nvrtc/loops/estimate.h"
#include "engines/nvrtc/loops/refitting.h"
#include "engines/nvrtc/loops/tilings.h"
#include "engines/nvrtc/loops/writer.h"
#include "engines/nvrtc/source.h"

namespace opgraph::nvrtc {
namespace loops {
namespace {

using fusion::Instruction;
using fusion::Loop;

constexpr size_t kMaxOfferCount = 8;
constexpr double kMaxOfferSlowdown = 1.3;

std::string describe(const Loop& loop, const Tiling& tiling) {
  std::vector<std::string> parts = {
      concat("loop of ", tiling.row_count(loop), " x ", tiling.col_count(loop)),
      concat(tiling.block_count(), " blocks of ", tiling.teams.row_count, " x ", tiling.teams.member_count(),
             " threads"),
      concat(tiling.chunk_count, " chunks of ", tiling.chunk_row_size, " x ", tiling.chunk_col_size, " each")};
  if (tiling.step_count(loop) > 1) parts.push_back(concat(tiling.step_count(loop), " steps"));
  if (tiling.is_cluster) parts.push_back(concat("clusters of ", tiling.split_count));
  if (tiling.staging != Staging::NONE) parts.emplace_back("through shared memory");
  if (tiling.has_edges()) parts.emplace_back("edges apart");
  return join(parts, ", ");
}

/// An element that is stored at every index is read only by the thread that writes it, and before.
bool is_in_place_safe(const Loop& loop) {
  const auto is_safe_from = [&](const Instruction& store) {
    return store.opcode != fusion::Opcode::STORE || std::ranges::none_of(loop.body, [&](const Instruction& load) {
             if (load.opcode != fusion::Opcode::LOAD || bit_size(load.element_type) != bit_size(store.element_type))
               return false;
             return !load.operands.empty() || (load.strides == store.strides && loop.size(~store.axes) > 1);
           });
  };
  return std::ranges::all_of(loop.body, is_safe_from);
}

bool is_loop(const ir::Graph& piece) {
  return std::ranges::all_of(piece.nodes, [](const ir::Node& node) { return node.is(ir::OpClass::LOOP); });
}

plan::Offer make_offer(const Loop& loop, const Candidate& candidate, const plan::Target& target) {
  return {.label = describe(loop, candidate.tiling),
          .knobs = target.is_dynamic ? dynamic_knobs(loop, candidate.tiling) : candidate.tiling.to_knobs(),
          .time = candidate.time,
          .is_in_place_safe = is_in_place_safe(loop)};
}

std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) {
  const Loop loop = fusion::merge_axes(fusion::make_loop(piece));
  for (const Instruction& instruction : loop.body) {
    if (instruction.element_type != DataType::NOT_SET) type_name(instruction.element_type);  // declines the others
  }
  std::vector<plan::Offer> offers;
  for (const Candidate& candidate : candidates(loop, target.device)) {
    if (offers.size() == kMaxOfferCount || (!offers.empty() && candidate.time > kMaxOfferSlowdown * offers[0].time))
      break;
    offers.push_back(make_offer(loop, candidate, target));
  }
  return offers;
}

std::vector<plan::Offer> refit(const ir::Graph& piece, std::span<const plan::Knobs> earlier,
                               const plan::Target& target) {
  const Loop loop = fusion::merge_axes(fusion::make_loop(piece));
  std::vector<plan::Offer> offers;
  for (const Tiling& tiling : refitted(loop, earlier)) {
    const double time = Estimator(loop, tiling, target.device).time(tiling);
    if (!std::isinf(time)) offers.push_back(make_offer(loop, {tiling, time}, target));
  }
  return offers;
}

Program generate(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  return write_program(fusion::merge_axes(fusion::make_loop(piece)), Tiling::from_knobs(knobs), target);
}

}  // namespace

std::vector<Candidate> candidates(const Loop& loop, const Device& device) {
  std::vector<Candidate> found;
  for (const Tiling& chunking : chunkings(loop)) {
    const Estimator estimator(loop, chunking, device);
    for (const Tiling& tiling : tilings(loop, chunking, device)) found.push_back({tiling, estimator.time(tiling)});
  }
  std::erase_if(found, [](const Candidate& candidate) { return std::isinf(candidate.time); });
  std::ranges::stable_sort(found, {}, &Candidate::time);
  return found;
}

}  // namespace loops

const Generator kFusedLoop = {"loops", loops::is_loop, loops::propose, loops::generate, loops::refit};

}  // namespace opgraph::nvrtc
