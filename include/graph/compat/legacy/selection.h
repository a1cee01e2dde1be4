// v0.x: choosing among plans by building, timing, remembering and barring them. A predicate returns true to drop one.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "plan.h"

namespace cudnn_frontend {

using executionPlans_t = std::vector<ExecutionPlan>;
using Predicate = std::function<bool(const ExecutionPlan&)>;
using GeneratorSource = std::function<EngineConfigList(OperationGraph&)>;

/// All three time a plan as `Graph::autotune` does.
enum class CudnnFindSamplingTechnique {
  CUDNN_FIND_SAMPLE_ONCE,
  CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE,
  CUDNN_FIND_SAMPLE_TILL_STABLE
};

/// The first `most` plans that run, fastest first. It writes the outputs, and the pack's workspace must suit each plan.
template <CudnnFindSamplingTechnique kTechnique>
executionPlans_t time_sorted_plan(const opgraph::Handle& handle, executionPlans_t plans, const VariantPack& pack,
                                  uint64_t most = 1000) {
  executionPlans_t sorted;
  for (ExecutionPlan& plan : plans) {
    if (sorted.size() == most) break;
    float time = 0;
    if (opgraph::legacy::measure(handle, &plan.data(), &pack.data(), time).is_bad()) continue;
    plan.setExecutionTime(time);
    const auto is_slower = [&](const auto& other) { return other.getExecutionTime() > time; };
    sorted.insert(std::find_if(sorted.begin(), sorted.end(), is_slower), plan);
  }
  return sorted;
}

/// Plans by their graphs' feature vectors. Any number of threads may use it at once.
class ExecutionPlanCache {
 public:
  explicit ExecutionPlanCache(std::string name) : name_(std::move(name)) {}

  const std::string& get_name() const { return name_; }

  /// The first plan for a graph stays, so that a pointer to it is good for as long as the cache lives.
  void add_plan_to_cache(const OperationGraph& graph, const ExecutionPlan& plan) {
    const std::lock_guard<std::mutex> lock(mutex_);
    std::optional<ExecutionPlan>& kept = entries_[graph.getFeatureVector()].plan;
    if (!kept) kept = plan;
  }

  bool get_plan_from_cache(const OperationGraph& graph, const ExecutionPlan*& plan) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = entries_.find(graph.getFeatureVector());
    plan = found != entries_.end() && found->second.plan ? &*found->second.plan : nullptr;
    return plan != nullptr;
  }

  /// Counts a win for the plan with this tag, and tells whether it has now won often enough.
  bool is_fastest_plan_stable(const OperationGraph& graph, const std::string& tag) {
    const std::lock_guard<std::mutex> lock(mutex_);
    return ++entries_[graph.getFeatureVector()].win_counts[tag] >= saturation_count_;
  }

  void set_saturation_count(int32_t count) {
    const std::lock_guard<std::mutex> lock(mutex_);
    saturation_count_ = count;
  }

 private:
  struct Entry {
    std::optional<ExecutionPlan> plan;
    std::map<std::string, int64_t> win_counts;
  };

  std::string name_;
  mutable std::mutex mutex_;
  std::map<feature_vector_t, Entry> entries_;
  int32_t saturation_count_ = 1;
};

class EngineConfigGenerator {
 public:
  EngineConfigGenerator(size_t count, const GeneratorSource* sources) : sources_(sources, sources + count) {}

  /// The sources' lists, joined.
  EngineConfigList generate_engine_config(OperationGraph graph) const {
    EngineConfigList configs;
    for (const GeneratorSource& source : sources_) {
      for (const ManagedOpaqueDescriptor& config : source(graph)) configs.push_back(config);
    }
    return configs;
  }

  /// The first `most` plans that build and are not dropped.
  executionPlans_t cudnnGetPlan(const opgraph::Handle& /*handle*/, const OperationGraph& graph,
                                const Predicate& should_drop = {}, size_t most = 1000) const {
    executionPlans_t plans;
    ExecutionPlan::Data draft;
    draft.tag = graph.getTag();
    for (const ManagedOpaqueDescriptor& config : generate_engine_config(graph)) {
      if (plans.size() == most) break;
      draft.config = config;
      const ExecutionPlan plan(draft);
      if (plan.get_status() == CUDNN_STATUS_SUCCESS && !(should_drop && should_drop(plan))) plans.push_back(plan);
    }
    return plans;
  }
  executionPlans_t cudnnGetPlan(const opgraph::Handle& handle, const OperationGraph& graph, size_t most) const {
    return cudnnGetPlan(handle, graph, {}, most);
  }

  template <CudnnFindSamplingTechnique kTechnique>
  executionPlans_t cudnnFindPlan(const opgraph::Handle& handle, const OperationGraph& graph, const VariantPack& pack,
                                 const Predicate& should_drop = {}) const {
    return time_sorted_plan<kTechnique>(handle, cudnnGetPlan(handle, graph, should_drop), pack);
  }

  /// The fastest plan, which the cache takes once it has won often enough.
  template <CudnnFindSamplingTechnique kTechnique>
  ExecutionPlan cudnnFindPlanAndCache(const opgraph::Handle& handle, const OperationGraph& graph,
                                      const VariantPack& pack, ExecutionPlanCache& cache,
                                      const Predicate& should_drop = {}) const {
    const executionPlans_t plans = cudnnFindPlan<kTechnique>(handle, graph, pack, should_drop);
    if (plans.empty()) {
      ExecutionPlan::Data none;
      none.refuse(error_code_t::GRAPH_NOT_SUPPORTED, "no plan passed the predicate and ran on the variant pack");
      opgraph::compat::report(nullptr, none.status);
      return ExecutionPlan(none);
    }
    if (cache.is_fastest_plan_stable(graph, plans.front().getTag())) cache.add_plan_to_cache(graph, plans.front());
    return plans.front();
  }

 private:
  std::vector<GeneratorSource> sources_;
};

/// Reads an errata file into an nlohmann::json: that of CUDNN_ERRATA_JSON_FILE, or else `path`. False if there is none.
template <class Json>
bool load_from_config(Json& errata, const std::string& path) {
  std::string text;
  opgraph::compat::report(nullptr, opgraph::legacy::read_errata(path, text));
  if (!text.empty()) errata = Json::parse(text);
  return !text.empty();
}

/// Whether a rule bars the plan with this tag, and `is_barred()` agrees.
template <class Function, class Json>
bool check_errata(const Json& errata, const std::string& tag, const opgraph::Handle& /*handle*/, Function is_barred) {
  bool is_matched = false;
  opgraph::compat::report(nullptr, opgraph::legacy::match_errata(errata.dump(), tag, nullptr, is_matched));
  return is_matched && is_barred();
}

/// The same, but a rule's shapes must also be those of the graph's convolution.
template <class Function, class Json>
bool check_errata(const Json& errata, const std::string& tag, const opgraph::Handle& /*handle*/,
                  const OperationGraph& graph, Function is_barred) {
  bool is_matched = false;
  opgraph::compat::report(nullptr, opgraph::legacy::match_errata(errata.dump(), tag, &graph.data(), is_matched));
  return is_matched && is_barred();
}

}  // namespace cudnn_frontend
