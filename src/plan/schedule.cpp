#include "plan/schedule.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <queue>
#include <utility>

#include "core/error.h"
#include "fusion/shape.h"
#include "ops/ops.h"

namespace opgraph::plan {
namespace {

using ir::kNone;
using ir::NodeId;
using ir::ValueId;

/// Bounds a kernel's registers and compile time, and keeps the search linear.
constexpr size_t kMostLoopNodes = 96;
constexpr int kMostRounds = 3;
/// A loop over no more elements takes about as long to launch as to run.
constexpr int64_t kLargestSmallLoop = 1 << 20;
/// Bounds the registers of small loops that are joined, and the memory that their results hold early.
constexpr size_t kMostJoinedTensors = 32;

/// The other end of a dependency between two nodes that are not views.
struct Link {
  NodeId node;
  bool is_direct;  ///< with no view between them, so that the value can stay in a register
};

/// Kernels hold positions in a running order. A loop joins another by moving to its position, which is legal, and
/// leaves no cycle, if all that it reads is made no later and all that it makes is read no sooner.
class Scheduler {
 public:
  Scheduler(const Placement& placement, const std::vector<NodeSet>& pieces)
      : graph_(placement.graph), sources_(graph_.nodes.size()), sinks_(graph_.nodes.size()) {
    link(placement.uses);
    order(pieces);
  }

  std::vector<NodeSet> run(SmallLoops small_loops) && {
    for (int round = 0; round < kMostRounds; ++round) {
      int join_count = join_sources();
      join_count += join_sinks();
      join_count += join_siblings();
      if (join_count == 0) break;
    }
    if (small_loops == SmallLoops::JOINED) join_small_loops();
    std::erase_if(kernels_, [](const NodeSet& nodes) { return nodes.empty(); });
    return std::move(kernels_);
  }

 private:
  bool is_view(NodeId id) const { return graph_.nodes[id].is(ir::OpClass::VIEW); }

  void link(const ir::Uses& uses) {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      for (const ValueId input : ir::connected(graph_.nodes[id].inputs)) {
        const NodeId producer = uses.producer[input];
        if (producer == kNone) continue;
        if (is_view(producer)) {
          for (const Link& behind : sources_[producer]) sources_[id].push_back({behind.node, false});
        } else {
          sources_[id].push_back({producer, true});
        }
      }
      if (is_view(id)) continue;
      for (const Link& source : sources_[id]) sinks_[source.node].push_back({id, source.is_direct});
    }
  }

  /// Sorts the pieces and the other nodes topologically, staying close to the graph's own order.
  void order(std::vector<NodeSet> units) {
    std::vector<int> unit_of(graph_.nodes.size(), kNone);
    for (int unit = 0; unit < std::ssize(units); ++unit) {
      for (const NodeId id : units[unit]) unit_of[id] = unit;
    }
    const size_t piece_count = units.size();
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (unit_of[id] != kNone || is_view(id)) continue;
      unit_of[id] = static_cast<int>(units.size());
      units.push_back({id});
    }

    std::vector<int> waiting(units.size());
    std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;  // each unit by its last node
    for (int unit = 0; unit < std::ssize(units); ++unit) {
      for (const NodeId id : units[unit]) {
        for (const Link& source : sources_[id]) waiting[unit] += unit_of[source.node] != unit ? 1 : 0;
      }
      if (waiting[unit] == 0) ready.push(units[unit].back());
    }
    position_.resize(graph_.nodes.size(), kNone);
    while (!ready.empty()) {
      const int unit = unit_of[ready.top()];
      ready.pop();
      for (const NodeId id : units[unit]) {
        position_[id] = static_cast<int>(kernels_.size());
        for (const Link& sink : sinks_[id]) {
          const int next = unit_of[sink.node];
          if (next != unit && --waiting[next] == 0) ready.push(units[next].back());
        }
      }
      kernels_.push_back(units[unit]);
      is_loop_.push_back(static_cast<size_t>(unit) >= piece_count);
    }
    expect(kernels_.size() == units.size(), "the chosen pieces form a cycle");
  }

  /// The latest position that the kernel at `from` reads from, or the earliest that reads from it; else kNone.
  int nearest(int from, const std::vector<std::vector<Link>>& links) const {
    int found = kNone;
    for (const NodeId id : kernels_[from]) {
      for (const Link& link : links[id]) {
        const int at = position_[link.node];
        if (at != from && (found == kNone || std::abs(at - from) < std::abs(found - from))) found = at;
      }
    }
    return found;
  }

  bool try_join(int from, int into) {
    if (into == kNone || into == from || kernels_[from].empty() || !is_loop_[from] || !is_loop_[into]) return false;
    if (kernels_[from].size() + kernels_[into].size() > kMostLoopNodes) return false;
    if (graph_.nodes[kernels_[from][0]].engines != graph_.nodes[kernels_[into][0]].engines) return false;
    for (const NodeId id : kernels_[from]) {
      for (const Link& link : (into < from ? sources_ : sinks_)[id]) {
        const int at = position_[link.node];
        const bool is_crossed = at != from && (into < from ? at > into : at < into);
        if (is_crossed || (at == into && !link.is_direct)) return false;
      }
    }
    NodeSet joined;
    std::ranges::merge(kernels_[from], kernels_[into], std::back_inserter(joined));
    if (!fusion::loop_shape(graph_, joined)) return false;
    for (const NodeId id : std::exchange(kernels_[from], {})) position_[id] = into;
    kernels_[into] = std::move(joined);
    return true;
  }

  int join_sources() {
    int count = 0;
    for (int at = 0; at < std::ssize(kernels_); ++at) count += try_join(at, nearest(at, sources_)) ? 1 : 0;
    return count;
  }

  int join_sinks() {
    int count = 0;
    for (int at = static_cast<int>(kernels_.size()); at-- > 0;) count += try_join(at, nearest(at, sinks_)) ? 1 : 0;
    return count;
  }

  /// Loops that read the whole of one value can share the reading.
  int join_siblings() {
    int count = 0;
    std::vector<NodeId> last_reader(graph_.values.size(), kNone);
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const ir::Node& node = graph_.nodes[id];
      if (is_view(id) || !is_loop_[position_[id]]) continue;
      for (const ValueId input : ir::connected(node.inputs)) {
        if (!node.is(ops::kReduction) && graph_[input].dims != graph_[node.outputs[0]].dims) continue;
        const NodeId other = std::exchange(last_reader[input], id);
        if (other == kNone) continue;
        count += try_join(position_[id], position_[other]) || try_join(position_[other], position_[id]) ? 1 : 0;
      }
    }
    return count;
  }

  /// At least as many as the kernel at `at` loads and stores.
  size_t tensor_count(int at) const {
    const NodeSet& nodes = kernels_[at];
    const auto is_made_inside = [&](ValueId value) {
      return std::ranges::any_of(nodes, [&](NodeId id) { return graph_.nodes[id].outputs[0] == value; });
    };
    size_t count = 0;
    for (const NodeId id : nodes) {
      for (const ValueId input : ir::connected(graph_.nodes[id].inputs)) {
        count += graph_[input].is_constant() || is_made_inside(input) ? 0 : 1;
      }
      const bool is_read_outside =
          std::ranges::any_of(sinks_[id], [&](const Link& sink) { return position_[sink.node] != at; });
      count += is_read_outside || graph_[graph_.nodes[id].outputs[0]].is_argument() ? 1 : 0;
    }
    return count;
  }

  /// Loops that read only arguments stay among themselves, so that `prepare` can still run those of the weights once.
  void join_small_loops() {
    std::map<std::pair<Dims, bool>, int> latest;
    for (int at = 0; at < std::ssize(kernels_); ++at) {
      const std::optional<fusion::Shape> shape = fusion::loop_shape(graph_, kernels_[at]);
      if (!is_loop_[at] || !shape || shape->row_axes != 0 || volume(shape->extents) > kLargestSmallLoop) continue;
      int& earlier = latest.try_emplace({shape->extents, nearest(at, sources_) == kNone}, at).first->second;
      if (tensor_count(earlier) + tensor_count(at) <= kMostJoinedTensors) {
        if (try_join(at, earlier)) continue;
        try_join(earlier, at);
      }
      earlier = at;
    }
  }

  const ir::Graph& graph_;
  std::vector<std::vector<Link>> sources_;
  std::vector<std::vector<Link>> sinks_;
  std::vector<NodeSet> kernels_;
  std::vector<bool> is_loop_;  ///< for each position
  std::vector<int> position_;  ///< for each node
};

}  // namespace

std::vector<NodeSet> schedule(const Placement& placement, const std::vector<NodeSet>& pieces, SmallLoops small_loops) {
  return Scheduler(placement, pieces).run(small_loops);
}

}  // namespace opgraph::plan
