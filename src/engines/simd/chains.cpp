// A light step takes less time than writing its result and reading it back, so neighbouring ones are joined.
#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

/// A step adds at most three links, and the rest of the room is for prefetches.
constexpr size_t kMostStepsInChain = kMostLinks / 4;

Step chain_of(std::span<const Step> steps) {
  Step chain = {.kind = Step::Kind::CHAIN, .axes = steps[0].axes};
  const auto add = [&](Link link, int slot) {
    chain.links.push_back(link);
    chain.slots.push_back(slot);
  };
  int held = -1;  // the slot whose value is in the registers
  for (const Step& step : steps) {
    Link link = step.links[0];
    int first = step.slots[1];
    int second = step.slots.back();
    if (second == held && first != held && link != Link::MAX) {
      std::swap(first, second);
      if (link == Link::SUB) link = Link::SUB_FROM;
    }
    if (first != held) add(Link::LOAD, held = first);
    if (link == Link::STORE || link == Link::SUM) {
      add(link, step.slots[0]);
      continue;
    }
    const bool is_square = link == Link::MUL && first == second;
    add(is_square ? Link::SQUARE : link, is_square ? step.slots[0] : second);
    add(Link::STORE, held = step.slots[0]);
  }
  return chain;
}

/// A chain need not store in the frame what only its own next links take.
void drop_unread_stores(Pass& pass) {
  std::set<int> read_slots;
  for (const Step& step : pass.steps) {
    for (size_t i = 0; i < step.slots.size(); ++i) {
      const bool is_read =
          step.kind == Step::Kind::CHAIN ? step.links[i] != Link::STORE && step.links[i] != Link::SQUARE : i > 0;
      if (is_read) read_slots.insert(step.slots[i]);
    }
  }
  for (Step& step : pass.steps) {
    for (int64_t i = std::ssize(step.links) - 1; step.kind == Step::Kind::CHAIN && i >= 0; --i) {
      const int slot = step.slots[i];
      if (step.links[i] != Link::STORE || pass.slots[slot].home != Slot::Home::FRAME || read_slots.contains(slot))
        continue;
      step.links.erase(step.links.begin() + i);
      step.slots.erase(step.slots.begin() + i);
    }
  }
}

}  // namespace

void join_light_steps(Pass& pass) {
  const std::vector<Step> steps = std::exchange(pass.steps, {});
  const auto is_joinable = [&](const Step& step) { return !step.links.empty() && step.axes == pass.axes; };
  for (size_t begin = 0, count = 0; begin < steps.size(); begin += std::max<size_t>(count, 1)) {
    const auto next = std::span(steps).subspan(begin, std::min(kMostStepsInChain, steps.size() - begin));
    count = std::ranges::find_if_not(next, is_joinable) - next.begin();
    pass.steps.push_back(count > 1 ? chain_of(next.first(count)) : steps[begin]);
  }
  drop_unread_stores(pass);
}

}  // namespace opgraph::simd
