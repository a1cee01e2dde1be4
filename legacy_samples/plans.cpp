// The ways to choose a plan.
#include <filesystem>
#include <random>

#include "utils.h"

namespace samples {
namespace {

/// A convolution, and the check of a plan for it.
struct Layer {
  fe::Tensor x = nhwc('x', {2, 16, 6, 6}, CUDNN_DATA_HALF).build();
  fe::Tensor w = nhwc('w', {8, 16, 3, 3}, CUDNN_DATA_HALF).build();
  fe::Tensor y = nhwc('y', {2, 8, 6, 6}, CUDNN_DATA_HALF).build();

  fe::OperationGraph graph() const {
    Operations operations;
    operations.convolve(x, w, y);
    return operations.graph();
  }

  double error_of(const fe::ExecutionPlan& plan) const {
    const Data data = run(plan, {x, w}, {y});
    return relative_error(data['y'], reference::conv_fprop(data['x'], data['w']));
  }
};

fe::EngineConfigList from_heuristics(fe::OperationGraph& graph) {
  fe::EngineConfigList configs;
  fe::get_heuristics_list<1>({"heuristics_instant"}, graph, fe::AllowAll, configs);
  return configs;
}

fe::EngineConfigList from_fallback_list(fe::OperationGraph& graph) {
  return fe::EngineFallbackListBuilder()
      .setOperationGraph(graph)
      .setOperation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .build()
      .getFallbackList();
}

fe::EngineConfigGenerator both_sources() {
  const std::array<fe::GeneratorSource, 2> sources = {from_heuristics, from_fallback_list};
  return {sources.size(), sources.data()};
}

constexpr int64_t kWorkspaceLimit = 1 << 24;

bool needs_too_much(const fe::ExecutionPlan& plan) { return plan.getWorkspaceSize() > kWorkspaceLimit; }

}  // namespace

TEST_CASE("Use global(index) for execution", "[frontend][global_index][wgrad]") {
  const auto describe = [](int64_t id, std::array<int64_t, 4> dims) {
    const int64_t strides[] = {dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3], 1};
    return fe::TensorBuilder()
        .setDim(4, dims.data())
        .setStride(4, strides)
        .setId(id)
        .setAlignment(4)
        .setDataType(CUDNN_DATA_FLOAT)
        .build();
  };
  const fe::Tensor x = describe('x', {2, 4, 7, 7});
  const fe::Tensor dy = describe('y', {2, 6, 4, 4});
  const fe::Tensor dw = describe('w', {6, 4, 3, 3});
  const int64_t ones[] = {1, 1};
  const int64_t twos[] = {2, 2};
  const auto settings = fe::ConvDescBuilder()
                            .setComputeType(CUDNN_DATA_FLOAT)
                            .setMathMode(CUDNN_CROSS_CORRELATION)
                            .setSpatialDimCount(2)
                            .setSpatialStride(2, twos)
                            .setPrePadding(2, ones)
                            .setPostPadding(2, ones)
                            .setDilation(2, ones)
                            .build();
  // The gradient is added to half of what dw holds.
  const auto operation = fe::OperationBuilder(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
                             .setxDesc(x)
                             .setdyDesc(dy)
                             .setdwDesc(dw)
                             .setcDesc(settings)
                             .setAlpha(2.0F)
                             .setBeta(0.5F)
                             .build();
  const fe::Operation* operations[] = {&operation};
  const auto graph = fe::OperationGraphBuilder().setHandle(handle()).setOperationGraph(1, operations).build();

  auto engine = fe::EngineBuilder().setGlobalEngineIdx(0).setOperationGraph(graph).build();
  for (auto& knob : engine.getSupportedKnobs()) knob.setChoice(knob.getMinValue() + knob.getStride());
  const auto config = fe::EngineConfigBuilder().setEngine(engine).build();
  const auto plan = fe::ExecutionPlanBuilder().setHandle(handle()).setEngineConfig(config).build();
  CHECK(plan.getTag() == "ConvBwdFilter_eng0_k24=1");

  const Data data = allocate({x, dy, dw}, {}, plan.getWorkspaceSize());
  const Array before = data['w'];
  const int64_t ids[] = {'x', 'y', 'w'};
  void* pointers[] = {data.pack().at('x'), data.pack().at('y'), data.pack().at('w')};
  const auto pack = fe::VariantPackBuilder()
                        .setWorkspacePointer(data.workspace())
                        .setDataPointers(3, pointers)
                        .setUids(3, ids)
                        .build();
  REQUIRE(cudnnBackendExecute(handle(), plan.get_raw_desc(), pack.get_raw_desc()) == CUDNN_STATUS_SUCCESS);

  const Array gradient = reference::conv_wgrad(data['y'], data['x'], dims_of(dw), {.stride = 2});
  CHECK(relative_error(data['w'], 2 * gradient + 0.5 * before) < kFloatError);
}

TEST_CASE("Use heuristics for execution", "[frontend][heuristics][conv]") {
  const Layer layer;
  const fe::OperationGraph graph = layer.graph();
  const cudnnBackendHeurMode_t mode = GENERATE(CUDNN_HEUR_MODE_INSTANT, CUDNN_HEUR_MODE_B);
  auto heuristics = fe::EngineHeuristicsBuilder().setOperationGraph(graph).setHeurMode(mode).build();

  fe::EngineConfigList repeatable;
  fe::filter(heuristics.getEngineConfig(heuristics.getEngineConfigCount()), repeatable,
             fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC>);
  REQUIRE(!repeatable.empty());
  const auto plan = fe::ExecutionPlanBuilder().setHandle(handle()).setEngineConfig(repeatable[0]).build();
  CHECK(layer.error_of(plan) < kHalfError);
}

TEST_CASE("Use fallback for execution", "[frontend][fallback][conv]") {
  const Layer layer;
  fe::OperationGraph graph = layer.graph();
  const fe::EngineConfigList configs = from_fallback_list(graph);
  REQUIRE(!configs.empty());
  const auto plan = fe::ExecutionPlanBuilder().setHandle(handle()).setEngineConfig(configs[0], graph.getTag()).build();
  CHECK(layer.error_of(plan) < kHalfError);
}

TEST_CASE("Use cudnnGetPlan for execution", "[frontend][cudnnGetPlan][conv]") {
  const Layer layer;
  const fe::executionPlans_t plans = both_sources().cudnnGetPlan(handle(), layer.graph(), needs_too_much);
  REQUIRE(plans.size() >= 2);
  for (const fe::ExecutionPlan& plan : plans) CHECK(layer.error_of(plan) < kHalfError);
}

TEST_CASE("Use cudnnFindPlan for execution", "[frontend][cudnnFindPlan][conv]") {
  const Layer layer;
  const Data data = allocate({layer.x, layer.w}, {layer.y}, kWorkspaceLimit);
  const fe::executionPlans_t plans =
      both_sources().cudnnFindPlan<fe::CudnnFindSamplingTechnique::CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE>(
          handle(), layer.graph(), variant_pack(data), needs_too_much);
  REQUIRE(plans.size() >= 2);
  CHECK(std::ranges::is_sorted(plans, {}, &fe::ExecutionPlan::getExecutionTime));
  CHECK(layer.error_of(plans.front()) < kHalfError);
}

TEST_CASE("Use Plan cache for rerunning the same convolution", "[frontend][plan_cache][conv]") {
  const Layer layer;
  const Data data = allocate({layer.x, layer.w}, {layer.y}, kWorkspaceLimit);
  fe::ExecutionPlanCache cache("convolutions");
  cache.set_saturation_count(2);

  // It searches until one plan has been the fastest twice.
  int search_count = 0;
  const fe::ExecutionPlan* cached = nullptr;
  while (!cache.get_plan_from_cache(layer.graph(), cached)) {
    both_sources().cudnnFindPlanAndCache<fe::CudnnFindSamplingTechnique::CUDNN_FIND_SAMPLE_ONCE>(
        handle(), layer.graph(), variant_pack(data), cache, needs_too_much);
    ++search_count;
  }
  CHECK(search_count >= 2);
  CHECK(layer.error_of(*cached) < kHalfError);

  const Layer other = {.w = nhwc('w', dims_of(layer.w), CUDNN_DATA_BFLOAT16).build()};
  CHECK(!cache.get_plan_from_cache(other.graph(), cached));
}

TEST_CASE("Use errata to block global(index) for execution", "[frontend][errata][conv]") {
  const auto path = std::filesystem::temp_directory_path() / ("errata" + std::to_string(std::random_device()()));
  std::ofstream(path) << R"({"version": 1, "rules": [{"rule_id": "slow here", "operation": "ConvFwd", "engine": 0,
      "cudnn_version_start": 8000, "cudnn_version_end": -1, "shape_format": "NHWC", "input_shape": [-1, 6, 6, 16]}]})";
  json errata;
  REQUIRE(fe::load_from_config(errata, path));
  std::filesystem::remove(path);

  const Layer layer;
  const fe::OperationGraph graph = layer.graph();
  const auto plans = both_sources().cudnnGetPlan(handle(), graph, [&](const fe::ExecutionPlan& plan) {
    return fe::check_errata(errata, plan.getTag(), handle(), graph, [] { return true; });
  });
  REQUIRE(plans.size() == 1);
  CHECK(plans[0].getTag() == "ConvFwd_eng2_k24=0");
  CHECK(layer.error_of(plans[0]) < kHalfError);

  // The numbers are opgraph's. A program that names one of cuDNN's engines is told so.
  CHECK_THROWS_WITH(fe::EngineBuilder().setGlobalEngineIdx(20).setOperationGraph(graph).build(),
                    Catch::Matchers::ContainsSubstring("cuDNN's engine numbers mean nothing here"));
}

TEST_CASE("Execution plan as JSON", "[frontend][serialization][conv]") {
  const Layer layer;
  const fe::ExecutionPlan plan = best_plan(layer.graph());
  const auto loaded = fe::ExecutionPlanBuilder().setHandle(handle()).loadFromJson(plan.getJsonRepresentation());
  CHECK(loaded.getTag() == plan.getTag());
  CHECK(layer.error_of(loaded) < kHalfError);
}

}  // namespace samples
