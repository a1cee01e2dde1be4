#include "plan/partitioner.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ir/piece.h"
#include "plan/cover.h"
#include "plan/prefer.h"

namespace opgraph::plan {
namespace {

using ir::NodeId;
using ir::ValueId;

/// A choice that costs more than this many times the best one's kernel is not worth a place among the ranked plans.
constexpr double kWorstRankedRatio = 3;
/// An own kernel that is this much slower than the best is a last resort, not a preference.
constexpr double kWorstOwnRatio = 1000;

struct Choice {
  Step step;
  double score = 0;  ///< the step's time, less the time that it saves elsewhere
};

class Partitioner {
 public:
  Partitioner(const Placement& placement, Market& market, const Target& target, const Policy& policy)
      : placement_(placement),
        graph_(placement.graph),
        market_(market),
        target_(target),
        policy_(policy),
        cover_(placement) {}

  std::vector<Step> run() {
    std::vector<NodeSet> anchors;
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (is_anchor(id)) anchors.push_back({id});
    }
    if (!anchors.empty()) find_loops(anchors);

    std::map<NodeId, Step> chosen;  // by first node
    for (const NodeSet& anchor : anchors) {
      if (cover_.is_taken(anchor[0])) continue;
      Step step = pick(choices_around(anchor[0], true), anchor);
      cover_.take(step.nodes);
      const NodeId first = step.nodes[0];
      chosen.emplace(first, std::move(step));
    }

    std::vector<Step> steps;
    for (const NodeSet& nodes : schedule(placement_, cover_.pieces(), SmallLoops::JOINED)) {
      if (cover_.is_taken(nodes[0])) {
        steps.push_back(std::move(chosen.at(nodes[0])));
      } else if (std::vector<Choice> choices = choices_for(nodes); !choices.empty()) {
        steps.push_back(pick(std::move(choices), nodes));
      } else {
        for (const NodeId id : nodes) steps.push_back(pick(choices_for({id}), {id}));
      }
    }
    return steps;
  }

 private:
  bool is_anchor(NodeId id) const { return graph_.nodes[id].is(ir::OpClass::ANCHOR); }
  ir::Graph piece(const NodeSet& nodes) const { return ir::cut(graph_, placement_.uses, nodes).graph; }

  /// Groups the loop ops as they would run if no anchor took any.
  void find_loops(const std::vector<NodeSet>& anchors) {
    loops_ = schedule(placement_, anchors, SmallLoops::APART);
    loop_of_.resize(graph_.nodes.size());
    for (size_t loop = 0; loop < loops_.size(); ++loop) {
      for (const NodeId id : loops_[loop]) loop_of_[id] = loop;
    }
  }

  /// A launch, and the traffic of a loop over these nodes.
  double loop_time(const NodeSet& nodes) const {
    if (nodes.empty()) return 0;
    double bytes = 0;
    for (const ValueId id : ir::boundary_of(graph_, placement_.uses, nodes).origins) {
      bytes += static_cast<double>(byte_size(graph_[id].type, volume(graph_[id].dims)));
    }
    return target_.device.launch_time + bytes / target_.device.bytes_per_time;
  }

  /// How much less time the loops take once `nodes` are out of them. It is negative if a loop is cut at a dear place.
  double loop_time_saved(const NodeSet& nodes) const {
    std::set<size_t> touched;
    for (const NodeId id : nodes) {
      if (!is_anchor(id)) touched.insert(loop_of_[id]);
    }
    double saved = 0;
    for (const size_t loop : touched) {
      NodeSet rest = loops_[loop];
      std::erase_if(rest, [&](NodeId id) { return cover_.is_taken(id); });
      saved += loop_time(rest);
      std::erase_if(rest, [&](NodeId id) { return contains(nodes, id); });
      saved -= loop_time(rest);
    }
    return saved;
  }

  std::vector<Choice> choices_for(const NodeSet& nodes) {
    std::vector<Choice> choices;
    for (const Bid& bid : market_.bids(piece(nodes), target_)) {
      if (!policy_.allows(bid.offer)) continue;
      Choice& choice = choices.emplace_back(Choice{{nodes, bid}});
      if (const auto known = policy_.known_times.find(bid.id); known != policy_.known_times.end()) {
        choice.step.bid.offer.time = known->second;
      }
      choice.score = choice.step.bid.offer.time;
      if (bid.offer.surcharge > 0) choice.score += bid.offer.surcharge + policy_.extra_surcharge;
    }
    return choices;
  }

  std::vector<Choice> choices_around(NodeId anchor, bool should_try_siblings) {
    if (!policy_.should_fuse_anchors) return choices_for({anchor});
    std::map<NodeId, double> sibling_scores;
    const auto score_alone = [&](NodeId sibling) {
      if (!sibling_scores.contains(sibling)) {
        const std::vector<Choice> alone = choices_around(sibling, false);
        sibling_scores[sibling] = alone.empty() ? 0 : std::ranges::min(alone, {}, &Choice::score).score;
      }
      return sibling_scores[sibling];
    };

    std::vector<Choice> all;
    for (const NodeSet& nodes : cover_.pieces_around(anchor, should_try_siblings)) {
      std::vector<Choice> choices = choices_for(nodes);
      if (choices.empty()) continue;
      double saved = loop_time_saved(nodes);
      for (const NodeId id : nodes) saved += id != anchor && is_anchor(id) ? score_alone(id) : 0;
      for (Choice& choice : choices) choice.score -= saved;
      std::ranges::move(choices, std::back_inserter(all));
    }
    return all;
  }

  Step pick(std::vector<Choice> choices, const NodeSet& nodes) const {
    if (choices.empty()) {
      const ir::Node& node = graph_.nodes[nodes[0]];
      throw Unclaimed(node, concat("no engine on ", target_.device.label(), " runs ", node.label(), " (",
                                   join(market_.refusals(piece(nodes), target_), "; "), ')'));
    }
    const auto time = [](const Choice& choice) { return choice.step.bid.offer.time; };
    prefer(choices, [&](const Choice& choice) { return policy_.known_times.contains(choice.step.bid.id); });
    if (policy_.should_prefer_own) {
      const double limit = kWorstOwnRatio * time(std::ranges::min(choices, {}, time));
      prefer(choices, [&](const Choice& choice) { return choice.step.bid.engine->is_own() && time(choice) < limit; });
    }
    std::ranges::stable_sort(choices, {}, &Choice::score);
    const double limit = choices[0].score + (kWorstRankedRatio - 1) * time(choices[0]);
    prefer(choices, [&](const Choice& choice) { return choice.score <= limit; });
    return std::move(choices[policy_.rank % choices.size()].step);
  }

  const Placement& placement_;
  const ir::Graph& graph_;
  Market& market_;
  const Target& target_;
  const Policy& policy_;
  Cover cover_;
  std::vector<NodeSet> loops_;
  std::vector<size_t> loop_of_;
};

}  // namespace

bool Policy::allows(const Offer& offer) const {
  return std::ranges::none_of(forbidden_notes,
                              [&](NumericalNote note) { return offer.numerical_notes.contains(note); });
}

std::vector<Step> partition(const Placement& placement, Market& market, const Target& target, const Policy& policy) {
  return Partitioner(placement, market, target, policy).run();
}

}  // namespace opgraph::plan
