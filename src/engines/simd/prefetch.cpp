// An interpreted loop touches new memory in few of its steps. Left to itself it would wait for memory in those, and
// leave memory idle in the rest.
#include <algorithm>

#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

/// Whether the pass meets each element of the slot once, in order.
bool is_stream(const Slot& slot, const Pass& pass) {
  if (slot.home != Slot::Home::ARGUMENT || slot.col_stride != 1 || bit_size(slot.type) < 8) return false;
  for (size_t axis = 0; axis < slot.strides.size(); ++axis) {
    if (fusion::has_axis(pass.axes, axis) && slot.strides[axis] == 0) return false;
  }
  return true;
}

/// In the order in which they are first met.
std::vector<Slot> streams_of(const std::vector<Pass*>& passes) {
  std::vector<Slot> streams;
  for (const Pass* pass : passes) {
    for (const Slot& slot : pass->slots) {
      const auto is_same = [&](const Slot& other) {
        return other.argument == slot.argument && other.offset == slot.offset;
      };
      if (is_stream(slot, *pass) && std::ranges::none_of(streams, is_same)) streams.push_back(slot);
    }
  }
  return streams;
}

}  // namespace

void add_prefetches(const std::vector<Pass*>& passes, const Position& distance) {
  std::vector<std::pair<Pass*, Step*>> hosts;
  for (Pass* pass : passes) {
    for (Step& step : pass->steps) {
      if (step.axes != pass->axes) continue;
      // A host takes two prefetches, and a chain takes about as long as one function for every six links.
      const size_t share = step.kind == Step::Kind::CHAIN      ? (step.slots.size() + 5) / 6
                           : step.kind == Step::Kind::FUNCTION ? 1
                                                               : 0;
      hosts.insert(hosts.end(), share, {pass, &step});
    }
  }
  std::vector<Slot> streams = streams_of(passes);
  std::erase_if(streams, [&](const Slot& stream) { return dot(distance, stream.strides) == 0; });
  streams.resize(std::min(streams.size(), 2 * hosts.size()));
  // Where steps outnumber streams, a stream is cut up, so that memory is kept busy throughout.
  int part_count = 4;
  while (part_count * streams.size() > 2 * hosts.size()) part_count /= 2;
  for (size_t i = 0; i < streams.size() * part_count; ++i) {
    const auto [pass, step] = hosts[i * hosts.size() / (streams.size() * part_count)];
    Slot& slot = pass->slots.emplace_back(streams[i / part_count]);
    slot.offset += dot(distance, slot.strides);
    const int own_count = std::min<int>(part_count, slot.element_byte_size);
    step->prefetches.push_back({static_cast<int>(pass->slots.size()) - 1, static_cast<int>(i % own_count), own_count});
    if (step->kind == Step::Kind::CHAIN) step->links.push_back(Link::FETCH);
  }
}

void add_prefetches(Pass& pass, const Dims& block) {
  if (pass.col_axis == kMaxRank) return;
  Position distance = {};
  if (block[pass.col_axis] > pass.tile.col_size || pass.row_axis == kMaxRank) {
    distance[pass.col_axis] = pass.tile.col_size;
  } else if (block[pass.row_axis] > pass.tile.row_size || pass.outer_axes.empty()) {
    distance[pass.row_axis] = pass.tile.row_size;
  } else {
    distance[pass.outer_axes.back()] = 1;
  }
  add_prefetches({&pass}, distance);
}

}  // namespace opgraph::simd
