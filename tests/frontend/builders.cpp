// The v0.x builders: the habits of large programs, the corners of cuDNN's backend, and each refusal.
#include <cudnn_frontend_find_plan.h>
#include <cudnn_frontend_get_plan.h>

#include <cfloat>

#include "support.h"

namespace frontend {
namespace {

// Programs that load cuDNN at run time take the type of this function, so it must not become an overload set.
static_assert(std::is_same_v<decltype(&cudnnBackendExecute), cudnnStatus_t (*)(cudnnHandle_t, void*, void*)>);

using Floats = std::vector<float>;
using Buffers = std::map<int64_t, Memory>;

fe::TensorBuilder_v8 described(int64_t id, const Dims& dims) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies<>());
  fe::TensorBuilder builder;
  builder.setDim(dims.size(), dims.data()).setStrides(strides.size(), strides.data());
  return builder.setId(id).setAlignment(4).setDataType(CUDNN_DATA_FLOAT);
}

fe::Tensor real(int64_t id, const Dims& dims = {1, 1, 1, 4}) { return described(id, dims).build(); }
fe::Tensor unreal(int64_t id) { return described(id, {1, 1, 1, 4}).setVirtual().build(); }

fe::ConvDescBuilder unit_convolution() {
  const int64_t zeros[] = {0, 0};
  const int64_t ones[] = {1, 1};
  return fe::ConvDescBuilder()
      .setNDims(2)
      .setStrides(2, ones)
      .setDilation(2, ones)
      .setPrePadding(2, zeros)
      .setPostPadding(2, zeros);
}

/// Of four numbers by two, giving three.
fe::OperationBuilder convolve(const fe::Tensor& y = real('y', {1, 1, 1, 3})) {
  return fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .setxDesc(real('x'))
      .setwDesc(real('w', {1, 1, 1, 2}))
      .setyDesc(y)
      .setcDesc(unit_convolution().build());
}

fe::OperationBuilder pointwise(cudnnPointwiseMode_t mode, const fe::Tensor& x, const fe::Tensor& y) {
  const auto settings = fe::PointWiseDescBuilder().setMode(mode).setMode(CUDNN_PROPAGATE_NAN).build();
  return fe::OperationBuilder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR).setpwDesc(settings).setxDesc(x).setyDesc(y);
}

fe::OperationGraph graph_of(std::vector<fe::OperationBuilder> builders) {
  std::vector<fe::Operation> operations;
  for (fe::OperationBuilder& builder : builders) operations.push_back(builder.build());
  return fe::OperationGraphBuilder().setHandle(handle()).setOperationGraph(operations).build();
}

bool is_inexact(cudnnBackendDescriptor_t config) {
  return fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS>(config) ||
         fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_TENSOR_CORE>(config) ||
         fe::hasBehaviorNote<CUDNN_BEHAVIOR_NOTE_REQUIRES_FILTER_INT8x32_REORDER>(config);
}

/// The graph is gone by the time that the plan runs.
fe::ExecutionPlan plan_for(std::vector<fe::OperationBuilder> builders) {
  auto graph = graph_of(std::move(builders));
  fe::EngineConfigList configs;
  fe::get_heuristics_list<2>({"heuristics_mode_a", "heuristics_fallback"}, graph, is_inexact, configs, true);
  return fe::ExecutionPlanBuilder().setHandle(handle()).setEngineConfig(configs.at(0), graph.getTag()).build();
}

fe::VariantPack pack_of(const Buffers& buffers, const Memory& workspace) {
  std::set<std::pair<uint64_t, void*>> pointers;
  for (const auto& [id, memory] : buffers) pointers.emplace(id, memory.data());
  return fe::VariantPackBuilder().setDataPointers(pointers).setWorkspacePointer(workspace.data()).build();
}

/// What 'y' holds afterwards.
Floats result_of(const fe::ExecutionPlan& plan, const std::map<int64_t, Floats>& values) {
  const Buffers buffers(values.begin(), values.end());
  const Memory workspace(plan.getWorkspaceSize());
  EXPECT(cudnnBackendExecute(handle(), plan.get_raw_desc(), pack_of(buffers, workspace).get_raw_desc()) == 0);
  return buffers.at('y').floats();
}

void check_backend_semantics() {
  const std::map<int64_t, Floats> line = {{'x', {1, 2, 3, 4}}, {'w', {10, 1}}, {'y', {100, 200, 300}}};
  EXPECT(result_of(plan_for({convolve()}), line) == Floats{21, 32, 43});  // the filter is reversed by default
  EXPECT(result_of(plan_for({convolve()}), {{'x', {1, 2, 3, 4}}, {'w', {10, 1}}, {'y', Floats(3, NAN)}})[0] == 21);

  const fe::ExecutionPlan blending = plan_for({convolve().setAlpha(2.0).setBeta(-1.0)});
  EXPECT(result_of(blending, line) == Floats{-58, -136, -214});
  const auto loaded = fe::ExecutionPlanBuilder().setHandle(handle()).loadFromJson(blending.getJsonRepresentation());
  EXPECT(result_of(loaded, line) == Floats{-58, -136, -214});

  // With an axis for the groups.
  auto grouped =
      convolve(real('y', {1, 2, 1, 1, 2})).setxDesc(real('x', {1, 2, 1, 1, 2})).setwDesc(real('w', {2, 1, 1, 1, 1}));
  EXPECT(result_of(plan_for({grouped}), {{'x', {1, 2, 3, 4}}, {'w', {10, 1}}, {'y', Floats(4)}}) ==
         Floats{10, 20, 3, 4});

  // In place; and one buffer as a matrix and its transpose.
  EXPECT(result_of(plan_for({pointwise(CUDNN_POINTWISE_NEG, real('y'), real('y')).setAlpha(2.0F)}),
                   {{'y', {1, 2, 3, 4}}}) == Floats{-2, -4, -6, -8});
  const int64_t swapped[] = {1, 2};
  auto skew = pointwise(CUDNN_POINTWISE_SUB, real('x', {2, 2}), real('y', {2, 2}));
  skew.setbDesc(described('x', {2, 2}).setStride(2, swapped).build());
  EXPECT(result_of(plan_for({skew}), {{'x', {1, 2, 5, 4}}, {'y', Floats(4)}}) == Floats{0, -3, 3, 0});

  // One operation's output as another's operand, with the reader listed first.
  auto first = pointwise(CUDNN_POINTWISE_NEG, real('x'), unreal('v'));
  auto second = pointwise(CUDNN_POINTWISE_RELU_FWD, real('?'), real('y')).setxDesc(first.build().getOutputTensor());
  second.setpwDesc(fe::PointwiseDescBuilder().setMode(PointwiseMode_t::RELU_FWD).setClipping(-2, DBL_MAX).build());
  EXPECT(graph_of({second, first}).getTag() == "RELU_FWD_NEG_");
  EXPECT(result_of(plan_for({second, first}), {{'x', {1, 2, 3, -INFINITY}}, {'y', Floats(4)}}) ==
         Floats{-1, -2, -2, INFINITY});

  auto draw = fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR).setSeed(7).setyDesc(real('y'));
  draw.setRngDesc(
      fe::RngDescBuilder().setRngDistribution(CUDNN_RNG_DISTRIBUTION_UNIFORM).setUniformDistParams(6, 5).build());
  for (const float number : result_of(plan_for({draw}), {{'y', Floats(4)}})) EXPECT(number > 5 && number < 6);
}

void check_getters() {
  const fe::Tensor tensor = described(7, {2, 3}).setDataType(DataType_t::INT8).setVectorCountAndDimension(4, 1).build();
  EXPECT(tensor.getDataType() == CUDNN_DATA_INT8 && tensor.getDataType() == DataType_t::INT8);
  EXPECT(tensor.getDimensionCount() == 2 && tensor.getDimArray()[1] == 3 && tensor.getStrideArray()[0] == 3);
  EXPECT(tensor.getPackedElementCount() == 24 && tensor.getAlignment() == 4 && tensor.get_status() == 0);
  const cudnnBackendDescriptor_t raw = tensor.get_raw_desc();  // NOLINT(misc-misplaced-const)
  EXPECT(raw == tensor.get_desc()->get_backend_descriptor());

  const fe::ConvDesc_v8 convolution = unit_convolution().setDataType(CUDNN_DATA_INT32).build();
  EXPECT(convolution.getMathMode() == CUDNN_CONVOLUTION && convolution.getComputeType() == CUDNN_DATA_INT32);
  EXPECT(convolution.getSpatialDimCount() == 2 && convolution.getPadding()[1] == 0 &&
         convolution.getDilation()[1] == 1);
  const auto select = fe::PointWiseDescBuilder().setMode(CUDNN_POINTWISE_BINARY_SELECT).build();
  EXPECT(select.getPortCount() == 4 && select.getPointWiseMode() == PointwiseMode_t::BINARY_SELECT);
  const cudnnFraction_t half_step[] = {{1, 2}};
  const auto resample =
      fe::ResampleDescBuilder().setResampleMode(CUDNN_RESAMPLE_AVGPOOL).setSpatialStride(1, half_step).build();
  EXPECT(resample.getMode() == fe::ResampleMode_t::AVGPOOL_INCLUDE_PADDING &&
         resample.getSpatialStride()->denominator == 2);
  const auto rng =
      fe::RngDescBuilder().setRngDistribution(fe::RngDistribution_t::NORMAL).setNormalDistParams(3, 2).build();
  EXPECT(rng.getDistribution() == CUDNN_RNG_DISTRIBUTION_NORMAL && rng.getNormalDistStdDev() == 2 &&
         rng.getUniformDistMax() == -1);

  const fe::OperationGraph graph = graph_of({convolve()});
  EXPECT(graph.getOpCount() == 1 && graph.getEngineCount() == 4 && graph.getTag() == "ConvFwd_");
  EXPECT(graph.getFeatureVector() == graph_of({convolve()}).getFeatureVector());
  EXPECT(graph.getFeatureVector() != graph_of({convolve().setBeta(1.0)}).getFeatureVector());
  EXPECT(plan_for({convolve()}).describe().find("workspace") != std::string::npos);
  EXPECT(fe::to_string(CUDNN_STATUS_NOT_SUPPORTED) == "CUDNN_STATUS_NOT_SUPPORTED");
  EXPECT(fe::to_string(CUDNN_NUMERICAL_NOTE_WINOGRAD) == "CUDNN_NUMERICAL_NOTE_WINOGRAD");
}

void check_heuristics_lists() {
  auto graph = graph_of({convolve()});
  fe::EngineConfigList configs;
  using Statuses = std::vector<cudnnStatus_t>;
  EXPECT(fe::get_heuristics_list({"heuristics_c", "heuristics_fallback"}, graph, fe::AllowAll, configs) ==
         Statuses{CUDNN_STATUS_BAD_PARAM});
  EXPECT(fe::get_heuristics_list(std::vector<std::string>{"heuristics_c", "heuristics_fallback"}, graph,
                                 fe::allowAllConfig, configs, true)
             .size() == 2);
  EXPECT(configs.size() == 1);
  EXPECT(fe::get_heuristics_list({HeurMode_t::FALLBACK}, graph, fe::AllowAll, configs, false, 8) ==
         Statuses{CUDNN_STATUS_SUCCESS});
  EXPECT(configs.size() == 2 &&
         fe::get_heuristics_list<1>({CUDNN_HEUR_MODE_FALLBACK}, graph, fe::AllowAll).size() == 1);

  fe::EngineConfigList kept;
  fe::filter(configs, kept, [&](cudnnBackendDescriptor_t /*config*/) { return !kept.empty(); });
  EXPECT(configs.size() == 1 && kept.size() == 1);
}

void check_errata() {
  const auto graph = graph_of({convolve()});
  const auto is_barred = [&](const char* more) {
    const json errata = json::parse(std::string(R"({"rules": [{"operation": "ConvFwd", "engine": 1)") + more + "}]}");
    return fe::check_errata(errata, "ConvFwd_eng1_k24=3", handle(), graph, [] { return true; });
  };
  EXPECT(is_barred("") &&
         is_barred(R"(, "knob": ["k24=3"], "input_shape": [1, -1, 1, 4], "filter_shape": [1, 1, 1, 2])"));
  EXPECT(!is_barred(R"(, "knob": ["k24=4"])") && !is_barred(R"(, "filter_shape": [1, 1, 1, 3])"));
  EXPECT(!is_barred(R"(, "cudnn_version_end": 9000)") && !is_barred(R"(, "cudnn_version_start": 990000)"));
  json none;
  EXPECT(!fe::load_from_config(none, "") && !fe::check_errata(none, "ConvFwd_eng1_", handle(), [] { return true; }));
}

void check_raw_calls() {
  const fe::ExecutionPlan plan = plan_for({convolve()});
  const Memory workspace(plan.getWorkspaceSize());
  Buffers buffers = {{'x', Floats{1, 2, 3, 4}}, {'y', Floats(3)}};
  EXPECT(cudnnBackendExecute(handle(), plan.get_raw_desc(), pack_of(buffers, workspace).get_raw_desc()) ==
         CUDNN_STATUS_BAD_PARAM);
  EXPECT(fe::getLastExecutionError() == "the variant pack has no buffer for tensor 119 ('w')");
  buffers.emplace('w', Floats{10, 1});
  const fe::VariantPack pack = pack_of(buffers, workspace);
  EXPECT(cudnnBackendExecute(handle(), pack.get_raw_desc(), plan.get_desc()->get_backend_descriptor()) ==
         CUDNN_STATUS_BAD_PARAM);
  EXPECT(fe::getLastExecutionError() == "the plan is a descriptor of another kind");
  if (handle() == nullptr) return;

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  EXPECT(cudaGraphCreate(&graph, 0) == cudaSuccess);
  EXPECT(cudnnBackendPopulateCudaGraph(handle(), plan.get_raw_desc(), pack.get_raw_desc(), graph) == 0);
  const Buffers others = {{'x', Floats{2, 4, 6, 8}}, {'w', Floats{10, 1}}, {'y', Floats(3)}};
  EXPECT(cudnnBackendUpdateCudaGraph(handle(), plan.get_raw_desc(), pack_of(others, workspace).get_raw_desc(), graph) ==
         0);
  EXPECT(cudaGraphInstantiate(&instance, graph, 0) == cudaSuccess &&
         cudaGraphLaunch(instance, stream()) == cudaSuccess);
  EXPECT(others.at('y').floats() == Floats{42, 64, 86});
  cudaGraphExecDestroy(instance);
  cudaGraphDestroy(graph);
}

template <class Build>
void expect_refusal(cudnnStatus_t status, const std::string& words, const Build& build) {
  std::string outcome = "success";
  try {
    build();
  } catch (const fe::cudnnException& exception) {
    outcome = fe::to_string(exception.getCudnnStatus()) + ": " + exception.what();
  }
  const bool is_right = outcome.find(fe::to_string(status)) == 0 && outcome.find(words) != std::string::npos;
  expect(is_right, "wanted \"" + words + "\" but got " + outcome, __FILE__, __LINE__);
}

#define EXPECT_BAD(words, ...) expect_refusal(CUDNN_STATUS_BAD_PARAM, words, [&] { __VA_ARGS__; })
#define EXPECT_UNSUPPORTED(words, ...) expect_refusal(CUDNN_STATUS_NOT_SUPPORTED, words, [&] { __VA_ARGS__; })

void check_refusals() {
  const Dims many(9, 1);
  EXPECT_BAD("mine", fe::throw_if([] { return true; }, "mine", CUDNN_STATUS_BAD_PARAM));
  EXPECT_BAD("call setId", fe::TensorBuilder().build());
  EXPECT_BAD("call setAlignment", described(1, {4}).setAlignment(0).build());
  EXPECT_BAD("it takes from 0 to 8", described(1, many).build());
  EXPECT_BAD("null pointer", described(1, {4}).setDim(1, nullptr).build());
  EXPECT_BAD("none may be negative", described(1, {-4}).build());
  EXPECT_BAD("one of its axes", described(1, {4}).setVectorCountAndDimension(4, 1).build());
  EXPECT_UNSUPPORTED("not one that opgraph has",
                     described(1, {4}).setDataType(static_cast<cudnnDataType_t>(18)).build());
  EXPECT_UNSUPPORTED("private to cuDNN",
                     fe::cudnnReorderFilterAndBiasInt8x32(handle(), real('w'), unit_convolution().build(), nullptr,
                                                          nullptr, nullptr, nullptr));
  EXPECT_BAD("the pointwise mode is not set", fe::PointWiseDescBuilder().build());
  EXPECT_BAD("call setSpatialDimCount", fe::ConvDescBuilder().build());
  EXPECT_BAD("needs 3 entries", unit_convolution().setNDims(3).build());

  using Kind = fe::DescriptorType_t;
  EXPECT_UNSUPPORTED("no operation for OPERATION_SIGNAL",
                     fe::OperationBuilder(Kind::OPERATION_SIGNAL_DESCRIPTOR).build());
  EXPECT_UNSUPPORTED(
      "number of groups",
      fe::OperationBuilder(Kind::OPERATION_NORM_BACKWARD_DESCRIPTOR).setNormalizationMode(CUDNN_GROUP_NORM).build());
  EXPECT_BAD("Reshape needs its tensor y",
             fe::OperationBuilder(Kind::OPERATION_RESHAPE_DESCRIPTOR).setxDesc(real(1)).build());
  EXPECT_BAD("needs a CONVOLUTION_DESCRIPTOR, not a MATMUL",
             convolve().setmatmulDesc(fe::MatMulDescBuilder().build()).build());
  EXPECT_BAD("\"121 ('y')\" [1, 1, 1, 4] must have dims [1, 1, 1, 3]", convolve(real('y')).build());
  EXPECT_BAD("holds nothing to add", convolve(described('y', {1, 1, 1, 3}).setVirtual().build()).setBeta(1.0).build());

  const auto negate = [](const fe::Tensor& x, const fe::Tensor& y) { return pointwise(CUDNN_POINTWISE_NEG, x, y); };
  EXPECT_BAD("has no operations", graph_of({}));
  EXPECT_BAD("is virtual, but no operation makes it", graph_of({negate(unreal(1), real(2))}));
  EXPECT_BAD("is made by both", graph_of({negate(real(1), real(2)), negate(real(3), real(2))}));
  EXPECT_BAD("in a cycle", graph_of({negate(real(1), unreal(2)), negate(unreal(2), real(1))}));
  EXPECT_BAD("by another description", graph_of({negate(real(1), real(2)), negate(real(2, {4}), real(3, {4}))}));

  auto mask = fe::OperationBuilder(Kind::OPERATION_RNG_DESCRIPTOR).setSeed(1).setyDesc(unreal('m'));
  mask.setRngDesc(fe::RngDescBuilder()
                      .setRngDistribution(CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                      .setBernoulliDistProbability(0.5)
                      .build());
  const auto saved = described('s', {1, 1, 1, 4}).setReorderType(CUDNN_TENSOR_REORDERING_F16x16).build();
  EXPECT_UNSUPPORTED("saves dropout in the layout F16x16",
                     graph_of({mask, pointwise(CUDNN_POINTWISE_MUL, real('p'), saved).setbDesc(unreal('m'))}));

  auto engine = fe::EngineBuilder().setOperationGraph(graph_of({convolve()})).setGlobalEngineIdx(0).build();
  engine.getSupportedKnobs()[0].setChoice(engine.getSupportedKnobs()[0].getMaxValue() + 1);
  EXPECT_BAD("KERNEL_CFG", fe::EngineConfigBuilder().setEngine(engine).build());
  EXPECT_BAD("the engine config is not set", fe::ExecutionPlanBuilder().build());
  EXPECT_BAD("was not written by opgraph", fe::ExecutionPlanBuilder().loadFromJson(R"({"engineId": 20})"));
  EXPECT_BAD("0 pointers but 1 ids", fe::VariantPackBuilder().setUids(1, many.data()).build());
  EXPECT_BAD("errata.rules[0].operation",
             fe::check_errata(json::parse(R"({"rules": [{"engine": 1}]})"), "", handle(), [] { return true; }));
}

}  // namespace

void check_builders() {
  check_backend_semantics();
  check_getters();
  check_heuristics_lists();
  check_errata();
  check_raw_calls();
  check_refusals();
}

}  // namespace frontend
