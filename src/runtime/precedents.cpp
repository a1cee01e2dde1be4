#include "runtime/precedents.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>

#include "core/hash.h"
#include "ir/outline.h"
#include "plan/precedent.h"
#include "runtime/lru_cache.h"

namespace opgraph::runtime {
namespace {

constexpr int64_t kMostFamilies = 256;
constexpr size_t kMostPrecedentsInFamily = 64;
constexpr size_t kMostPrecedentsTried = 4;
/// Beyond this factor in size, other kernels and other cuts may well be better.
constexpr double kLargestSizeRatio = 2;
/// Once a family has code, each new kernel must save this share of the time of all the distinct kernels of a plan.
constexpr double kLeastShareOfNewCode = 0.08;

Dims argument_volumes(const ir::Graph& graph) {
  Dims volumes;
  for (const ir::Value& value : graph.values) {
    if (value.is_argument()) volumes.push_back(volume(value.dims));
  }
  return volumes;
}

/// Of the arguments that differ, the large ones counting most. It is at least 1.
double size_ratio(const Dims& a, const Dims& b) {
  double larger = 1;
  double smaller = 1;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (a[i] == b[i]) continue;
    larger += static_cast<double>(std::max(a[i], b[i]));
    smaller += static_cast<double>(std::min(a[i], b[i]));
  }
  return larger / smaller;
}

/// The precedents for graphs of one outline, on one device. Safe from several threads.
class Family {
 public:
  /// The nearest first.
  std::vector<std::shared_ptr<const plan::Precedent>> near(const Dims& volumes) const {
    const std::scoped_lock lock(cache_mutex());
    std::vector<std::pair<double, size_t>> found;
    for (size_t i = 0; i < members_.size(); ++i) {
      const double ratio = size_ratio(members_[i].volumes, volumes);
      if (ratio <= kLargestSizeRatio) found.emplace_back(ratio, i);
    }
    std::ranges::sort(found);
    found.resize(std::min(found.size(), kMostPrecedentsTried));
    std::vector<std::shared_ptr<const plan::Precedent>> precedents;
    for (const auto& [ratio, index] : found) precedents.push_back(members_[index].precedent);
    return precedents;
  }

  bool is_empty() const {
    const std::scoped_lock lock(cache_mutex());
    return members_.empty();
  }

  void add(Dims volumes, plan::Precedent precedent) const {
    Member member = {std::move(volumes), std::make_shared<const plan::Precedent>(std::move(precedent))};
    Member oldest;  // outlives the lock
    const std::scoped_lock lock(cache_mutex());
    if (members_.size() == kMostPrecedentsInFamily) {
      oldest = std::move(members_.back());
      members_.pop_back();
    }
    members_.insert(members_.begin(), std::move(member));
  }

 private:
  struct Member {
    Dims volumes;
    std::shared_ptr<const plan::Precedent> precedent;
  };

  mutable std::vector<Member> members_;  ///< the latest first
};

std::shared_ptr<const Family> family_of(const Subject& subject, const plan::Policy& policy) {
  static auto& families = *new LruCache<Family>(kMostFamilies);  // never destroyed, as threads may outlive main
  const plan::Target& target = subject.planner->target();
  const Device& device = target.device;
  std::string key = concat(to_hex(hash_bytes(ir::outline(subject.description.graph))), device.label(), device.name,
                           device.core_count, target.should_allow_tf32, policy.should_fuse_anchors,
                           policy.should_prefer_own, subject.description.settings.engines);
  if (auto known = families.find(key)) return known;
  auto family = std::make_shared<const Family>();
  families.insert(std::move(key), family);
  return family;
}

double distinct_time(const plan::Plan& plan) {
  std::unordered_set<uint64_t> ids;
  double time = 0;
  for (const plan::Step& step : plan.steps) time += ids.insert(step.bid.id).second ? step.bid.offer.time : 0;
  return time;
}

}  // namespace

std::vector<plan::Plan> rank_plans(const Subject& subject, const plan::Policy& policy, size_t most_plans) {
  plan::Planner& planner = *subject.planner;
  if (!planner.target().is_dynamic || !policy.known_times.empty()) return planner.rank(policy, most_plans);

  const std::shared_ptr<const Family> family = family_of(subject, policy);
  Dims volumes = argument_volumes(subject.description.graph);
  for (const auto& precedent : family->near(volumes)) {
    std::optional<plan::Plan> followed = precedent->follow(planner, policy);
    if (!followed) continue;
    std::vector<plan::Plan> plans = {std::move(*followed)};
    if (most_plans == 1 || plans.front().is_strict()) return plans;
    plan::Policy strict = policy;
    strict.forbidden_notes.assign(plan::kRiskyNotes.begin(), plan::kRiskyNotes.end());
    try {
      plans.push_back(rank_plans(subject, strict, 1).front());
    } catch (const Error&) {
      return plans;  // the engines that are allowed have no strict plan
    }
    return plans;
  }
  plan::Policy thrifty = policy;
  if (!family->is_empty())
    thrifty.extra_surcharge = kLeastShareOfNewCode * distinct_time(planner.rank(policy, 1).front());
  std::vector<plan::Plan> plans = planner.rank(thrifty, most_plans);
  family->add(std::move(volumes), plan::Precedent(plans.front(), planner));
  return plans;
}

bool are_about_as_large(const ir::Graph& a, const ir::Graph& b) {
  return size_ratio(argument_volumes(a), argument_volumes(b)) <= kLargestSizeRatio;
}

}  // namespace opgraph::runtime
