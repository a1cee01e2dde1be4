// An interpreted loop touches new memory in few of its steps. Left to itself it would wait for memory in those, and
// leave memory idle in the rest.
#include <algorithm>

#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

constexpr int64_t kLinksPerHost = 6;
/// In elements. Large arrays tend to start alike within a page, so a whole page ahead would crowd one set of the cache.
constexpr int64_t kLoneStepDistance = 384;

/// Whether the pass meets each element of the slot once, in order along its rows or down its columns.
bool is_stream(const Slot& slot, const Pass& pass) {
  if (slot.home != Slot::Home::ARGUMENT || bit_size(slot.type) < 8) return false;
  if (slot.col_stride != 1 && slot.row_stride != 1) return false;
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

/// A step that takes up to two prefetches. A long chain is several hosts.
struct Host {
  Pass* pass;
  Step* step;

  bool operator==(const Host&) const = default;
};

/// Light steps would have to wait for their prefetches, so they are spared if the heavy ones can take all the streams.
std::vector<Host> hosts_of(const std::vector<Pass*>& passes, size_t stream_count) {
  std::vector<Host> all;
  std::vector<Host> heavy;
  for (Pass* pass : passes) {
    for (Step& step : pass->steps) {
      if (step.axes != pass->axes) continue;
      if (step.kind == Step::Kind::CHAIN)
        all.insert(all.end(), ceil_div(std::ssize(step.slots), kLinksPerHost), {pass, &step});
      if (step.kind != Step::Kind::FUNCTION) continue;
      all.push_back({pass, &step});
      if (step.links.empty()) heavy.push_back({pass, &step});
    }
  }
  return passes.size() == 1 && 2 * heavy.size() >= stream_count ? heavy : all;
}

/// Gives a chain a link for each prefetch. Side by side they would wait for one another, with no arithmetic to do.
void spread_fetches(Step& chain) {
  std::erase_if(chain.links, [](const Link& link) { return link.kind == Link::FETCH; });
  const int64_t link_count = std::ssize(chain.links);
  const int64_t fetch_count = std::ssize(chain.prefetches);
  for (int64_t i = fetch_count; i > 0; --i) {
    chain.links.insert(chain.links.begin() + ceil_div(i * link_count, fetch_count), {Link::FETCH});
  }
}

}  // namespace

void add_prefetches(const std::vector<Pass*>& passes, const Position& distance) {
  std::vector<Slot> streams = streams_of(passes);
  std::erase_if(streams, [&](const Slot& stream) { return dot(distance, stream.strides) == 0; });
  const std::vector<Host> hosts = hosts_of(passes, streams.size());
  streams.resize(std::min(streams.size(), 2 * hosts.size()));
  // Where steps outnumber streams, a stream is cut up, so that memory is kept busy throughout.
  int part_count = hosts.empty() || hosts.front() == hosts.back() ? 1 : 4;
  while (part_count * streams.size() > 2 * hosts.size()) part_count /= 2;
  for (size_t i = 0; i < streams.size() * part_count; ++i) {
    const auto [pass, step] = hosts[i * hosts.size() / (streams.size() * part_count)];
    if (streams[i / part_count].col_stride != 1 && i % part_count > 0) continue;
    Slot& slot = pass->slots.emplace_back(streams[i / part_count]);
    slot.offset += dot(distance, slot.strides);
    const int own_count = slot.col_stride == 1 ? std::min<int>(part_count, slot.element_byte_size) : 1;
    step->prefetches.push_back({static_cast<int>(pass->slots.size()) - 1, static_cast<int>(i % own_count), own_count});
  }
  for (Pass* pass : passes) {
    for (Step& step : pass->steps) {
      if (step.kind == Step::Kind::CHAIN) spread_fetches(step);
    }
  }
}

void add_prefetches(Pass& pass, const Dims& block) {
  if (pass.col_axis == kMaxRank) return;
  Position distance = {};
  // A pass that keeps no tile goes through each just once, so what it prefetches need not be a whole tile ahead.
  const int64_t most = pass.tiles_byte_size == 0 ? kLoneStepDistance : INT32_MAX;
  const bool is_crossing = std::ranges::any_of(pass.slots, [](const Slot& slot) { return slot.col_stride > 1; });
  const int64_t most_row_count = std::max(ceil_div(most, pass.tile.col_size), is_crossing ? kCrossingRowSize : 1);
  if (block[pass.col_axis] > std::min(pass.tile.col_size, 4 * most) || pass.row_axis == kMaxRank) {
    distance[pass.col_axis] = std::min(pass.tile.col_size, most);
  } else if (const int64_t row_count = std::min(pass.tile.row_size, most_row_count);
             block[pass.row_axis] > row_count || pass.outer_axes.empty()) {
    distance[pass.row_axis] = row_count;
  } else {
    distance[pass.outer_axes.back()] = 1;
  }
  add_prefetches({&pass}, distance);
}

}  // namespace opgraph::simd
