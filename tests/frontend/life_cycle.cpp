// Every form of building, choosing and executing a plan, on y = x * x.
#include "support.h"

namespace frontend {
namespace {

const std::vector<float> kSquares = {1, 4, 9, 16};

struct HandleOwner {
  operator cudnnHandle_t() const { return handle(); }
};

struct Square {
  TestGraph graph;
  T x = graph.input({1, 4});
  T y = graph.pointwise(x, x, Pointwise_attributes().set_mode(PointwiseMode_t::MUL));
  Memory x_memory{std::vector<float>{1, 2, 3, 4}};
  Memory y_memory{4 * sizeof(float)};
  Memory scratch{size_t{1} << 16};
  void* workspace = scratch.data();
  Pack by_uid = {{1, x_memory.data()}, {2, y_memory.data()}};
  std::unordered_map<T, void*> by_tensor = {{x, x_memory.data()}, {y, y_memory.data()}};
  std::array<void*, 2> sorted = {x_memory.data(), y_memory.data()};

  Square() { y->set_output(true); }

  /// Whether the call succeeded and wrote `expected`. It clears the output.
  bool gives(const fe::error_t& status, const std::vector<float>& expected = kSquares) const {
    const bool is_right = EXPECT_OK(status) && y_memory.floats() == expected;
    std::memset(y_memory.data(), 0, 4 * sizeof(float));
    return is_right;
  }
};

void check_steps() {
  Square s;
  Graph& graph = s.graph.set_name("square").set_sm_count(-1).set_sm_version(-1);
  std::vector<fe::BehaviorNote_t> notes;
  std::string name;
  std::string same_name;
  int64_t size = -1;
  EXPECT_OK(Graph().validate());
  EXPECT_OK(graph.validate());
  EXPECT(graph.create_execution_plans({HeurMode_t::A}) == error_code_t::HEURISTIC_QUERY_FAILED);
  EXPECT(graph.build_operation_graph() == error_code_t::ATTRIBUTE_NOT_SET);
  EXPECT_OK(graph.build_operation_graph(handle()));
  EXPECT(s.x->get_uid() == 1 && s.y->get_uid() == 2 && graph.get_execution_plan_count() == 0);
  const size_t key = graph.key();

  EXPECT_OK(graph.create_execution_plans({HeurMode_t::A, HeurMode_t::B, HeurMode_t::FALLBACK, HeurMode_t::OPENSOURCE}));
  EXPECT_OK(graph.check_support());
  EXPECT_OK(graph.check_support(handle()));
  EXPECT(graph.get_behavior_notes(notes) == error_code_t::INVALID_VALUE);
  EXPECT_OK(graph.get_behavior_notes_for_plan_at_index(0, notes));
  EXPECT(graph.execute(handle(), s.by_uid, s.workspace) == error_code_t::GRAPH_EXECUTION_FAILED);
  EXPECT(graph.build_plan_at_index(-1) == error_code_t::GRAPH_EXECUTION_FAILED);

  EXPECT_OK(graph.build_plan_at_index(0));
  EXPECT_OK(graph.build_plan_at_index(handle(), 0));
  EXPECT_OK(graph.build_plans());
  EXPECT_OK(graph.build_plans(handle(), fe::BuildPlanPolicy_t::ALL, false));
  EXPECT_OK(graph.get_behavior_notes(notes));
  EXPECT_OK(graph.get_plan_name(name));
  EXPECT_OK(graph.get_plan_name_at_index(0, same_name));
  EXPECT(name == same_name && name.rfind("eng", 0) == 0 && graph.key() == key);
  EXPECT_OK(graph.get_workspace_size(size));
  EXPECT(size == graph.get_workspace_size() && size <= graph.get_autotune_workspace_size());
  EXPECT_OK(graph.get_workspace_size_plan_at_index(0, size));
  EXPECT(size == graph.get_workspace_size_plan_at_index(0));

  std::ostringstream text;
  text << graph;
  EXPECT(text.str() == graph.print() && json::parse(text.str())["context"]["name"] == "square");
}

void check_execution() {
  Square s;
  EXPECT_OK(s.graph.build(handle(), {HeurMode_t::A}, fe::BuildPlanPolicy_t::ALL, false));
  Graph graph = std::move(s.graph);
  EXPECT_OK(graph.prepare_variant_pack_template());
  EXPECT(graph.get_variant_pack_uids_sorted() == Dims{1, 2});
  EXPECT(s.gives(graph.warmup(handle()), {0, 0, 0, 0}));
  EXPECT(s.gives(graph.execute(handle(), s.by_uid, s.workspace)));
  EXPECT(s.gives(graph.execute(HandleOwner(), s.by_tensor, s.workspace)));
  EXPECT(s.gives(graph.execute(handle(), s.sorted.data(), 2, s.workspace)));
  EXPECT(s.gives(graph.execute_plan_at_index(handle(), s.by_uid, s.workspace, 0)));
  EXPECT(s.gives(graph.execute_plan_at_index(handle(), s.by_tensor, s.workspace, 0)));
  EXPECT(s.gives(graph.execute_plan_at_index(handle(), s.sorted.data(), 2, s.workspace, 0)));
  EXPECT(s.gives(graph.autotune(handle(), s.by_uid, s.workspace)));
  EXPECT(s.gives(graph.autotune(handle(), s.by_tensor, s.workspace, nullptr)));
  EXPECT(graph.execute(handle(), s.sorted.data(), 1, s.workspace) == error_code_t::INVALID_VARIANT_PACK);
}

void check_overrides() {
  Square s;
  Graph& graph = s.graph.set_override_shape_enabled(true);
  EXPECT_OK(graph.build(handle(), {HeurMode_t::A}));
  const Dims uids = {1, 2};
  const std::vector<Dims> shapes = {{1, 2}, {1, 2}};
  const std::vector<Dims> strides = {{4, 2}, {2, 1}};
  const std::vector<float> odd = {1, 9, 0, 0};
  int64_t size = -1;
  EXPECT_OK(graph.get_workspace_size(handle(), size, uids, shapes, strides));
  EXPECT(size == graph.get_workspace_size(handle(), uids, shapes, strides));
  EXPECT(size == graph.get_workspace_size_plan_at_index(0, handle(), uids, shapes, strides));
  EXPECT(s.gives(graph.execute(handle(), s.by_uid, s.workspace, uids, shapes, strides), odd));
  EXPECT(s.gives(graph.execute_plan_at_index(handle(), s.by_uid, s.workspace, 0, uids, shapes, strides), odd));
  EXPECT(
      s.gives(graph.execute_plan_at_index(handle(), s.sorted.data(), 2, s.workspace, 0, uids, shapes, strides), odd));
}

void check_filters_and_knobs() {
  Square s;
  Graph& graph = s.graph;
  int64_t engine = -1;
  std::vector<fe::Knob> knobs;
  std::unordered_map<fe::KnobType_t, int64_t> choices;
  EXPECT_OK(graph.build_operation_graph(handle()));
  EXPECT_OK(graph.get_engine_count(engine));
  EXPECT_OK(graph.get_knobs_for_engine(engine - 1, knobs));
  const fe::Knob knob(knobs.at(0).type, knobs[0].maxValue, knobs[0].minValue, knobs[0].stride);
  EXPECT(knob.type == fe::KnobType_t::KERNEL_CFG && knob.minValue + knob.stride <= knob.maxValue);
  EXPECT_OK(graph.create_execution_plan(0, {{knob.type, knob.minValue + knob.stride}}));
  EXPECT_OK(graph.get_engine_and_knobs_at_index(0, engine, choices));
  EXPECT_OK(graph.create_execution_plan(engine, choices));
  EXPECT(graph.get_execution_plan_count() == 2);

  const auto barred = error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED;
  EXPECT(graph.deselect_engines({"eng"}).check_support() == barred);
  EXPECT(graph.deselect_engines({}).deselect_workspace_greater_than(-1).build_plan_at_index(0) == barred);
  EXPECT(graph.deselect_workspace_greater_than(1 << 20).deselect_shared_mem_greater_than(-1).build_plans() == barred);
  graph.deselect_shared_mem_greater_than(1 << 20).select_behavior_notes({}).deselect_numeric_notes(
      {fe::NumericalNote_t::FFT});
  EXPECT_OK(graph.deselect_behavior_notes({fe::BehaviorNote_t::REQUIRES_BIAS_INT8x32_REORDER}).check_support());
  EXPECT(graph.select_numeric_notes({fe::NumericalNote_t::WINOGRAD}).check_support() == barred);
}

void check_caches_and_properties() {
  const auto cache = std::make_shared<fe::KernelCache>();
  Square s;
  EXPECT(s.graph.set_kernel_cache(cache).validate() == error_code_t::GRAPH_NOT_SUPPORTED);
  EXPECT(!cache->is_finalized());

  fe::DeviceProperties measured;
  std::vector<uint8_t> bytes;
  EXPECT(measured.status().is_bad());
  EXPECT_OK(measured.set_device_id(0).set_handle(handle()).build());
  EXPECT_OK(measured.serialize(bytes));
  const auto properties = std::make_shared<fe::DeviceProperties>();
  EXPECT_OK(properties->deserialize(bytes));
  EXPECT(properties->deserialize(bytes).is_bad() && properties->describe() == measured.describe() &&
         json::accept(bytes));

  EXPECT_OK(s.graph.set_dynamic_shape_enabled(true).set_device_properties(properties).build({HeurMode_t::A}));
  EXPECT(s.gives(s.graph.execute(handle(), s.by_uid, s.workspace)));

  std::string text;
  fe::KernelCache fresh;
  EXPECT(cache->is_finalized() && cache->status().is_good() && !cache->describe().empty());
  EXPECT_OK(cache->to_json(text));
  EXPECT_OK(fresh.from_json(text));
  EXPECT(fresh.from_json(text).is_bad());
}

void check_streams_and_cuda_graphs() {
  Square s;
  EXPECT_OK(s.graph.build(handle(), {HeurMode_t::A}));
  EXPECT(s.graph.update_cuda_graph(handle(), s.by_uid, s.workspace, nullptr) == error_code_t::INVALID_VALUE);
  if (handle() == nullptr) return;

  const auto launch = [](cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    EXPECT(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);
    EXPECT(cudaGraphLaunch(executable, stream()) == cudaSuccess);
    EXPECT(cudaGraphExecDestroy(executable) == cudaSuccess && cudaGraphDestroy(graph) == cudaSuccess);
    return fe::error_t();
  };

  // The work goes to the handle's stream: capturing that stream holds it back.
  cudaGraph_t captured = nullptr;
  EXPECT(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  const fe::error_t status = s.graph.execute(handle(), s.by_uid, s.workspace);
  EXPECT(cudaStreamEndCapture(stream(), &captured) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  EXPECT(s.gives(status, {0, 0, 0, 0}));
  EXPECT(s.gives(launch(captured)));

  cudaGraph_t filled = nullptr;
  const Memory other({4, 3, 2, 1});
  EXPECT(cudaGraphCreate(&filled, 0) == cudaSuccess);
  EXPECT_OK(s.graph.populate_cuda_graph(handle(), s.by_tensor, s.workspace, filled));
  EXPECT(s.graph.populate_cuda_graph(handle(), s.by_uid, s.workspace, filled) == error_code_t::INVALID_VALUE);
  s.by_tensor[s.x] = other.data();
  EXPECT_OK(s.graph.update_cuda_graph(handle(), s.by_tensor, s.workspace, filled));
  EXPECT(s.gives(launch(filled), {16, 9, 4, 1}));
}

}  // namespace

void check_life_cycle() {
  check_steps();
  check_execution();
  check_overrides();
  check_filters_and_knobs();
  check_caches_and_properties();
  check_streams_and_cuda_graphs();
}

}  // namespace frontend
