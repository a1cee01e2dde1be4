#include "engines/cudnn/kernel.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/hash.h"
#include "core/log.h"
#include "cuda/graphs.h"

namespace opgraph::cudnn {
namespace {

/// A stored plan names its tensors by uid. Those depend on how the graph was spelt, down to the order in which the
/// compiler evaluates arguments, so an artifact starts with this.
std::string stamp_of(const std::vector<Binding>& bindings) {
  std::string text;
  for (const Binding& binding : bindings)
    append_all(text, binding.uid, ' ', static_cast<int>(binding.source), ' ', to_hex(binding.detail), ';');
  return to_hex(hash_bytes(text));
}

class Kernel final : public plan::Kernel {
 public:
  Kernel(const OperationGraph& graph, Descriptor plan, bool is_compiled, bool has_device)
      : plan_(std::move(plan)),
        has_device_(has_device),
        is_compiled_(is_compiled),
        bindings_(graph.bindings()),
        workspace_byte_offset_(graph.scratch_byte_size()),
        workspace_byte_size_(plan_.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)) {}

  /// cuDNN unloads the plan's code, which would end a capture that is under way.
  ~Kernel() override {
    if (has_device_) while_destroyed_.emplace();
  }

  int64_t scratch_byte_size() const override { return workspace_byte_offset_ + workspace_byte_size_; }
  void load() const override { current_handle(); }

  std::string artifact() const override {
    if (!is_compiled_) return {};
    try {
      return stamp_of(bindings_) + plan_.get_text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
    } catch (const Error&) {
      return {};  // some of cuDNN's engines cannot be serialized
    }
  }

  void launch(const plan::Launch& launch) const override {
    auto* const stream = static_cast<CUstream>(launch.stream);
    Handle& handle = current_handle(cuda::capturing_graph(stream) != nullptr);
    const std::scoped_lock lock(mutex_, handle.mutex);
    check(library().cudnnSetStream(handle.raw, stream), "set the stream");
    check(library().cudnnBackendExecute(handle.raw, plan_.raw(), pack_for(launch).raw()), "run a plan");
  }

 private:
  void* address(const Binding& binding, const plan::Launch& launch) const {
    if (binding.source == Binding::Source::ARGUMENT) return launch.arguments[binding.detail];
    if (binding.source == Binding::Source::SCRATCH) return static_cast<char*>(launch.scratch) + binding.detail;
    return const_cast<uint64_t*>(&binding.detail);
  }

  /// A pack holds nothing but addresses, so the last one serves while they stay the same.
  const Descriptor& pack_for(const plan::Launch& launch) const {
    if (pack_ && launch.scratch == packed_scratch_ && std::ranges::equal(launch.arguments, packed_arguments_)) {
      return *pack_;
    }
    std::vector<int64_t> uids;
    std::vector<void*> addresses;
    for (const Binding& binding : bindings_) {
      uids.push_back(binding.uid);
      addresses.push_back(address(binding, launch));
    }
    void* workspace = static_cast<char*>(launch.scratch) + workspace_byte_offset_;
    const Descriptor pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
                                .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
                                .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
                                .finalize("bind the buffers");
    packed_scratch_ = launch.scratch;
    packed_arguments_.assign(launch.arguments.begin(), launch.arguments.end());
    return pack_.emplace(pack);
  }

  std::optional<cuda::RelaxedCapture> while_destroyed_;
  Descriptor plan_;
  bool has_device_;
  bool is_compiled_;  ///< at run time, so that the plan's JSON holds its code
  std::vector<Binding> bindings_;
  int64_t workspace_byte_offset_;  ///< cuDNN's own workspace follows the graph's scratch tensors
  int64_t workspace_byte_size_;

  mutable std::mutex mutex_;  ///< cuDNN does not promise that threads may run one plan at once
  mutable std::optional<Descriptor> pack_;
  mutable std::vector<void*> packed_arguments_;
  mutable void* packed_scratch_ = nullptr;
};

/// Whether this thread has a context on a GPU like `device`.
bool is_at_hand(const Device& device) {
  try {
    const cuda::Driver& driver = cuda::driver();
    CUdevice current = 0;
    int major = 0;
    int minor = 0;
    if (driver.cuCtxGetDevice(&current) != CUDA_SUCCESS) return false;
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, current);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, current);
    return major * 10 + minor == device.sm_version;
  } catch (const Error&) {
    return false;
  }
}

/// What cuDNN needs to plan for a GPU that is not there. What a Device does not record is as on data-centre GPUs.
Descriptor describe_device(const Device& device) {
  const std::string json = concat(
      R"({"cudnnVersion":)", library().cudnnGetVersion(), R"(,"schemaVersion":4,"deviceVer":)", device.sm_version * 10,
      R"(,"multiProcessorCount":)", device.core_count, R"(,"maxSharedMemoryPerBlockOptin":)",
      device.shared_memory_byte_size, R"(,"l2CacheSize":)", device.cache_byte_size,
      R"(,"driverVer":13000,"deviceName":"NVIDIA GPU","cudaDeviceId":0,"pciDeviceId":0,"isTccDriver":0,)"
      R"("supportCoopLaunch":1,"warpSize":32,"maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],)"
      R"("regsPerBlock":65536,"maxRegistersPerSM":65536,"maxSharedMemoryPerBlock":49152,)"
      R"("reservedSharedMemoryPerBlock":1024,"maxCtasPerSM":32,"maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,)"
      R"("totalGlobalMem":85017493504,"smClockRateKHz":1980000,"memClockRateKHz":2619000})");
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::string_view(json))
      .finalize("describe the device");
}

Descriptor engine_of(const Descriptor& configuration) {
  return configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
}

bool counts(const Descriptor& configuration, const Choice& choice) {
  const auto is_allowed = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && choice.may_use_tensor_cores) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && choice.may_be_nondeterministic);
  };
  // A later cuDNN may know more notes than this header does.
  return std::ranges::all_of(
      engine_of(configuration).get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 32), is_allowed);
}

bool compiles_at_run_time(const Descriptor& configuration) {
  const auto notes = engine_of(configuration).get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, 32);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) != 0;
}

std::vector<Descriptor> configurations(const Descriptor& operations, cudnnBackendHeurMode_t mode,
                                       const std::optional<Descriptor>& absent_device) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (absent_device) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *absent_device);
  heuristics.finalize("find an engine");
  return heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                              heuristics.part_count(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

/// Nothing if cuDNN refuses, as it may for a configuration that it listed or for another version's JSON.
std::optional<Descriptor> try_finalize(Descriptor& plan) {
  try {
    return plan.finalize("build a plan");
  } catch (const Error& error) {
    log_line(LogLevel::INFO, error.what());
    return std::nullopt;
  }
}

}  // namespace

std::shared_ptr<const plan::Kernel> make_kernel(const OperationGraph& graph, const Choice& choice, const Device& device,
                                                std::string_view artifact) {
  const bool has_device = is_at_hand(device);
  if (const std::string stamp = stamp_of(graph.bindings()); has_device && artifact.starts_with(stamp)) {
    artifact.remove_prefix(stamp.size());
    Handle& handle = current_handle();
    const std::lock_guard lock(handle.mutex);
    const auto plan = try_finalize(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                       .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle.raw)
                                       .set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, artifact));
    if (plan) return std::make_shared<Kernel>(graph, *plan, true, has_device);
  }

  Descriptor operations(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (has_device) operations.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, current_handle().raw);
  operations.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations()).finalize("take the graph");
  const std::optional absent_device = has_device ? std::nullopt : std::optional(describe_device(device));
  int64_t rank = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : configurations(operations, mode, absent_device)) {
      if (!counts(configuration, choice) || rank++ < choice.rank) continue;
      const auto plan = try_finalize(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                         .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration));
      if (plan) return std::make_shared<Kernel>(graph, *plan, compiles_at_run_time(configuration), has_device);
    }
  }
  decline("cuDNN ", library_version(), " has no configuration of rank ", choice.rank, " that builds");
}

}  // namespace opgraph::cudnn
