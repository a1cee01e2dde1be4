// Input past a limit is refused before it takes memory, and no graph is too deep for a small stack.
#include "core/limits.h"

#include <pthread.h>

#include "catch_shim.h"
#include "core/text.h"
#include "ops/lower.h"
#include "ops/ops.h"
#include "service/sandbox.h"

namespace opgraph::testing {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

/// The message with which `attempt` fails in a process that has little memory to spare.
std::string refusal(const std::function<Status()>& attempt, int64_t spare_byte_size = 16 * kMebibyte) {
  return Child([&] {
           cap_memory(spare_byte_size);
           return attempt().err_msg;
         })
      .result();
}

std::string repeated(const std::string& text, int64_t count) {
  std::string result = text;
  while (std::ssize(result) < count * std::ssize(text)) result += result;
  result.resize(count * text.size());
  return result;
}

Status validate_input(const Dims& dims, const Dims& strides) {
  Problem p(DataType::FLOAT);
  p.output(p.apply(PointwiseMode::NEG, p.tensor(Tensor().set_name("x").set_dim(dims).set_stride(strides))));
  return p.validate();
}

/// Far less than a frame for each link of a chain.
void on_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 192 << 10);
  const auto run = [](void* function) -> void* { return (*static_cast<decltype(body)*>(function))(), nullptr; };
  pthread_t thread{};
  pthread_create(&thread, &attributes, run, &body);
  pthread_join(thread, nullptr);
}

constexpr int kChainLength = 3000;

TensorPtr chained(TensorPtr x, const std::function<TensorPtr(const TensorPtr&)>& link) {
  for (int count = 0; count < kChainLength; ++count) x = link(x);
  return x;
}

/// Each leaves its [1, 1, 2, 2] operand as it is, if that is all ones.
TensorPtr declare_chain(Problem& p, const std::string& kind, const TensorPtr& x) {
  const auto same = [&](const TensorPtr& y) { return p.apply(PointwiseMode::MUL, y, x); };
  if (kind == "pointwise") return chained(x, same);
  if (kind == "views") return chained(x, [&](const TensorPtr& y) { return p.transposed(y, {1, 0, 3, 2}); });
  if (kind == "concatenations") {
    return chained(same(x),
                   [&](const TensorPtr& y) { return p.concatenate({y}, ConcatenateAttributes().set_axis(0)); });
  }
  if (kind == "matmuls") {
    const TensorPtr half = p.apply(PointwiseMode::MUL, x, p.tensor(0.5F, ScalarType::COMPILE_TIME_CONST));
    return chained(x, [&](const TensorPtr& y) { return p.matmul(y, half); });
  }
  if (kind == "scores") return p.matmul(p.softmax(chained(p.matmul(x, x), same)), x);
  if (kind == "queries") {
    const auto upright = ReshapeAttributes().set_dim({2, 2, 1, 1}).set_reshape_mode(ReshapeMode::LOGICAL);
    const TensorPtr q =
        chained(x, [&](const TensorPtr& y) { return p.transposed(p.reshape(y, upright), {3, 2, 1, 0}); });
    return p.sdpa(q, x, x, SdpaAttributes().set_generate_stats(false))[0];
  }
  const auto modifier = [=](const auto& graph, const TensorPtr& scores) {
    const auto squash = PointwiseAttributes().set_mode(PointwiseMode::TANH_FWD);
    return chained(scores, [&](const TensorPtr& y) { return graph->pointwise(y, squash); });
  };
  return p.sdpa(x, x, x, SdpaAttributes().set_generate_stats(false).set_score_mod(modifier))[0];
}

/// From the declaration to the end of a loaded copy. Returns the result's first element.
float life_of_a_chain(const std::string& kind) {
  Problem p(DataType::FLOAT);
  const TensorPtr x = p.input({1, 1, 2, 2});
  x->set_uid(1);
  p.output(p.apply(PointwiseMode::ABS, declare_chain(p, kind, x)))->set_uid(2);
  if (has_engine("nvrtc")) {
    require_good(p.set_sm_version(90).build_operation_graph());
    require_good(p.create_execution_plans({HeurMode::A}));
  }
  require_good(p.build(Handle::cpu()));
  std::string explanation;
  std::vector<uint8_t> file;
  Graph loaded;
  require_good(p.explain(explanation));
  require_good(p.serialize(file));
  require_good(loaded.deserialize(Handle::cpu(), file));

  std::vector<float> ones(4, 1);
  std::vector<float> result(4);
  std::vector<uint8_t> workspace(loaded.get_workspace_size());
  require_good(loaded.execute(Handle::cpu(), UidMap{{1, ones.data()}, {2, result.data()}}, workspace.data()));
  return result[0];
}

}  // namespace

TEST_CASE("A file that is too large is refused unread", "[service][memory_cap]") {
  const Folder folder;
  overwrite(folder / "plan", "");
  std::filesystem::resize_file(folder / "plan", kMostFileBytes + 1);  // a hole, which takes no room
  CHECK(refusal([&] { return Graph().load(Handle::cpu(), folder / "plan"); }) ==
        concat("the file \"", folder / "plan", "\" is over the limit of 1073741824 bytes"));
}

TEST_CASE("JSON that is too deep or too long is refused unparsed", "[service][memory_cap]") {
  const std::string deep = repeated("{\"nodes\":[", 1000000);
  CHECK(refusal([&] { return Graph().parse(deep); }) == "the graph description is nested more than 32 levels deep");
  const std::string wide = "[" + repeated("0,", kMostJsonValues) + "0]";
  CHECK(refusal([&] { return Graph().parse(wide); }) == "the graph description has more than 64000000 values");
}

TEST_CASE("Too many nodes are refused, in a file and in memory", "[service][memory_cap]") {
  const std::string text = "{\"nodes\":[" + repeated("0,", kMostNodes) + "0]}";
  CHECK(refusal([&] { return Graph().parse(text); }, 256 * kMebibyte) ==
        "description.nodes has 1000001 entries; the limit is 1000000");

  ir::Description description;
  description.graph.nodes.resize(kMostNodes + 1, ir::Node(ops::kBroadcast));
  CHECK_THROWS_WITH(ops::infer(description),
                    "the graph has 1000001 nodes and 0 tensors; the limits are 1000000 and 4000000");
}

TEST_CASE("A tensor of too high a rank, or too large to address, is refused", "[service]") {
  CHECK(validate_input(Dims(16, 1), Dims(16, 1)).is_good());
  CHECK(validate_input(Dims(17, 1), Dims(17, 1)).err_msg == "tensor \"x\" has rank 17; the most is 16");
  CHECK(validate_input({1}, Dims(100000, 1)).err_msg == "tensor \"x\" has rank 100000; the most is 16");
  const int64_t large = int64_t{1} << 32;
  const std::string reason = " is too large to address; its elements and their span must be below 2^56";
  CHECK(validate_input({large, large}, {0, 0}).err_msg ==
        "tensor \"x\" with dims [4294967296, 4294967296] and strides [0, 0]" + reason);
  CHECK(validate_input({3}, {INT64_MAX}).err_msg ==
        "tensor \"x\" with dims [3] and strides [9223372036854775807]" + reason);
}

TEST_CASE("A graph outlives a lack of memory", "[service][memory_cap]") {
  Trial trial(layer_case(DataType::FLOAT));
  trial.plan(Handle::cpu(), "", Plans::BEST);
  trial.select(0);
  const std::string text = "[" + repeated("0,", 8000000) + "0]";
  const Child child([&] {
    cap_memory(16 * kMebibyte);
    Buffer buffer;
    Problem large(DataType::FLOAT);  // whose kernels there is no room to time, so the estimates stand
    large.output(large.softmax(large.input({1 << 15, 1 << 15})));
    return join(
        {trial.graph().parse(text).err_msg, buffer.allocate(Handle::cpu(), 1 << 30).err_msg,
         large.build(Handle::cpu(), {HeurMode::B}).err_msg, trial.faults(trial.run(trial.graph(), Handle::cpu()))},
        "|");
  });
  CHECK(child.result() == "the host is out of memory|the host is out of memory: 1073741824 bytes were needed||");
}

TEST_CASE("Nothing recurses on the depth of a graph", "[service][depth]") {
  const std::string kind = GENERATE("pointwise", "views", "concatenations", "matmuls", "scores", "queries", "modifier");
  INFO(kind);
  const Child child([&] {
    std::string outcome;
    on_small_stack([&] {
      try {
        outcome = fixed(life_of_a_chain(kind), 3);
      } catch (const std::exception& error) {
        outcome = error.what();
      }
    });
    return outcome;
  });
  CHECK(child.result() == "1.000");
}

}  // namespace opgraph::testing
