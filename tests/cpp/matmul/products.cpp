#include <vector>

#include "catch_shim.h"
#include "core/error.h"
#include "engines/cublaslt/engine.h"
#include "engines/nvrtc/engine.h"
#include "engines/nvrtc/matmul/hopper_tiling.h"
#include "harness/trial.h"
#include "loops/emulator.h"
#include "loops/sketch.h"
#include "matmul/product_cases.h"
#include "runtime/device.h"

namespace opgraph::testing {
namespace {

/// With few multiprocessors, small problems get the large tiles and the long loops that are meant for large ones.
plan::Target with_two_cores(Device device) {
  const double share = 2.0 / device.core_count;
  device.core_count = 2;
  device.float_operations_per_time *= share;
  device.tensor_operations_per_time *= share;
  return {device};
}

std::vector<plan::Offer> product_offers(const plan::Engine& engine, const ir::Piece& piece,
                                        const plan::Target& target) {
  try {
    return engine.propose(piece.graph, target);
  } catch (const Error&) {
    return {};
  }
}

const plan::Engine& engine_of(const ProductCase& product) {
  return product.family == "choice" ? cublaslt::engine() : nvrtc::engine();
}

plan::Offer offer_of_family(const ProductCase& product, const ir::Piece& piece, const plan::Target& target) {
  for (const plan::Offer& offer : engine_of(product).propose(piece.graph, target)) {
    if (offer.label.find(product.family) != std::string::npos) return offer;
  }
  FAIL("no offer is labelled " << product.family);
  return {};
}

TEST_CASE("The kernels for products compile with no device", "[matmul]") {
  for (const ProductCase& product : GENERATE(false, true) ? huge_product_cases() : product_cases()) {
    INFO(product.name);
    const ir::Piece piece = product.make();
    const bool is_portable = product.family == "without" || product.family == "depthwise";
    const plan::Target target = with_two_cores(Device::typical_cuda(is_portable ? 75 : 90));
    CHECK(engine_of(product).compile(piece.graph, offer_of_family(product, piece, target).knobs, target, {}) !=
          nullptr);
  }
}

TEST_CASE("cuBLASLt declines the epilogues that it would only approximate", "[matmul]") {
  for (const ProductCase& product : inexact_cublaslt_cases()) {
    INFO(product.name);
    CHECK(product_offers(cublaslt::engine(), product.make(), {Device::typical_cuda(90)}).empty());
  }
}

TEST_CASE("The kernels for products match the reference when emulated", "[matmul]") {
  const plan::Target target = with_two_cores(Device::typical_cuda(90));
  for (const ProductCase& product : product_cases()) {
    if (product.family == "choice" || product.family == "Hopper") continue;
    INFO(product.name);
    const ir::Piece piece = product.make();
    const auto kernel = emulate(nvrtc::generate(piece.graph, offer_of_family(product, piece, target).knobs, target));
    CHECK(Expectation(piece, Expectation::Data::ORDINARY).check(*kernel, DeviceKind::CPU) == std::string());
  }
}

TEST_CASE("Every offer for a product matches the reference on the GPU", "[matmul][gpu][sharded]") {
  if (runtime::cuda_device_count() == 0) SKIP("there is no GPU");
  const Device& device = runtime::cuda_device(0);
  const plan::Target target = GENERATE(false, true) ? with_two_cores(device) : plan::Target{device};
  int64_t idx = 0;
  for (const ProductCase& product : product_cases()) {
    if (!is_in_shard(idx++)) continue;
    const ir::Piece piece = product.make();
    const Expectation expectation(piece, Expectation::Data::ORDINARY);
    for (const plan::Engine* engine : {&nvrtc::engine(), &cublaslt::engine()}) {
      std::vector<plan::Offer> offers = product_offers(*engine, piece, target);
      if (!engine->is_own() && !offers.empty()) offers.resize(1);  // cuBLASLt may have no second choice
      for (const plan::Offer& offer : offers) {
        INFO(product.name << ": " << offer.label);
        CHECK(expectation.check(*engine->compile(piece.graph, offer.knobs, target, {}), DeviceKind::CUDA) ==
              std::string());
      }
    }
  }
}

/// Launches a kernel many times with no pause.
struct Repeated final : plan::Kernel {
  std::shared_ptr<const plan::Kernel> kernel;

  void launch(const plan::Launch& launch) const override {
    for (int i = 0; i < 3000; ++i) kernel->launch(launch);
  }
};

TEST_CASE("A Hopper block outlives its partner's last arrival, however many stores are ahead of that",
          "[matmul][gpu]") {
  if (runtime::cuda_device_count() == 0 || runtime::cuda_device(0).sm_version != 90) SKIP("there is no Hopper GPU");
  const plan::Target target = {runtime::cuda_device(0)};
  const ProductCase product = shallow_product_case();
  const ir::Piece piece = product.make();
  const Expectation expectation(piece, Expectation::Data::ORDINARY);
  const int64_t generator = offer_of_family(product, piece, target).knobs[0];
  const auto in_turns = static_cast<int64_t>(nvrtc::Teamwork::IN_TURNS);
  Repeated repeated;
  repeated.kernel = nvrtc::engine().compile(piece.graph, {generator, in_turns, 64, 48, 2}, target, {});
  CHECK(expectation.check(repeated, DeviceKind::CUDA) == std::string());
}

}  // namespace
}  // namespace opgraph::testing
