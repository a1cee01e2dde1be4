// Generated loop kernels against the reference engine.
#include <set>

#include "catch_shim.h"
#include "core/text.h"
#include "engines/nvrtc/engine.h"
#include "engines/nvrtc/kernel.h"
#include "engines/nvrtc/loops/generator.h"
#include "engines/nvrtc/loops/pass.h"
#include "engines/nvrtc/loops/writer.h"
#include "harness/trial.h"
#include "loops/emulator.h"
#include "loops/loop_cases.h"
#include "runtime/device.h"

namespace opgraph::testing {
namespace {

using nvrtc::loops::Tiling;

const plan::Target kHopper = {Device::typical_cuda(90)};

fusion::Loop loop_of(const LoopCase& loop_case) {
  return fusion::merge_axes(fusion::make_loop(loop_case.piece().graph));
}

nvrtc::Program first_program(const ir::Graph& piece, const plan::Target& target) {
  return nvrtc::generate(piece, nvrtc::engine().propose(piece, target)[0].knobs, target);
}

/// Tilings of one kind go through the same branches of the generator.
std::string kind_of(const fusion::Loop& loop, const Tiling& tiling) {
  return concat(tiling.chunk_row_size > 1, tiling.has_edges(), static_cast<int>(tiling.staging),
                tiling.step_count(loop) > 1, tiling.split_count > 1, tiling.is_cluster, tiling.stays_packed,
                tiling.row_block_count < tiling.row_tile_count(loop));
}

size_t kernel_count(const LoopCase& loop_case) {
  return first_program(loop_case.piece().graph, kHopper).entries.size();
}

}  // namespace

TEST_CASE("The first offer for a loop is right on the host", "[loops]") {
  for (const auto& cases : {loop_cases(), arithmetic_cases(), scatter_cases()}) {
    for (const LoopCase& loop_case : cases) {
      INFO(loop_case.name);
      const ir::Piece piece = loop_case.piece();
      CHECK_THAT(
          Expectation(piece, loop_case.data).check(*emulate(first_program(piece.graph, kHopper)), DeviceKind::CPU),
          Catch::Matchers::Equals(""));
    }
  }
}

TEST_CASE("Each kind of tiling is right on the host", "[loops]") {
  std::set<std::string> kinds;
  for (const LoopCase& loop_case : loop_cases()) {
    const fusion::Loop loop = loop_of(loop_case);
    for (const auto& [tiling, time] : nvrtc::loops::candidates(loop, kHopper.device)) {
      if (!kinds.insert(kind_of(loop, tiling)).second) continue;
      INFO(concat(loop_case.name, ", knobs ", tiling.to_knobs()));
      const auto kernel = emulate(nvrtc::loops::write_program(loop, tiling, kHopper));
      CHECK_THAT(Expectation(loop_case.piece(), loop_case.data).check(*kernel, DeviceKind::CPU),
                 Catch::Matchers::Equals(""));
    }
  }
  CHECK(kinds.size() >= 15);
}

TEST_CASE("Loops are right on the GPU with each kind of tiling", "[loops][gpu][sharded]") {
  if (runtime::cuda_device_count() == 0) SKIP("there is no GPU");
  const plan::Target target = {runtime::cuda_device(0)};
  int64_t idx = 0;
  for (const LoopCase& loop_case : loop_cases()) {
    if (!is_in_shard(idx++)) continue;
    const fusion::Loop loop = loop_of(loop_case);
    const Expectation expectation(loop_case.piece(), loop_case.data);
    std::set<std::string> kinds;
    for (const auto& [tiling, time] : nvrtc::loops::candidates(loop, target.device)) {
      if (!kinds.insert(kind_of(loop, tiling)).second) continue;
      INFO(concat(loop_case.name, ", knobs ", tiling.to_knobs()));
      const auto kernel = nvrtc::make_kernel(nvrtc::loops::write_program(loop, tiling, target), target.device, {});
      CHECK_THAT(expectation.check(*kernel, DeviceKind::CUDA), Catch::Matchers::Equals(""));
    }
  }
}

TEST_CASE("Formulas, conversions and scatter are right on the GPU", "[loops][gpu]") {
  if (runtime::cuda_device_count() == 0) SKIP("there is no GPU");
  const plan::Target target = {runtime::cuda_device(0)};
  for (const auto& cases : {arithmetic_cases(), scatter_cases()}) {
    for (const LoopCase& loop_case : cases) {
      INFO(loop_case.name);
      const ir::Piece piece = loop_case.piece();
      const auto kernel = nvrtc::make_kernel(first_program(piece.graph, target), target.device, {});
      CHECK_THAT(Expectation(piece, loop_case.data).check(*kernel, DeviceKind::CUDA), Catch::Matchers::Equals(""));
    }
  }
}

TEST_CASE("Loops compile for each generation of GPU", "[loops]") {
  const plan::Target target = {Device::typical_cuda(GENERATE(75, 80, 90, 100))};
  for (const LoopCase& loop_case : {softmax_case(DataType::HALF, {4, 60001}, {4, 1}), cast_transpose_case(8, 12)}) {
    const auto kernel = nvrtc::make_kernel(first_program(loop_case.piece().graph, target), target.device, {});
    CHECK_THAT(kernel->artifact(), Catch::Matchers::ContainsSubstring("loop_pass_0"));
  }
}

TEST_CASE("A kernel's artifact is used only for the same source and GPU", "[loops]") {
  const auto artifact = [](int64_t size, int sm_version, const std::string& earlier) {
    const plan::Target target = {Device::typical_cuda(sm_version)};
    const ir::Graph piece = bias_case(DataType::FLOAT, {size}, {1}, {0}).piece().graph;
    return nvrtc::make_kernel(first_program(piece, target), target.device, earlier)->artifact();
  };
  const std::string marked = artifact(8, 90, "") + "mark";
  CHECK(artifact(8, 90, marked) == marked);
  CHECK_FALSE(artifact(9, 90, marked).ends_with("mark"));
  CHECK_FALSE(artifact(8, 80, marked).ends_with("mark"));
}

TEST_CASE("Loops read their inputs as few times as they can", "[loops]") {
  const fusion::Loop rows = loop_of(norm_case(DataType::BFLOAT16, {4000, 3000}, {4000, 1}, {1, 3000}));
  const Tiling tiling = nvrtc::loops::candidates(rows, kHopper.device)[0].tiling;
  CHECK(tiling.chunk_col_size == 8);
  CHECK_FALSE(nvrtc::loops::rereads(rows, tiling));
  CHECK(kernel_count(norm_backward_case(DataType::HALF, 9000, 2000)) == 2);

  for (const LoopCase& loop_case :
       {softmax_case(DataType::FLOAT, {9, 99}, {9, 1}), norm_case(DataType::FLOAT, {9, 99}, {9, 1}, {1, 99})}) {
    const fusion::Loop loop = loop_of(loop_case);
    CHECK(nvrtc::loops::Work(loop, false).sweeps(loop.row_axes).size() == 3);
    CHECK(nvrtc::loops::Work(loop, true).sweeps(loop.row_axes).size() == 2);
  }
}

TEST_CASE("A long chain of formulas is not unrolled far", "[loops]") {
  const LoopCase chain = {"chain", [](Sketch& s) {
                            auto x = s.input(DataType::FLOAT, {1 << 24});
                            for (int i = 0; i < 40; ++i) x = s.apply(PointwiseMode::SIN, {x});
                            s.output(x, DataType::FLOAT);
                          }};
  const auto candidates = nvrtc::loops::candidates(loop_of(chain), kHopper.device);
  REQUIRE_FALSE(candidates.empty());
  for (const auto& [tiling, time] : candidates) CHECK(tiling.chunk_count == 1);
}

TEST_CASE("A loop has 64-bit indices where its offsets need them", "[loops]") {
  const auto source = [](int64_t stride) {
    const LoopCase copy = {"copy",
                           [=](Sketch& s) { s.output(s.input(DataType::INT8, {3, 64}, {stride, 1}), DataType::INT8); }};
    return first_program(copy.piece().graph, kHopper).source;
  };
  CHECK_THAT(source(int64_t{1} << 30), Catch::Matchers::ContainsSubstring("const long long col_idx"));
  CHECK_THAT(source(int64_t{1} << 29), Catch::Matchers::ContainsSubstring("const int col_idx"));
}

}  // namespace opgraph::testing
