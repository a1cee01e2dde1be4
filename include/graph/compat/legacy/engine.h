// v0.x: engine configs, from an engine's number or from the heuristics, and filters on them.
#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <vector>

#include "operation.h"

namespace cudnn_frontend {

using EngineConfigList = std::vector<ManagedOpaqueDescriptor>;

class Engine : public opgraph::compat::Product<opgraph::legacy::EngineDescriptor> {
 public:
  /// An engine has one knob, KERNEL_CFG: the rank of a plan.
  class Knob {
   public:
    explicit Knob(int64_t max) : max_(max) {}

    cudnnBackendKnobType_t getKnobType() const { return CUDNN_KNOB_TYPE_KERNEL_CFG; }
    int64_t getMinValue() const { return 0; }
    int64_t getMaxValue() const { return max_; }
    int64_t getStride() const { return 1; }
    /// -1 until one is made, which picks the best plan.
    int64_t getChoice() const { return choice_; }
    void setChoice(int64_t choice) { choice_ = choice; }
    std::string describe() const { return "knob KERNEL_CFG, from 0 to " + std::to_string(max_); }

   private:
    int64_t max_;
    int64_t choice_ = -1;
  };

  using Product::Product;

  const std::string& getTag() const { return data().tag; }
  std::vector<Knob>& getSupportedKnobs() { return knobs_; }
  const std::vector<Knob>& getFinalizedKnobs() const { return knobs_; }

 private:
  std::vector<Knob> knobs_{Knob(data().last_kernel_config)};
};

class EngineBuilder : public opgraph::compat::Builder<EngineBuilder, Engine> {
 public:
  EngineBuilder& setOperationGraph(const OperationGraph& graph) { return set(draft_.graph, graph.get_desc()); }
  EngineBuilder& setOperationGraph(const ManagedOpaqueDescriptor& graph) { return set(draft_.graph, graph); }
  EngineBuilder& setGlobalEngineIdx(int64_t index) { return set(draft_.index, index); }
};

class EngineConfig : public opgraph::compat::Product<opgraph::legacy::ConfigDescriptor> {
 public:
  using Product::Product;

  const std::string& getTag() const { return data().tag; }
};

class EngineConfigBuilder : public opgraph::compat::Builder<EngineConfigBuilder, EngineConfig> {
 public:
  EngineConfigBuilder& setEngine(const Engine& engine) {
    for (const Engine::Knob& knob : engine.getFinalizedKnobs()) {
      draft_.kernel_config = knob.getChoice() == -1 ? 0 : knob.getChoice();
    }
    return set(draft_.engine, engine.get_desc());
  }
};

class EngineHeuristics : public opgraph::compat::Product<opgraph::legacy::HeuristicsDescriptor> {
 public:
  using Product::Product;

  int64_t getEngineConfigCount() const { return static_cast<int64_t>(data().configs.size()); }
  /// The best `count`, or as many as there are.
  EngineConfigList& getEngineConfig(int64_t count = 1) {
    const auto best = data().configs.begin();
    configs_.assign(best, best + std::clamp<int64_t>(count, 0, getEngineConfigCount()));
    return configs_;
  }

 private:
  EngineConfigList configs_;
};

class EngineHeuristicsBuilder : public opgraph::compat::Builder<EngineHeuristicsBuilder, EngineHeuristics> {
 public:
  EngineHeuristicsBuilder& setOperationGraph(const OperationGraph& graph) {
    return set(draft_.graph, graph.get_desc());
  }
  EngineHeuristicsBuilder& setOperationGraph(const ManagedOpaqueDescriptor& graph, const std::string& /*tag*/ = {}) {
    return set(draft_.graph, graph);
  }
  EngineHeuristicsBuilder& setHeurMode(HeurMode_t mode) { return set(draft_.mode, mode); }
  EngineHeuristicsBuilder& setHeurMode(cudnnBackendHeurMode_t mode) {
    return set(draft_.mode, opgraph::compat::AnyHeurMode(mode == CUDNN_HEUR_MODE_INSTANT ? CUDNN_HEUR_MODE_A : mode));
  }
  EngineHeuristicsBuilder& setSMCount(int32_t count) { return set(draft_.sm_count, count); }
  /// Plans for this device, which need not be present, rather than for the handle's.
  EngineHeuristicsBuilder& setDeviceProperties(const std::shared_ptr<const opgraph::DeviceProperties>& device) {
    return set(draft_.device, device);
  }
};

class EngineFallbackList : public EngineHeuristics {
 public:
  using EngineHeuristics::EngineHeuristics;

  EngineConfigList& getFallbackList() { return fallbacks_; }

 private:
  EngineConfigList fallbacks_ = data().configs;
};

class EngineFallbackListBuilder : public opgraph::compat::Builder<EngineFallbackListBuilder, EngineFallbackList> {
 public:
  EngineFallbackListBuilder() { draft_.mode = HeurMode_t::FALLBACK; }

  EngineFallbackListBuilder& setOperationGraph(const OperationGraph& graph) {
    return set(draft_.graph, graph.get_desc());
  }
  /// The graph says all that this would.
  EngineFallbackListBuilder& setOperation(opgraph::compat::AnyDescriptorType /*kind*/) { return *this; }
};

using Engine_v8 = Engine;
using EngineBuilder_v8 = EngineBuilder;
using EngineConfig_v8 = EngineConfig;
using EngineConfigBuilder_v8 = EngineConfigBuilder;
using EngineHeuristics_v8 = EngineHeuristics;
using EngineHeuristicsBuilder_v8 = EngineHeuristicsBuilder;
using EngineFallbackList_v8 = EngineFallbackList;
using EngineFallbackListBuilder_v8 = EngineFallbackListBuilder;

// Filters. Each returns true to drop a config.

inline bool AllowAll(cudnnBackendDescriptor_t /*config*/) { return false; }
inline bool allowAllConfig(cudnnBackendDescriptor_t /*config*/) { return false; }

template <cudnnBackendNumericalNote_t kNote>
bool hasNumericalNote(cudnnBackendDescriptor_t config) {
  const auto& notes = opgraph::legacy::PlanChoice::of(static_cast<OpaqueBackendPointer*>(config)).numerical_notes;
  return std::count(notes.begin(), notes.end(), NumericalNote_t(opgraph::compat::AnyNumericalNote(kNote))) > 0;
}

template <cudnnBackendBehaviorNote_t kNote>
bool hasBehaviorNote(cudnnBackendDescriptor_t config) {
  const auto& notes = opgraph::legacy::PlanChoice::of(static_cast<OpaqueBackendPointer*>(config)).behavior_notes;
  return std::count(notes.begin(), notes.end(), BehaviorNote_t(opgraph::compat::AnyBehaviorNote(kNote))) > 0;
}

using ConfigFilter = std::function<bool(cudnnBackendDescriptor_t)>;

/// Moves the configs that are kept to the end of `to`.
inline void filter(EngineConfigList& from, EngineConfigList& to, const ConfigFilter& should_drop) {
  const EngineConfigList all = std::exchange(from, {});
  for (const ManagedOpaqueDescriptor& config : all) (should_drop(config.get()) ? from : to).push_back(config);
}

}  // namespace cudnn_frontend

namespace opgraph::compat {

/// An unknown name gives a mode that the heuristics refuse.
inline HeurMode heuristic_mode(const std::string& name) {
  if (name == "heuristics_instant" || name == "heuristics_mode_a") return HeurMode::A;
  if (name == "heuristics_mode_b") return HeurMode::B;
  return name == "heuristics_fallback" ? HeurMode::FALLBACK : static_cast<HeurMode>(-1);
}

}  // namespace opgraph::compat

namespace cudnn_frontend {

/// Appends the configs of each mode in turn. It throws nothing: a mode that fails gives its status, and ends the list
/// unless `should_evaluate_all`.
inline std::vector<cudnnStatus_t> get_heuristics_list(const std::vector<HeurMode_t>& modes, const OperationGraph& graph,
                                                      const ConfigFilter& should_drop, EngineConfigList& configs,
                                                      bool should_evaluate_all = false, int32_t sm_count = -1,
                                                      std::shared_ptr<const opgraph::DeviceProperties> device = {}) {
  EngineHeuristics::Data draft;
  draft.graph = graph.get_desc();
  draft.sm_count = sm_count;
  draft.device = std::move(device);
  std::vector<cudnnStatus_t> statuses;
  for (const HeurMode_t mode : modes) {
    draft.mode = mode;
    EngineHeuristics heuristics(draft);
    filter(heuristics.getEngineConfig(heuristics.getEngineConfigCount()), configs, should_drop);
    statuses.push_back(heuristics.get_status());
    if (statuses.back() != CUDNN_STATUS_SUCCESS && !should_evaluate_all) break;
  }
  return statuses;
}

template <class Names = std::initializer_list<std::string>,
          class = decltype(opgraph::compat::heuristic_mode(*std::declval<Names>().begin()))>
std::vector<cudnnStatus_t> get_heuristics_list(const Names& names, const OperationGraph& graph,
                                               const ConfigFilter& should_drop, EngineConfigList& configs,
                                               bool should_evaluate_all = false, int32_t sm_count = -1,
                                               const std::shared_ptr<const opgraph::DeviceProperties>& device = {}) {
  std::vector<HeurMode_t> modes;
  for (const auto& name : names) modes.push_back(opgraph::compat::heuristic_mode(name));
  return get_heuristics_list(modes, graph, should_drop, configs, should_evaluate_all, sm_count, device);
}

template <size_t kCount>
std::vector<cudnnStatus_t> get_heuristics_list(std::array<std::string, kCount> names, const OperationGraph& graph,
                                               const ConfigFilter& should_drop, EngineConfigList& configs,
                                               bool should_evaluate_all = false) {
  return get_heuristics_list(std::vector(names.begin(), names.end()), graph, should_drop, configs, should_evaluate_all);
}

template <size_t kCount>
EngineConfigList get_heuristics_list(std::array<cudnnBackendHeurMode_t, kCount> modes, const OperationGraph& graph,
                                     const ConfigFilter& should_drop) {
  EngineConfigList configs;
  for (const cudnnBackendHeurMode_t mode : modes) {
    auto heuristics = EngineHeuristicsBuilder().setOperationGraph(graph).setHeurMode(mode).build();
    filter(heuristics.getEngineConfig(heuristics.getEngineConfigCount()), configs, should_drop);
  }
  return configs;
}

}  // namespace cudnn_frontend
