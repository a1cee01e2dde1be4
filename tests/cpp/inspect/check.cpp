// The check against the reference must name a kernel that is wrong, and no other.
#include "inspect/check.h"

#include <cmath>
#include <limits>

#include "api/call.h"
#include "api/graph_state.h"
#include "api/handle.h"
#include "cases/cases.h"
#include "catch_shim.h"

namespace opgraph::testing {
namespace {

/// A kernel that afterwards overwrites one element of its last result.
class SpoiltKernel final : public plan::Kernel {
 public:
  SpoiltKernel(const plan::Kernel& kernel, const runtime::Queue& queue, int64_t element_off, Scalar junk)
      : kernel_(kernel), queue_(queue), element_off_(element_off), junk_(junk) {}

  void launch(const plan::Launch& launch) const override {
    kernel_.launch(launch);
    char* element_ptr = static_cast<char*>(launch.arguments.back()) + byte_size(junk_.type, element_off_);
    runtime::copy_bytes(queue_, element_ptr, &junk_.bits, byte_size(junk_.type));
  }

 private:
  const plan::Kernel& kernel_;
  runtime::Queue queue_;
  int64_t element_off_;
  Scalar junk_;
};

/// Three products, each of which gives 32 in every element.
void declare_three_products(Problem& problem) {
  TensorPtr x = problem.input({16, 32}, {.values = {32}});
  for (const char* name : {"first", "second", "third"}) {
    x = problem.matmul(x, problem.input({32, 32}, {.values = {1.0 / 32}}), MatmulAttributes().set_name(name));
    x->set_name(name).set_data_type(problem.get_io_data_type());
  }
  problem.output(x);
}

CheckReport check_with_second_product_spoilt(const Handle& handle, Scalar junk) {
  Trial trial({"three products", junk.type, declare_three_products});
  trial.plan(handle, "", Plans::BEST);
  trial.select(0);
  Memory memory(handle, trial.images(), trial.graph().get_workspace_size());
  const runtime::Queue queue = HandleAccess::queue(handle);

  CheckReport report;
  const runtime::Observer observer = [&](const runtime::Program& program, size_t step, const plan::Launch& launch) {
    const SpoiltKernel spoilt(program.kernel(step), queue, 3 * 32 + 5, junk);
    report.kernels.push_back(
        inspect::check_step(program.plan(), step, step == 1 ? spoilt : program.kernel(step), launch));
  };
  const api::Addresses addresses(trial.graph().arguments(), memory.pack());
  api::GraphState::of(trial.graph())
      .plans->selected()
      .execute({.queue = queue, .arguments = addresses.span(), .workspace = memory.workspace(), .observer = &observer});
  return report;
}

TEST_CASE("The check blames the kernel that is wrong, and not those that read from it", "[inspect]") {
  for (const Handle& handle : test_devices()) {
    const CheckReport report = check_with_second_product_spoilt(handle, Scalar::of(FLOAT, 32.03125));
    REQUIRE(report.kernels.size() == 3);
    const KernelCheck& second = report.kernels[1];
    CHECK(report.first_difference() == &second);
    CHECK(
        report.print() ==
        concat("compared 3 kernels with the reference: 1 differs\nkernel 1, ", second.engine, " (", second.label,
               "): \"second\": matmul\n  \"second\" f32[16, 32] differs in 1 of 512 elements; the worst, at [3, 5], is "
               "32.03125 where the reference has 32\n"));
  }
}

TEST_CASE("The check tells rounding from error", "[inspect]") {
  for (const Handle& handle : test_devices()) {
    const auto is_caught = [&](DataType type, double value) {
      return check_with_second_product_spoilt(handle, Scalar::of(type, value)).first_difference() != nullptr;
    };
    CHECK_FALSE(is_caught(FLOAT, 32.0001));
    CHECK_FALSE(is_caught(HALF, 32.03125));
    CHECK_FALSE(is_caught(BFLOAT16, 32.25));
    CHECK(is_caught(HALF, 32.25));
    CHECK(is_caught(BFLOAT16, 34));
    CHECK(is_caught(FLOAT, std::nan("")));
    CHECK(is_caught(HALF, std::numeric_limits<double>::infinity()));
  }
}

TEST_CASE("The check passes every shared case", "[sharded][inspect]") {
  for_each_case([](const Case& test_case) {
    Trial trial(test_case);
    const Handle handle = test_devices().back();
    trial.plan(handle, "", Plans::BEST);
    trial.select(0);
    Memory memory(handle, trial.images(), 0);
    CheckReport report;
    require_good(trial.graph().check_kernels(handle, memory.pack(), report));
    INFO(report.print());
    CHECK(report.first_difference() == nullptr);
    CHECK(trial.faults(memory.download()) == std::string());
  });
}

}  // namespace
}  // namespace opgraph::testing
