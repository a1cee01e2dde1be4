// The planner against engines of made-up abilities.
#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <utility>

#include "catch_shim.h"
#include "ops/builder.h"
#include "ops/ops.h"
#include "plan/cost.h"
#include "runtime/program.h"

namespace opgraph::plan {
namespace {

using enum PointwiseMode;

struct Abilities {
  double matmul_time = 10;
  size_t most_nodes_with_matmul = 100;
  bool is_nondeterministic = false;
  bool refuses_late = false;
  bool is_missing = false;
  std::function<void()> while_compiling = [] {};
};

class IdleKernel final : public Kernel {
  void launch(const Launch& /*launch*/) const override {}
};

class MockEngine final : public Engine {
 public:
  MockEngine(std::string name, Abilities abilities) : name_(std::move(name)), abilities_(std::move(abilities)) {}

  std::string_view name() const override { return name_; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }
  bool is_own() const override { return true; }

  std::string version() const override {
    decline_unless(!abilities_.is_missing, "its library was not found");
    return "1";
  }

  std::vector<Offer> propose(const ir::Graph& piece, const Target& target) const override {
    Offer offer{.label = "mock", .time = target.device.launch_time + byte_count(piece) / target.device.bytes_per_time};
    for (const ir::Node& node : piece.nodes) {
      if (!node.is(ops::kMatmul)) continue;
      decline_unless(piece.nodes.size() <= abilities_.most_nodes_with_matmul, "the epilogue is too long");
      offer.time += abilities_.matmul_time;
    }
    if (abilities_.is_nondeterministic) offer.numerical_notes = {NumericalNote::NONDETERMINISTIC};
    return {offer};
  }

  std::shared_ptr<const Kernel> compile(const ir::Graph& /*piece*/, const Knobs& /*knobs*/, const Target& /*target*/,
                                        std::string_view /*artifact*/) const override {
    decline_unless(!abilities_.refuses_late, "the compiler gave up");
    abilities_.while_compiling();
    return std::make_shared<IdleKernel>();
  }

 private:
  std::string name_;
  Abilities abilities_;
};

/// A logical graph of 256 x 256 matrices.
struct Matrices {
  ir::Graph graph;
  ops::Builder builder{graph};
  std::vector<int64_t> uids;

  ir::ValueId argument() {
    uids.push_back(std::ssize(uids));
    return graph.add({"", DataType::FLOAT, {256, 256}, {256, 1}, ir::Storage::DEVICE, uids.back()});
  }

  void output(ir::ValueId value) { builder.define(argument(), value); }

  void add_layer() {
    const ir::ValueId x = argument();
    output(builder.apply(TANH_FWD, {builder.matmul(x, argument())}));
  }
};

/// Each kernel's engine and number of nodes.
std::string outline(const Plan& plan) {
  std::vector<std::string> kernels;
  for (const Step& step : plan.steps) kernels.push_back(concat(step.bid.engine->name(), step.nodes.size()));
  return join(kernels, " ");
}

struct Contest {
  MockEngine a;
  MockEngine b;
  std::array<const Engine*, 2> engines{&a, &b};
  Planner planner;

  Contest(const Matrices& matrices, Abilities first, Abilities second)
      : a("a", std::move(first)),
        b("b", std::move(second)),
        planner(matrices.graph, {Device{.launch_time = 2, .bytes_per_time = 1e5}}, engines, "") {}

  std::string best() { return outline(planner.rank({}, 8).front()); }
};

TEST_CASE("Fusion is weighed against a faster bare kernel", "[planner]") {
  Matrices matrices;
  matrices.add_layer();
  const Abilities bare{.matmul_time = 10, .most_nodes_with_matmul = 1};
  CHECK(Contest(matrices, bare, {.matmul_time = 15}).best() == "b3");
  CHECK(Contest(matrices, bare, {.matmul_time = 20}).best() == "a1 a2");
}

TEST_CASE("Epilogues that read each other's products form no cycle", "[planner]") {
  Matrices matrices;
  std::array<ir::ValueId, 2> products{};
  for (ir::ValueId& product : products) {
    const ir::ValueId x = matrices.argument();
    product = matrices.builder.matmul(x, matrices.argument());
  }
  matrices.output(matrices.builder.apply(ADD, {products[0], products[1]}));
  matrices.output(matrices.builder.apply(MUL, {products[1], products[0]}));
  CHECK(Contest(matrices, {}, {.matmul_time = 99}).best() == "a1 a5");
}

TEST_CASE("An engine without its library is passed over", "[planner]") {
  Matrices matrices;
  matrices.add_layer();
  CHECK(Contest(matrices, {.is_missing = true}, {.matmul_time = 99}).best() == "b3");
  CHECK_THROWS_WITH(Contest(matrices, {.is_missing = true}, {.is_missing = true}).best(),
                    "no engine on cpu runs matmul (a: its library was not found; b: its library was not found)");
}

TEST_CASE("A plan that is repeatable is always listed", "[planner]") {
  Matrices matrices;
  matrices.add_layer();
  Contest contest(matrices, {.is_nondeterministic = true}, {.matmul_time = 9999});
  const std::vector<Plan> plans = contest.planner.rank({}, 1);
  REQUIRE(plans.size() == 2);
  CHECK(outline(plans[0]) == "a3");
  CHECK(outline(plans[1]) == "b3");
}

TEST_CASE("A late refusal leads to another plan", "[planner]") {
  Matrices matrices;
  matrices.add_layer();
  Contest contest(matrices, {.refuses_late = true}, {.matmul_time = 99});
  const Plan first = contest.planner.rank({}, 1).front();
  REQUIRE(outline(first) == "a3");
  std::mutex mutex;
  CHECK(outline(runtime::build_program(first, contest.planner, mutex, matrices.uids).plan()) == "b3");
}

TEST_CASE("One graph is built while another is being compiled", "[planner]") {
  const auto build = [](PointwiseMode mode, const Abilities& abilities) {
    Matrices matrices;
    matrices.output(matrices.builder.apply(mode, {matrices.argument()}));
    Contest contest(matrices, abilities, {.is_missing = true});
    std::mutex mutex;
    runtime::build_program(contest.planner.rank({}, 1).front(), contest.planner, mutex, matrices.uids);
  };
  std::future<void> other;
  bool has_overlapped = false;
  build(SIN, {.while_compiling = [&] {
          other = std::async(std::launch::async, build, COS, Abilities());
          has_overlapped = other.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
        }});
  CHECK(has_overlapped);
}

}  // namespace
}  // namespace opgraph::plan
