// v0.x: execution plans, variant packs, and running one on the other.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "engine.h"

namespace opgraph::legacy {

/// The raw descriptor of a plan. Its type picks the overloads below rather than cuDNN's own functions.
struct RawPlan {
  Descriptor* descriptor;

  [[deprecated("cuDNN itself cannot run opgraph's plan: pass get_raw_desc() straight to cudnnBackendExecute")]]
  operator void*() const {
    return descriptor;
  }
};

// They are found by their arguments, so they add nothing to the global name: `&cudnnBackendExecute` is still cuDNN's.
// `handle` is a cudnnHandle_t or an opgraph::Handle.

template <class AnyHandle>
cudnnStatus_t cudnnBackendExecute(AnyHandle&& handle, RawPlan plan, Descriptor* pack) {
  return compat::cudnn_status(execute(handle, plan.descriptor, pack));
}

template <class AnyHandle>
cudnnStatus_t cudnnBackendExecute(AnyHandle&& handle, Descriptor* plan, Descriptor* pack) {
  return compat::cudnn_status(execute(handle, plan, pack));
}

template <class AnyHandle>
cudnnStatus_t cudnnBackendPopulateCudaGraph(AnyHandle&& handle, RawPlan plan, Descriptor* pack, CUgraph_st* graph) {
  return compat::cudnn_status(populate_cuda_graph(handle, plan.descriptor, pack, graph));
}

template <class AnyHandle>
cudnnStatus_t cudnnBackendUpdateCudaGraph(AnyHandle&& handle, RawPlan plan, Descriptor* pack, CUgraph_st* graph) {
  return compat::cudnn_status(update_cuda_graph(handle, plan.descriptor, pack, graph));
}

// cuDNN would take one of these descriptors for its own, and crash.
template <class... Arguments>
void cudnnBackendGetAttribute(Descriptor* not_cudnns, Arguments&&...) = delete;
template <class... Arguments>
void cudnnBackendGetAttribute(RawPlan not_cudnns, Arguments&&...) = delete;

}  // namespace opgraph::legacy

namespace cudnn_frontend {

class ExecutionPlan : public opgraph::compat::Product<opgraph::legacy::PlanDescriptor> {
 public:
  using Product::Product;

  opgraph::legacy::RawPlan get_raw_desc() const { return {Product::get_raw_desc()}; }

  int64_t getWorkspaceSize() const { return data().workspace_byte_size; }
  /// The graph's tag, the engine and its knob: "ConvFwd_eng0_k24=1".
  const std::string& getTag() const { return data().tag; }
  /// In milliseconds, once the plan has been timed.
  float getExecutionTime() const { return time_; }
  void setExecutionTime(float time) { time_ = time; }

  const std::vector<cudnnBackendNumericalNote_t>& getNumericNotes() const { return numerical_notes_; }
  const std::vector<cudnnBackendBehaviorNote_t>& getBehaviorNotes() const { return behavior_notes_; }
  const std::vector<cudnnBackendNumericalNote_t>& getAllNumericNotes() const { return numerical_notes_; }
  const std::vector<cudnnBackendBehaviorNote_t>& getAllBehaviorNotes() const { return behavior_notes_; }

  /// It holds native code: trust it as you would a shared library.
  std::string getJsonRepresentation() const {
    std::string text;
    opgraph::compat::report(this, data().to_json(text));
    return text;
  }

 private:
  template <class Theirs, class Ours>
  static std::vector<Theirs> in_c(const std::vector<Ours>& notes) {
    std::vector<Theirs> converted;
    for (const Ours note : notes) converted.push_back(opgraph::compat::Either<Ours, Theirs>(note));
    return converted;
  }

  float time_ = 0;
  std::vector<cudnnBackendNumericalNote_t> numerical_notes_ =
      in_c<cudnnBackendNumericalNote_t>(data().choice.numerical_notes);
  std::vector<cudnnBackendBehaviorNote_t> behavior_notes_ =
      in_c<cudnnBackendBehaviorNote_t>(data().choice.behavior_notes);
};

class ExecutionPlanBuilder : public opgraph::compat::Builder<ExecutionPlanBuilder, ExecutionPlan> {
 public:
  /// Only `loadFromJson` needs it: a config is already for one device.
  ExecutionPlanBuilder& setHandle(const opgraph::Handle& handle) { return set(draft_.handle, handle); }
  ExecutionPlanBuilder& setEngineConfig(const EngineConfig& config) {
    return setEngineConfig(config.get_desc(), config.getTag());
  }
  ExecutionPlanBuilder& setEngineConfig(const ManagedOpaqueDescriptor& config, const std::string& graph_tag = {}) {
    draft_.json.reset();
    return set(draft_.config, config).set(draft_.tag, graph_tag);
  }
  /// All plans share one cache.
  ExecutionPlanBuilder& setKernelCache(const std::shared_ptr<opgraph::KernelCache>& /*cache*/) { return *this; }

  /// In place of `build`.
  ExecutionPlan&& loadFromJson(const std::string& text) { return set(draft_.json, text).build(); }
};

class VariantPack : public opgraph::compat::Product<opgraph::legacy::PackDescriptor> {
 public:
  using Product::Product;
};

/// A tensor that is passed by value takes a host pointer. Ids that a plan does not need are ignored.
class VariantPackBuilder : public opgraph::compat::Builder<VariantPackBuilder, VariantPack> {
 public:
  VariantPackBuilder& setWorkspacePointer(void* workspace) { return set(draft_.workspace, workspace); }
  VariantPackBuilder& setDataPointers(int64_t count, void* const* pointers) {
    if (draft_.can_read(count, pointers)) draft_.pointers.assign(pointers, pointers + count);
    return *this;
  }
  VariantPackBuilder& setUids(int64_t count, const int64_t* ids) {
    if (draft_.can_read(count, ids)) draft_.ids.assign(ids, ids + count);
    return *this;
  }
  /// Pairs of an id and a pointer.
  template <class Pairs = std::set<std::pair<uint64_t, void*>>>
  VariantPackBuilder& setDataPointers(const Pairs& pairs) {
    draft_.ids.clear();
    draft_.pointers.clear();
    for (const auto& [id, pointer] : pairs) {
      draft_.ids.push_back(static_cast<int64_t>(id));
      draft_.pointers.push_back(pointer);
    }
    return *this;
  }
};

using ExecutionPlan_v8 = ExecutionPlan;
using ExecutionPlanBuilder_v8 = ExecutionPlanBuilder;
using VariantPack_v8 = VariantPack;
using VariantPackBuilder_v8 = VariantPackBuilder;

/// Why this thread's last failing `cudnnBackendExecute` failed.
inline std::string getLastExecutionError() { return opgraph::legacy::last_failure(); }

/// Always fails: the layout is cuDNN's secret, and no plan asks for it.
template <class... Buffers>
cudnnStatus_t cudnnReorderFilterAndBiasInt8x32(const opgraph::Handle& /*handle*/, const Tensor& /*filter*/,
                                               const ConvDesc& /*convolution*/, Buffers... /*buffers*/) {
  set_error_and_throw_exception(nullptr, CUDNN_STATUS_NOT_SUPPORTED,
                                "the reordered layout INT8x32 is private to cuDNN; pass the filter and the bias as "
                                "they are, with no setReorderType");
  return CUDNN_STATUS_NOT_SUPPORTED;
}

}  // namespace cudnn_frontend
