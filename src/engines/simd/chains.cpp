// A light step takes less time than writing its result and reading it back, so neighbouring ones are joined.
#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

/// A step adds at most one temporary and three links. The rest of the links are for prefetches.
constexpr size_t kMostStepsInChain = std::min(kMostSpares, kMostLinks / 4);
/// A chain takes several rows this short at once, so it is faster even than a lone step.
constexpr int64_t kMostShortRowSize = 255;

Link::Kind with_operands_swapped(Link::Kind kind) {
  return kind == Link::SUB ? Link::SUB_FROM : kind == Link::DIV ? Link::DIV_INTO : kind;
}

/// It stores every result. A link that needs no tile has the slot `none`.
Step chain_of(std::span<const Step> steps, int none) {
  Step chain = {.kind = Step::Kind::CHAIN, .axes = steps[0].axes};
  const auto add = [&](Link::Kind kind, int slot) {
    chain.links.push_back({kind});
    chain.slots.push_back(slot);
  };
  int held = -1;  // the slot whose value is in the registers
  for (const Step& step : steps) {
    Link::Kind kind = step.links[0].kind;
    int first = step.slots[1];
    int second = step.slots.back();
    // The order of MAX's operands decides the sign of a zero.
    if (second == held && first != held && kind != Link::MAX) {
      std::swap(first, second);
      kind = with_operands_swapped(kind);
    }
    if (first != held) add(Link::LOAD, held = first);
    if (kind == Link::STORE || kind == Link::SUM) {
      add(kind, step.slots[0]);
      continue;
    }
    if (kind == Link::MUL && first == second) kind = Link::SQUARE;
    if (kind != Link::LOAD) add(kind, kind == Link::SQUARE || kind == Link::SQRT ? none : second);
    add(Link::STORE, held = step.slots[0]);
  }
  return chain;
}

/// What a chain computes for itself alone stays out of the frame: it goes in a temporary, or if unread, nowhere.
void keep_within(Step& chain, const Pass& pass, int none) {
  std::set<int> wanted_slots;
  for (const Step& step : pass.steps) {
    if (&step != &chain) wanted_slots.insert(step.slots.begin(), step.slots.end());
  }
  const std::vector<Link> links = std::exchange(chain.links, {});
  const std::vector<int> slots = std::exchange(chain.slots, {});
  std::map<int, int8_t> spare_idxs;
  for (size_t i = 0; i < links.size(); ++i) {
    const bool is_own = pass.slots[slots[i]].home == Slot::Home::FRAME && !wanted_slots.contains(slots[i]);
    if (is_own && std::ranges::count(slots, slots[i]) == 1) continue;
    Link& link = chain.links.emplace_back(links[i]);
    chain.slots.push_back(is_own ? none : slots[i]);
    if (is_own) link.spare_idx = spare_idxs.try_emplace(slots[i], spare_idxs.size()).first->second;
  }
}

}  // namespace

void join_light_steps(Pass& pass) {
  const auto none = static_cast<int>(pass.slots.size());
  pass.slots.push_back({.home = Slot::Home::CONSTANT});
  const std::vector<Step> steps = std::exchange(pass.steps, {});
  const size_t least_count = pass.tile.row_size > 1 && pass.tile.col_size <= kMostShortRowSize ? 1 : 2;
  const auto is_joinable = [&](const Step& step) { return !step.links.empty() && step.axes == pass.axes; };
  for (size_t begin = 0, count = 0; begin < steps.size(); begin += std::max<size_t>(count, 1)) {
    const auto next = std::span(steps).subspan(begin, std::min(kMostStepsInChain, steps.size() - begin));
    // A transposing load can only start a chain.
    const auto continues = [&](const Step& step) {
      return is_joinable(step) && (&step == next.data() || step.links[0].kind != Link::LOAD);
    };
    count = std::ranges::find_if_not(next, continues) - next.begin();
    pass.steps.push_back(count >= least_count ? chain_of(next.first(count), none) : steps[begin]);
  }
  for (Step& step : pass.steps) {
    if (step.kind == Step::Kind::CHAIN) keep_within(step, pass, none);
  }
}

}  // namespace opgraph::simd
