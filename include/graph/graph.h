// A graph is described, then built, then executed any number of times:
//
//   tensor, matmul, ... -> validate -> build_operation_graph -> create_execution_plans -> check_support -> build_plans
//
// `build` takes all five steps. Once it is built, any number of threads may call its const methods at once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/attention_attributes.h"
#include "graph/buffer.h"
#include "graph/collective_attributes.h"
#include "graph/handle.h"
#include "graph/library.h"
#include "graph/norm_attributes.h"
#include "graph/op_attributes.h"
#include "graph/status.h"
#include "graph/tensor.h"

namespace opgraph {

namespace api {
struct GraphState;
class Plans;
}  // namespace api

// From graph/inspection.h.
struct CheckReport;
struct Profile;
struct TracedTensor;

/// The results of an operation. One that was not asked for is null.
template <size_t kCount>
using Tensors = std::array<TensorPtr, kCount>;

// A variant pack: the address of each argument. Entries that the graph does not need are ignored.
using UidMap = std::unordered_map<int64_t, void*>;
using TensorMap = std::unordered_map<TensorPtr, void*>;

using Uids = std::vector<int64_t>;
/// Dims, or strides, for each of some uids.
using Shapes = std::vector<std::vector<int64_t>>;

/// A tensor whose address a call must supply.
struct Argument {
  int64_t uid = 0;
  TensorPtr tensor;
  DataType storage_type = DataType::NOT_SET;  ///< the tensor's type, or BIT for a BOOLEAN that is packed
  bool is_output = false;
  bool is_on_host = false;      ///< a scalar that is passed by value
  int64_t byte_size = 0;        ///< from the first element to the last
  bool is_size_exempt = false;  ///< whether a smaller buffer may be right, as it is for a ragged tensor
};

/// A choice that an engine offers: minValue, minValue + stride, and so on up to maxValue.
struct Knob {
  KnobType type = KnobType::NOT_SET;
  int64_t maxValue = 0;  // NOLINT(readability-identifier-naming)
  int64_t minValue = 0;  // NOLINT(readability-identifier-naming)
  int64_t stride = 0;

  Knob(KnobType knob_type, int64_t max, int64_t min, int64_t step)
      : type(knob_type), maxValue(max), minValue(min), stride(step) {}
};

using KnobChoices = std::unordered_map<KnobType, int64_t>;

/// A graph with its handle and buffers, from `Graph::bind`. It keeps the plans alive, but not the buffers.
class BoundGraph {
 public:
  BoundGraph() = default;

  /// Executes the selected plan, unless that has since become one that needs more workspace.
  Status operator()() const;

 private:
  friend class Graph;

  BoundGraph(std::shared_ptr<const api::Plans> plans, const Handle& handle, std::vector<void*> pointers,
             void* workspace);

  std::shared_ptr<const api::Plans> plans_;
  Handle handle_ = Handle::cpu();
  std::vector<void*> pointers_;
  void* workspace_ = nullptr;
  int64_t workspace_byte_size_ = 0;
};

class Graph {
 public:
  Graph();
  /// A copy shares the tensors and the plans, with their selection, until it is built or loaded anew.
  Graph(const Graph& other);
  Graph& operator=(const Graph& other);
  /// Leaves `other` empty.
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  virtual ~Graph();

  // Settings.

  Graph& set_name(const std::string& name);
  /// The types of the tensors and nodes that are given none.
  Graph& set_io_data_type(DataType type);
  Graph& set_intermediate_data_type(DataType type);
  Graph& set_compute_data_type(DataType type);
  /// Compiles kernels that serve other shapes too (see docs/shapes.md), and leaves the tensors' shapes out of `key`.
  Graph& set_dynamic_shape_enabled(bool is_enabled);
  /// Compiles such kernels for the dims and strides that `execute` will replace. Without it, the first such call does.
  Graph& set_override_shape_enabled(bool is_enabled);
  /// Plans as for a GPU with at most this many multiprocessors; -1 for all. A kernel may still launch more blocks.
  Graph& set_sm_count(int32_t count);
  /// The generation of GPU to plan for when there is neither a handle nor device properties: 90 for the H100.
  Graph& set_sm_version(int32_t version);
  Graph& set_kernel_cache(std::shared_ptr<KernelCache> cache);
  Graph& set_device_properties(std::shared_ptr<const DeviceProperties> properties);
  /// Engines to use ("cudnn,nvrtc") or to leave out ("-cudnn").
  Graph& set_engines(const std::string& filter);
  /// Lets FLOAT matrix products round their operands to TF32.
  Graph& set_allow_tf32(bool is_allowed);

  std::string get_name() const;
  DataType get_io_data_type() const;
  DataType get_intermediate_data_type() const;
  DataType get_compute_data_type() const;

  // Tensors.

  TensorPtr tensor(const Tensor& attributes);
  TensorPtr tensor(const Number& scalar, ScalarType scalar_type);
  /// A copy with another name and no uid.
  TensorPtr tensor_like(const TensorPtr& other, const std::string& name = {});
  /// Every tensor that was declared or that a node uses, each once.
  std::vector<TensorPtr> tensors() const;
  Status query_tensor_attributes_of_uid(int64_t uid, Tensor& attributes) const;

  // Operations: see docs/operations.md. A result is virtual and has no type, dims or strides, until the caller or
  // `validate` gives them. It is named "<node>::<port>".

  TensorPtr pointwise(TensorPtr a, const PointwiseAttributes& attributes);
  TensorPtr pointwise(TensorPtr a, TensorPtr b, const PointwiseAttributes& attributes);
  TensorPtr pointwise(TensorPtr a, TensorPtr b, TensorPtr c, const PointwiseAttributes& attributes);
  TensorPtr hard_sigmoid(TensorPtr x, const PointwiseAttributes& attributes = {});
  TensorPtr hard_swish(TensorPtr x, const PointwiseAttributes& attributes = {});
  /// Reduces the dims that the caller sets to 1 in the result.
  TensorPtr reduction(TensorPtr x, const ReductionAttributes& attributes);
  TensorPtr softmax(TensorPtr x, const SoftmaxAttributes& attributes = {});
  TensorPtr rng(TensorPtr seed, TensorPtr offset, const RngAttributes& attributes);

  TensorPtr matmul(TensorPtr a, TensorPtr b, const MatmulAttributes& attributes = {});
  TensorPtr moe_grouped_matmul(TensorPtr token, TensorPtr weight, TensorPtr first_token_offset, TensorPtr token_index,
                               TensorPtr token_ks, const MoeGroupedMatmulAttributes& attributes);
  TensorPtr moe_grouped_matmul_bwd(TensorPtr doutput, TensorPtr token, TensorPtr first_token_offset,
                                   const MoeGroupedMatmulBwdAttributes& attributes);
  /// Y, scale.
  Tensors<2> block_scale_quantize(TensorPtr x, const BlockScaleQuantizeAttributes& attributes);
  TensorPtr block_scale_dequantize(TensorPtr x, TensorPtr scale, const BlockScaleDequantizeAttributes& attributes);

  TensorPtr conv_fprop(TensorPtr x, TensorPtr w, const ConvFpropAttributes& attributes);
  TensorPtr conv_dgrad(TensorPtr dy, TensorPtr w, const ConvDgradAttributes& attributes);
  TensorPtr conv_wgrad(TensorPtr dy, TensorPtr x, const ConvWgradAttributes& attributes);
  /// `bias` may be null.
  TensorPtr causal_conv1d(TensorPtr x, TensorPtr w, TensorPtr bias, const CausalConv1dAttributes& attributes = {});
  /// DX, DW, DBIAS (null if `bias` is).
  Tensors<3> causal_conv1d_backward(TensorPtr dy, TensorPtr x, TensorPtr w, TensorPtr bias,
                                    const CausalConv1dBackwardAttributes& attributes = {});
  /// Y, Index.
  Tensors<2> resample(TensorPtr x, const ResampleAttributes& attributes);

  TensorPtr reshape(TensorPtr x, const ReshapeAttributes& attributes);
  TensorPtr transpose(TensorPtr x, const TransposeAttributes& attributes);
  TensorPtr slice(TensorPtr x, const SliceAttributes& attributes);
  TensorPtr concatenate(std::vector<TensorPtr> parts, const ConcatenateAttributes& attributes);
  TensorPtr gather(TensorPtr x, TensorPtr index, const GatherAttributes& attributes);
  TensorPtr scatter(TensorPtr x, TensorPtr index, TensorPtr updates, const ScatterAttributes& attributes);
  TensorPtr pad(TensorPtr x, const PadAttributes& attributes);

  /// Y, MEAN, INV_VARIANCE.
  Tensors<3> layernorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const LayernormAttributes& attributes);
  Tensors<3> adalayernorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const AdaLayernormAttributes& attributes);
  Tensors<3> instancenorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const InstancenormAttributes& attributes);
  Tensors<3> group_norm(TensorPtr x, TensorPtr scale, TensorPtr bias, const GroupNormAttributes& attributes);
  /// Y, INV_VARIANCE.
  Tensors<2> rmsnorm(TensorPtr x, TensorPtr scale, const RmsnormAttributes& attributes);
  /// Y, MEAN, INV_VARIANCE, NEXT_RUNNING_MEAN, NEXT_RUNNING_VAR.
  Tensors<5> batchnorm(TensorPtr x, TensorPtr scale, TensorPtr bias, const BatchnormAttributes& attributes);
  TensorPtr batchnorm_inference(TensorPtr x, TensorPtr mean, TensorPtr inv_variance, TensorPtr scale, TensorPtr bias,
                                const BatchnormInferenceAttributes& attributes);
  /// DX, DSCALE, DBIAS.
  Tensors<3> layernorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                const LayernormBackwardAttributes& attributes);
  Tensors<3> adalayernorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                   const AdaLayernormBackwardAttributes& attributes);
  Tensors<3> instancenorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                   const InstancenormBackwardAttributes& attributes);
  Tensors<3> batchnorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale,
                                const BatchnormBackwardAttributes& attributes);
  Tensors<3> rmsnorm_backward(TensorPtr dy, TensorPtr x, TensorPtr scale, TensorPtr inv_variance,
                              const RmsnormBackwardAttributes& attributes);
  /// SUM, SQ_SUM.
  Tensors<2> genstats(TensorPtr x, const GenstatsAttributes& attributes);
  /// EQ_SCALE, EQ_BIAS, MEAN, INV_VARIANCE, NEXT_RUNNING_MEAN, NEXT_RUNNING_VAR.
  Tensors<6> bn_finalize(TensorPtr sum, TensorPtr sq_sum, TensorPtr scale, TensorPtr bias, TensorPtr epsilon,
                         TensorPtr accum_count, const BnFinalizeAttributes& attributes);
  /// DSCALE, DBIAS, EQ_SCALE_DY, EQ_SCALE_X, EQ_BIAS.
  Tensors<5> dbn_weight(TensorPtr dy, TensorPtr x, TensorPtr mean, TensorPtr inv_variance, TensorPtr scale,
                        const DbnWeightAttributes& attributes);

  /// O, Stats.
  Tensors<2> sdpa(TensorPtr q, TensorPtr k, TensorPtr v, const SdpaAttributes& attributes);
  /// dQ, dK, dV.
  Tensors<3> sdpa_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o, TensorPtr d_o, TensorPtr stats,
                           const SdpaBackwardAttributes& attributes);
  /// O, Stats, Amax_S, Amax_O.
  Tensors<4> sdpa_fp8(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr descale_q, TensorPtr descale_k,
                      TensorPtr descale_v, TensorPtr descale_s, TensorPtr scale_s, TensorPtr scale_o,
                      const SdpaAttributes& attributes);
  /// MXFP8: O, Stats, Amax_O.
  Tensors<3> sdpa_fp8(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr descale_q, TensorPtr descale_k,
                      TensorPtr descale_v, const SdpaAttributes& attributes);
  /// dQ, dK, dV, Amax_dQ, Amax_dK, Amax_dV, Amax_dP.
  Tensors<7> sdpa_fp8_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o, TensorPtr d_o, TensorPtr stats,
                               TensorPtr descale_q, TensorPtr descale_k, TensorPtr descale_v, TensorPtr descale_o,
                               TensorPtr descale_do, TensorPtr descale_s, TensorPtr descale_dp, TensorPtr scale_s,
                               TensorPtr scale_dq, TensorPtr scale_dk, TensorPtr scale_dv, TensorPtr scale_dp,
                               const SdpaFp8BackwardAttributes& attributes);
  /// MXFP8: dQ, dK, dV, Amax_dQ, Amax_dK, Amax_dV.
  Tensors<6> sdpa_fp8_backward(TensorPtr q, TensorPtr q_t, TensorPtr k, TensorPtr k_t, TensorPtr v, TensorPtr o_f16,
                               TensorPtr d_o_f16, TensorPtr d_o, TensorPtr d_o_t, TensorPtr stats, TensorPtr descale_q,
                               TensorPtr descale_q_t, TensorPtr descale_k, TensorPtr descale_k_t, TensorPtr descale_v,
                               TensorPtr descale_do, TensorPtr descale_do_t,
                               const SdpaFp8BackwardAttributes& attributes);
  /// The old names of `sdpa` and `sdpa_backward`.
  Tensors<2> scaled_dot_product_flash_attention(TensorPtr q, TensorPtr k, TensorPtr v,
                                                const SdpaAttributes& attributes);
  Tensors<3> scaled_dot_product_flash_attention_backward(TensorPtr q, TensorPtr k, TensorPtr v, TensorPtr o,
                                                         TensorPtr d_o, TensorPtr stats,
                                                         const SdpaBackwardAttributes& attributes);
  /// `x` inside the band and `b` outside it. The last four tensors may be null.
  TensorPtr diagonal_band_mask(TensorPtr x, TensorPtr b, TensorPtr seq_len_q, TensorPtr seq_len_kv,
                               TensorPtr left_bound, TensorPtr shift_right_bound,
                               const DiagonalBandMaskAttributes& attributes);
  /// `freqs` holds the angles.
  TensorPtr rope(TensorPtr x, TensorPtr freqs, const RopeAttributes& attributes = {});
  TensorPtr rope_backward(TensorPtr dy, TensorPtr freqs, const RopeBackwardAttributes& attributes = {});

  /// These span the ranks of the handle's communicator, and run in the order in which they are added, used or not.
  TensorPtr all_reduce(TensorPtr x, const AllReduceAttributes& attributes = {});
  TensorPtr all_gather(TensorPtr x, const AllGatherAttributes& attributes);
  TensorPtr reduce_scatter(TensorPtr x, const ReduceScatterAttributes& attributes);

  // Building. Where a later step takes a handle, it is for the frontend's sake: the device is already chosen.

  /// Checks the graph, and fills in the types, dims and strides that its tensors lack.
  Status validate();
  /// Validates, runs the score modifiers, gives each tensor a uid, and fixes the device. Earlier plans are dropped.
  Status build_operation_graph(const Handle& handle);
  /// For the device of `set_device_properties` or `set_sm_version`.
  Status build_operation_graph();
  /// Appends the plans of each mode, best first.
  Status create_execution_plans(const std::vector<HeurMode>& modes);
  /// If it passes, so does `build_plans`.
  Status check_support();
  Status check_support(const Handle& handle);
  /// Builds the first plan that passes the filters, or all that do, and selects the first. Unless `policy` is ALL,
  /// a plan that is selected already stays so.
  Status build_plans(BuildPlanPolicy policy = BuildPlanPolicy::HEURISTICS_CHOICE, bool is_multithreaded = false);
  Status build_plans(const Handle& handle, BuildPlanPolicy policy = BuildPlanPolicy::HEURISTICS_CHOICE,
                     bool is_multithreaded = false);
  /// Builds a plan and selects it. Several threads may call it at once.
  Status build_plan_at_index(int64_t index);
  Status build_plan_at_index(const Handle& handle, int64_t index);
  Status build(const Handle& handle, const std::vector<HeurMode>& modes = {HeurMode::A},
               BuildPlanPolicy policy = BuildPlanPolicy::HEURISTICS_CHOICE, bool is_multithreaded = false);
  Status build(const std::vector<HeurMode>& modes, BuildPlanPolicy policy = BuildPlanPolicy::HEURISTICS_CHOICE,
               bool is_multithreaded = false);

  // Plans.

  /// Built or not, barred or not.
  int64_t get_execution_plan_count() const;
  /// -1 until a plan is built.
  int64_t get_selected_plan_index() const;
  /// Whether plans are listed, and the graph is as it was planned: no node has been added, and its settings and its
  /// tensors' shapes, types, uids and outputs are the same. `execute` does not ask; `run` builds again if not.
  bool has_current_plans() const;
  Status get_plan_name(std::string& name) const;
  Status get_plan_name_at_index(int64_t index, std::string& name) const;
  Status get_behavior_notes(std::vector<BehaviorNote>& notes) const;
  Status get_behavior_notes_for_plan_at_index(int64_t index, std::vector<BehaviorNote>& notes) const;
  Status get_numerical_notes_for_plan_at_index(int64_t index, std::vector<NumericalNote>& notes) const;
  /// Each kernel of the selected plan (or else the first), why the other engines declined, and the workspace.
  Status explain(std::string& text) const;
  Status explain_plan_at_index(int64_t index, std::string& text) const;

  /// These bar the plans, among those created so far, that lack any of the notes.
  Graph& select_behavior_notes(const std::vector<BehaviorNote>& notes);
  Graph& select_numeric_notes(const std::vector<NumericalNote>& notes);
  /// These bar the plans, among those created so far, that have any of the notes.
  Graph& deselect_behavior_notes(const std::vector<BehaviorNote>& notes);
  Graph& deselect_numeric_notes(const std::vector<NumericalNote>& notes);
  /// Bars the plans whose name contains any of `names`. Here and in the next two, the last call counts.
  Graph& deselect_engines(const std::vector<std::string>& names);
  Graph& deselect_workspace_greater_than(int64_t byte_size);
  Graph& deselect_shared_mem_greater_than(int64_t byte_size);

  /// To these four an "engine" is a way of planning, whose knob KERNEL_CFG picks among its plans.
  Status get_engine_count(int64_t& count) const;
  Status get_knobs_for_engine(int64_t engine, std::vector<Knob>& knobs) const;
  Status create_execution_plan(int64_t engine, const KnobChoices& knobs);
  Status get_engine_and_knobs_at_index(int64_t index, int64_t& engine, KnobChoices& knobs) const;

  // The workspace, in bytes. The forms that return the size give 0 on failure.

  Status get_workspace_size(int64_t& byte_size) const;
  int64_t get_workspace_size() const;
  Status get_workspace_size_plan_at_index(int64_t index, int64_t& byte_size) const;
  int64_t get_workspace_size_plan_at_index(int64_t index) const;
  /// The largest of any built plan.
  int64_t get_autotune_workspace_size() const;
  /// For the shapes of one call.
  Status get_workspace_size(const Handle& handle, int64_t& byte_size, const Uids& override_uids,
                            const Shapes& override_shapes, const Shapes& override_strides) const;
  int64_t get_workspace_size(const Handle& handle, const Uids& override_uids, const Shapes& override_shapes,
                             const Shapes& override_strides) const;
  Status get_workspace_size_plan_at_index(const Handle& handle, int64_t index, int64_t& byte_size,
                                          const Uids& override_uids, const Shapes& override_shapes,
                                          const Shapes& override_strides) const;
  int64_t get_workspace_size_plan_at_index(const Handle& handle, int64_t index, const Uids& override_uids,
                                           const Shapes& override_shapes, const Shapes& override_strides) const;
  int64_t get_workspace_size_plan_at_index(int64_t index, const Handle& handle, const Uids& override_uids,
                                           const Shapes& override_shapes, const Shapes& override_strides) const;

  // Execution. On a GPU the work is queued on the handle's stream. A call that is refused writes nothing.

  /// By ascending uid; empty until the operation graph is built.
  const std::vector<Argument>& arguments() const;
  Uids get_variant_pack_uids_sorted() const;
  /// Succeeds once the operation graph is built, which is when `arguments` is prepared.
  Status prepare_variant_pack_template() const;

  Status execute(const Handle& handle, const TensorMap& pack, void* workspace) const;
  Status execute(const Handle& handle, const UidMap& pack, void* workspace) const;
  Status execute(const Handle& handle, const UidMap& pack, void* workspace, const Uids& override_uids,
                 const Shapes& override_shapes, const Shapes& override_strides) const;
  /// The cheapest form: `pointers` is in the order of `arguments`.
  Status execute(const Handle& handle, void* const* pointers, int count, void* workspace) const;
  Status execute(const Handle& handle, void* const* pointers, int count, void* workspace, const Uids& override_uids,
                 const Shapes& override_shapes, const Shapes& override_strides) const;
  Status execute_plan_at_index(const Handle& handle, const TensorMap& pack, void* workspace, int64_t index) const;
  Status execute_plan_at_index(const Handle& handle, const UidMap& pack, void* workspace, int64_t index,
                               const Uids& override_uids = {}, const Shapes& override_shapes = {},
                               const Shapes& override_strides = {}) const;
  Status execute_plan_at_index(const Handle& handle, void* const* pointers, int count, void* workspace, int64_t index,
                               const Uids& override_uids = {}, const Shapes& override_shapes = {},
                               const Shapes& override_strides = {}) const;

  /// Looks the buffers up once, for many calls.
  Status bind(const Handle& handle, const TensorMap& pack, void* workspace, BoundGraph& bound) const;
  Status bind(const Handle& handle, const UidMap& pack, void* workspace, BoundGraph& bound) const;
  /// Declares some inputs constant, in place of any earlier ones. What the selected plan computes from them alone, such
  /// as a padded copy, it computes now and keeps. Call it again if they change, and never during an execution. Later
  /// calls still supply every argument.
  Status prepare(const Handle& handle, const TensorMap& constants);
  Status prepare(const Handle& handle, const UidMap& constants);
  /// Builds if need be, allocates the workspace and each output that `pack` lacks, and executes. Only then
  /// do the new outputs replace those in `outputs`, so the old ones may be inputs.
  Status run(const Handle& handle, const TensorMap& pack, std::unordered_map<TensorPtr, Buffer>& outputs);

  /// Times the built plans, keeps those that run, fastest first, and selects the first. It writes the outputs,
  /// but sends nothing to other ranks: what follows from a collective is then of no use.
  Status autotune(const Handle& handle, const TensorMap& pack, void* workspace, void* unused = nullptr);
  Status autotune(const Handle& handle, const UidMap& pack, void* workspace, void* unused = nullptr);
  /// Loads the selected plan's kernels. It touches no data.
  Status warmup(const Handle& handle) const;

  /// Adds the selected plan's work to an empty cudaGraph_t.
  Status populate_cuda_graph(const Handle& handle, const TensorMap& pack, void* workspace, CUgraph_st* graph) const;
  Status populate_cuda_graph(const Handle& handle, const UidMap& pack, void* workspace, CUgraph_st* graph) const;
  /// Puts other addresses and host scalars into a graph so filled, or into a clone of one.
  Status update_cuda_graph(const Handle& handle, const TensorMap& pack, void* workspace, CUgraph_st* graph) const;
  Status update_cuda_graph(const Handle& handle, const UidMap& pack, void* workspace, CUgraph_st* graph) const;

  // Seeing inside: see docs/inspecting.md. The methods that take a pack bring their own workspace, write the outputs,
  // and wait for the device.

  /// Runs the selected plan several times, and times each of its kernels.
  Status profile(const Handle& handle, const TensorMap& pack, Profile& result) const;
  Status profile(const Handle& handle, const UidMap& pack, Profile& result) const;
  /// Writes the result of every operation, virtual or not, to a .npy file in `folder`.
  Status trace(const Handle& handle, const TensorMap& pack, const std::string& folder,
               std::vector<TracedTensor>& files) const;
  Status trace(const Handle& handle, const UidMap& pack, const std::string& folder,
               std::vector<TracedTensor>& files) const;
  /// Runs each kernel of the selected plan beside the reference. A difference is in the report, not in the status.
  Status check_kernels(const Handle& handle, const TensorMap& pack, CheckReport& report) const;
  Status check_kernels(const Handle& handle, const UidMap& pack, CheckReport& report) const;
  /// The kernels of the selected plan (or else the first) with their nodes, for Graphviz or as a picture. With no plan,
  /// or if `should_partition` is false, the graph as it was declared.
  Status to_dot(std::string& dot, bool should_partition = true) const;
  Status to_svg(std::string& svg, bool should_partition = true) const;
  /// A picture of what lies where in the selected plan's workspace, from kernel to kernel.
  Status workspace_to_svg(std::string& svg) const;

  // The description, which is safe to load from anyone.

  /// A hash of the description.
  size_t key() const;
  /// As JSON.
  std::string print() const;
  /// Becomes the graph that `print` described, ready to be built.
  Status parse(const std::string& json);
  /// The same for a JSON value, such as nlohmann::json.
  template <class Json, class = decltype(std::declval<Json>().dump())>
  void serialize(Json& json) const {
    json = Json::parse(print());
  }
  template <class Json, class = decltype(std::declval<Json>().dump())>
  Status deserialize(const Json& json) {
    return parse(json.dump());
  }

  // The description with the selected plan and its compiled kernels. Trust it as you would a shared library.

  Status serialize(std::vector<uint8_t>& data) const;
  /// Becomes that graph, built. On another device or library version it is planned again.
  Status deserialize(const Handle& handle, const std::vector<uint8_t>& data);
  Status save(const std::string& path) const;
  Status load(const Handle& handle, const std::string& path);

 private:
  friend struct api::GraphState;

  Status build_operation_graph_for(const Handle* handle);

  std::unique_ptr<api::GraphState> state_;
};

std::ostream& operator<<(std::ostream& stream, const Graph& graph);

}  // namespace opgraph
