// What the v0.x builders fill in, and the library's half of them. It names none of cuDNN's types.
//
// A builder sets the leading members of a descriptor. `finalize` checks those and works out the rest, after which the
// descriptor is shared and never changes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/handle.h"

namespace opgraph {

OPGRAPH_ENUM(DescriptorType, NOT_SET, POINTWISE_DESCRIPTOR, CONVOLUTION_DESCRIPTOR, ENGINE_DESCRIPTOR,
             ENGINECFG_DESCRIPTOR, ENGINEHEUR_DESCRIPTOR, EXECUTION_PLAN_DESCRIPTOR, INTERMEDIATE_INFO_DESCRIPTOR,
             KNOB_CHOICE_DESCRIPTOR, KNOB_INFO_DESCRIPTOR, LAYOUT_INFO_DESCRIPTOR,
             OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
             OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, OPERATION_POINTWISE_DESCRIPTOR,
             OPERATION_GEN_STATS_DESCRIPTOR, OPERATIONGRAPH_DESCRIPTOR, VARIANT_PACK_DESCRIPTOR, TENSOR_DESCRIPTOR,
             MATMUL_DESCRIPTOR, OPERATION_MATMUL_DESCRIPTOR, OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR,
             REDUCTION_DESCRIPTOR, OPERATION_REDUCTION_DESCRIPTOR, OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR,
             RESAMPLE_DESCRIPTOR, OPERATION_RESAMPLE_FWD_DESCRIPTOR, OPERATION_RESAMPLE_BWD_DESCRIPTOR,
             OPERATION_CONCAT_DESCRIPTOR, OPERATION_SIGNAL_DESCRIPTOR, OPERATION_NORM_FORWARD_DESCRIPTOR,
             OPERATION_NORM_BACKWARD_DESCRIPTOR, OPERATION_RESHAPE_DESCRIPTOR, RNG_DESCRIPTOR, OPERATION_RNG_DESCRIPTOR,
             OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR, OPERATION_BLOCK_SCALE_QUANTIZE_DESCRIPTOR,
             OPERATION_BLOCK_SCALE_DEQUANTIZE_DESCRIPTOR, OPERATION_CONCATENATE_DESCRIPTOR,
             OPERATION_MOE_GROUPED_MATMUL_DESCRIPTOR, OPERATION_MOE_GROUPED_MATMUL_BWD_DESCRIPTOR,
             OPERATION_TRANSPOSE_DESCRIPTOR, OPERATION_SLICE_DESCRIPTOR)

namespace ir {
struct Op;
}

namespace legacy {

using Integers = std::vector<int64_t>;

struct Descriptor {
  Status status;  ///< the first fault that a setter or `finalize` found

  virtual ~Descriptor();

  void finalize();
  /// Keeps a fault, unless there is one already.
  void refuse(ErrorCode code, const std::string& message);
  virtual std::string describe() const = 0;
  Descriptor* get_backend_descriptor() { return this; }

  /// Whether `count` items can be read at `items`. If not, that is the descriptor's fault.
  bool can_read(int64_t count, const void* items, int64_t most = INT32_MAX);
  /// A list with an entry for each axis.
  Integers read_axes(int64_t count, const int64_t* entries);

 private:
  virtual void complete() = 0;
};

using DescriptorPtr = std::shared_ptr<Descriptor>;

struct TensorDescriptor final : Descriptor {
  Tensor tensor = Tensor().set_alignment(0);  ///< its uid is the id
  Integers dims, strides;

  std::string describe() const override;

 private:
  void complete() override;
};

/// The settings of a convolution, a pointwise operation, a matmul, a reduction, a resampling or a random draw.
struct SettingsDescriptor final : Descriptor {
  DescriptorType kind = DescriptorType::NOT_SET;
  DataType compute_type = DataType::FLOAT;
  int64_t spatial_rank = 0;
  bool should_propagate_nan = true;  ///< kept to be read back: every engine does
  Attributes attributes;

  /// `key` is the attribute's name in the op table.
  void set(const char* key, bool flag);
  void set(const char* key, int64_t integer);
  void set(const char* key, double real);
  void set(const char* key, const Integers& list);
  /// Empty, and -1, if the attribute is not set.
  const Integers& list(const char* key) const;
  int64_t integer(const char* key) const;
  double real(const char* key) const;
  /// Of a pointwise operation: its operands and its result.
  int64_t port_count() const;

  std::string describe() const override;

 private:
  void complete() override;
};

struct OperationDescriptor final : Descriptor {
  DescriptorType kind = DescriptorType::NOT_SET;
  std::map<std::string, DescriptorPtr> tensors;  ///< by their roles: "x", "dy", "scale"
  std::vector<DescriptorPtr> peers;
  DescriptorPtr settings;
  DataType compute_type = DataType::NOT_SET;  ///< of an operation that has no settings
  NormMode norm_mode = NormMode::NOT_SET;
  NormFwdPhase phase = NormFwdPhase::NOT_SET;
  ReshapeMode reshape_mode = ReshapeMode::VIEW_ONLY;
  std::optional<int64_t> seed;
  double alpha = 1, alpha2 = 1, beta = 0;

  const ir::Op* op = nullptr;
  Attributes node;  ///< with the op's names for the tensors and the settings
  DescriptorPtr output;
  std::string tag;
  Integers features;

  void connect(const char* role, const DescriptorPtr& tensor);
  std::string describe() const override;

 private:
  void complete() override;
};

struct GraphDescriptor final : Descriptor {
  Handle handle;
  std::vector<DescriptorPtr> operations;
  bool is_dynamic_shape_enabled = false;
  bool is_override_shape_enabled = false;

  std::string tag;
  Integers features;

  static int64_t engine_count();
  std::string describe() const override;

 private:
  void complete() override;
};

struct HeuristicsDescriptor final : Descriptor {
  DescriptorPtr graph;
  HeurMode mode = HeurMode::A;
  int32_t sm_count = -1;
  std::shared_ptr<const DeviceProperties> device;

  std::vector<DescriptorPtr> configs;

  std::string describe() const override;

 private:
  void complete() override;
};

/// One of the ways of planning that `Graph::create_execution_plan` numbers.
struct EngineDescriptor final : Descriptor {
  DescriptorPtr graph;
  int64_t index = -1;

  std::string tag;  ///< the graph's
  int64_t last_kernel_config = 0;

  std::string describe() const override;

 private:
  void complete() override;
};

/// A Graph whose plans are listed, and the tensor id of each of its arguments.
struct Listing;

/// One plan of a listing.
struct PlanChoice {
  std::shared_ptr<Listing> listing;
  int64_t index = 0;
  std::string name;  ///< "eng0_k24=1"
  std::vector<NumericalNote> numerical_notes;
  std::vector<BehaviorNote> behavior_notes;

  /// That of a config or a plan; for any other descriptor, one with no notes.
  static const PlanChoice& of(const Descriptor* descriptor);
};

struct ConfigDescriptor final : Descriptor {
  DescriptorPtr engine;
  int64_t kernel_config = 0;

  std::string tag;  ///< the graph's
  PlanChoice choice;

  std::string describe() const override;

 private:
  void complete() override;
};

struct PlanDescriptor final : Descriptor {
  Handle handle;
  DescriptorPtr config;
  std::optional<std::string> json;  ///< of `to_json`, in place of a config
  std::string tag;                  ///< at first the graph's

  PlanChoice choice;
  int64_t workspace_byte_size = 0;

  Status to_json(std::string& text) const;
  std::string describe() const override;

 private:
  void complete() override;
};

struct PackDescriptor final : Descriptor {
  Integers ids;
  std::vector<void*> pointers;
  void* workspace = nullptr;

  std::string describe() const override;

 private:
  void complete() override;
};

// Running a plan on a variant pack. The message of a failure is also kept as the thread's `last_failure`.

Status execute(const Handle& handle, const Descriptor* plan, const Descriptor* pack);
Status measure(const Handle& handle, const Descriptor* plan, const Descriptor* pack, float& milliseconds);
Status populate_cuda_graph(const Handle& handle, const Descriptor* plan, const Descriptor* pack, CUgraph_st* graph);
Status update_cuda_graph(const Handle& handle, const Descriptor* plan, const Descriptor* pack, CUgraph_st* graph);
const std::string& last_failure();

// Errata: JSON rules that bar plans by their tags.

/// From the file that CUDNN_ERRATA_JSON_FILE names, or else from `path`. `json` stays empty if there is no such file.
Status read_errata(const std::string& path, std::string& json);
/// `graph` may be null, and the rules' shapes then do not count.
Status match_errata(const std::string& json, const std::string& tag, const Descriptor* graph, bool& is_matched);

// Between two lists of enumerators, one of them a C enumeration's: "CUDNN_X_A, CUDNN_X_B = 7". Names are compared
// without the prefix that the C ones share. Both give -1 for an enumerator that the other side lacks.

int from_c_enumerator(std::string_view c_enumerators, int value, std::string_view names);
int to_c_enumerator(std::string_view c_enumerators, int index, std::string_view names);
/// The number itself if it has no name.
std::string c_enumerator_name(std::string_view c_enumerators, int value);

}  // namespace legacy
}  // namespace opgraph
