// Scalars, plans and caches across copies, threads and many shapes.

#include <array>
#include <atomic>
#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "catch_shim.h"
#include "harness/trial.h"

namespace opgraph::testing {
namespace {

Buffer uploaded(const Handle& handle, const std::vector<float>& values) {
  Buffer buffer;
  require_good(buffer.allocate(handle, std::ssize(values) * 4));
  require_good(buffer.copy_from_host(values.data()));
  return buffer;
}

std::vector<float> downloaded(const Buffer& buffer) {
  std::vector<float> values(buffer.byte_size() / 4);
  require_good(buffer.copy_to_host(values.data()));
  return values;
}

constexpr int64_t kXUid = 1;
constexpr int64_t kFactorUid = 2;
constexpr int64_t kYUid = 3;

Problem scaling_by(const Number& factor) {
  Problem p(DataType::FLOAT);
  const TensorPtr x = p.input({2});
  const TensorPtr scalar = p.tensor(factor, ScalarType::RUNTIME_PARAM);
  x->set_uid(kXUid);
  scalar->set_uid(kFactorUid);
  p.output(p.apply(PointwiseMode::MUL, x, scalar))->set_uid(kYUid);
  return p;
}

std::vector<uint8_t> plan_file(Graph& graph, const Handle& handle) {
  std::vector<uint8_t> file;
  if (graph.get_selected_plan_index() < 0) require_good(graph.build(handle));
  require_good(graph.serialize(file));
  return file;
}

Graph reloaded(Graph&& graph, const Handle& handle) {
  Graph copy;
  require_good(copy.deserialize(handle, plan_file(graph, handle)));
  return copy;
}

Graph reparsed(const Graph& graph) {
  Graph copy;
  CHECK(nlohmann::json::accept(graph.print()));
  require_good(copy.parse(graph.print()));
  return copy;
}

std::vector<float> scaled(const Graph& graph, const Handle& handle) {
  const Buffer x = uploaded(handle, {1, 2});
  const Buffer y = uploaded(handle, {0, 0});
  Buffer workspace;
  require_good(workspace.allocate(handle, graph.get_workspace_size()));
  require_good(graph.execute(handle, UidMap{{kXUid, x.data()}, {kYUid, y.data()}}, workspace.data()));
  return downloaded(y);
}

std::array<TensorPtr, 3> declare_window_sum(Problem& p, int64_t width) {
  const TensorPtr x = p.input({1, 1, 3, width});
  const TensorPtr w = p.input({1, 1, 3, 3});
  const auto attributes = ConvFpropAttributes().set_padding({0, 0}).set_stride({1, 1}).set_dilation({1, 1});
  return {x, w, p.output(p.conv_fprop(x, w, attributes))};
}

}  // namespace

TEST_CASE("A stored scalar outlives two saves and the graph that it came from", "[lifetimes]") {
  for (const Handle& handle : test_devices()) {
    Graph graph = reloaded(reloaded(scaling_by(0.1F), handle), handle);
    CHECK(scaled(graph, handle) == std::vector{0.1F, 0.2F});
    Problem other = scaling_by(3.0F);
    require_good(graph.deserialize(handle, plan_file(other, handle)));
    CHECK(scaled(graph, handle) == std::vector{3.0F, 6.0F});
  }
}

TEST_CASE("A stored scalar keeps its type and bits", "[lifetimes]") {
  const Handle handle = test_devices().back();
  for (const Number& scalar : {Number(-INFINITY), Number(-0.0F), Number(NAN), Number((int64_t{1} << 53) + 1)}) {
    Tensor tensor;
    const Graph graph = reloaded(reloaded(reparsed(reparsed(scaling_by(scalar))), handle), handle);
    require_good(graph.query_tensor_attributes_of_uid(kFactorUid, tensor));
    CHECK(tensor.get_value().value().type == scalar.type);
    CHECK(tensor.get_value().value().bits == scalar.bits);
  }
}

TEST_CASE("Threads share a plan", "[lifetimes]") {
  for (const Handle& handle : test_devices()) {
    Problem p(DataType::FLOAT);
    const std::array<TensorPtr, 3> tensors = declare_window_sum(p, 3);
    require_good(p.build(handle));

    std::atomic<int> right_count = 0;
    const auto work = [&](float value) {
      const Buffer x = uploaded(handle, std::vector(9, value));
      const Buffer w = uploaded(handle, std::vector(9, 1.0F));
      Buffer y = uploaded(handle, {0});
      Buffer workspace;
      require_good(workspace.allocate(handle, p.get_workspace_size()));
      const TensorMap pack = {{tensors[0], x.data()}, {tensors[1], w.data()}, {tensors[2], y.data()}};
      for (int run = 0; run < 1000; ++run) {
        const bool has_run = y.fill(kPoison).is_good() && p.execute(handle, pack, workspace.data()).is_good();
        right_count += has_run && downloaded(y)[0] == 9 * value ? 1 : 0;
      }
    };
    std::vector<std::thread> threads;
    threads.reserve(8);
    for (int value = 1; value <= 8; ++value) threads.emplace_back(work, value);
    for (std::thread& thread : threads) thread.join();
    CHECK(right_count == 8000);
  }
}

TEST_CASE("An equal graph finds its kernel whatever its names, and one with another constant does not", "[lifetimes]") {
  for (const Handle& handle : test_devices()) {
    const auto new_entries_of = [&](const std::string& name, float factor) {
      Problem p(DataType::FLOAT);
      const TensorPtr x = p.input({3, 1237});
      x->set_name(name).set_uid(std::ssize(name) + 100);
      p.output(p.apply(PointwiseMode::MUL, x, p.tensor(factor, ScalarType::COMPILE_TIME_CONST)));
      const CacheInfo before = cache_info();
      require_good(p.set_name(name).build(handle));
      const CacheInfo after = cache_info();
      CHECK(after.memory_hits + after.disk_hits + after.misses ==
            before.memory_hits + before.disk_hits + before.misses + 1);
      return after.entries - before.entries;
    };
    const int64_t usual_limit = cache_info().limit;
    require_good(set_cache_limit(0));
    require_good(set_cache_limit(usual_limit));
    CHECK(new_entries_of("x", 3) == 1);
    CHECK(new_entries_of("other", 3) == 0);
    CHECK(new_entries_of("x", 5) == 1);
  }
}

TEST_CASE("The cache stays within its limit over many shapes", "[lifetimes]") {
  const int64_t usual_limit = cache_info().limit;
  require_good(set_cache_limit(16));
  for (int64_t width = 3; width < 2003; ++width) {
    Problem p(DataType::FLOAT);
    declare_window_sum(p, width);
    require_good(p.build(Handle::cpu()));
  }
  CHECK(cache_info().entries == 16);
  require_good(set_cache_limit(usual_limit));
}

}  // namespace opgraph::testing
