// Generated loop kernels that take their sizes as arguments.
#include <set>

#include "catch_shim.h"
#include "core/text.h"
#include "engines/nvrtc/kernel.h"
#include "engines/nvrtc/loops/generator.h"
#include "engines/nvrtc/loops/refitting.h"
#include "engines/nvrtc/loops/writer.h"
#include "loops/emulator.h"
#include "loops/loop_cases.h"
#include "runtime/device.h"

namespace opgraph::testing {
namespace {

/// A loop at the size that it is tiled for, and at another.
struct Resized {
  LoopCase first;
  LoopCase second;
};

std::vector<Resized> resized_cases() {
  using enum DataType;
  return {
      {norm_case(HALF, {37, 256}, {37, 1}, {1, 256}), norm_case(HALF, {50, 248}, {50, 1}, {1, 248})},
      {softmax_case(FLOAT, {3, 9001}, {3, 1}), softmax_case(FLOAT, {2, 8503}, {2, 1})},
      {norm_backward_case(FLOAT, 300, 72), norm_backward_case(FLOAT, 411, 72)},
      {bias_case(HALF, {3, 7, 40}, {1, 7, 1}, {2, 1, 0}), bias_case(HALF, {5, 11, 24}, {1, 11, 1}, {2, 1, 0})},
      {cast_transpose_case(67, 45), cast_transpose_case(35, 101)},
  };
}

fusion::Loop merged_loop(const LoopCase& loop_case) {
  return fusion::merge_axes(fusion::make_loop(loop_case.piece().graph));
}

/// Calls `check(program)` with the second loop's program, for each kind of the first one's tilings that carries over.
template <class Check>
size_t check_refitted(const Resized& resized, const Device& device, size_t most_kinds, Check check) {
  const plan::Target target = {.device = device, .is_dynamic = true};
  const fusion::Loop first = merged_loop(resized.first);
  const fusion::Loop second = merged_loop(resized.second);
  std::set<std::string> kinds;
  for (const auto& [tiling, time] : nvrtc::loops::candidates(first, device)) {
    const std::vector<plan::Knobs> earlier = {nvrtc::loops::dynamic_knobs(first, tiling)};
    const std::string kind = concat(tiling.has_edges(), static_cast<int>(tiling.staging), tiling.step_count(first) > 1,
                                    tiling.split_count > 1, tiling.is_cluster, earlier[0].back());
    const std::vector<nvrtc::loops::Tiling> refitted = nvrtc::loops::refitted(second, earlier);
    if (refitted.empty() || kinds.size() == most_kinds || !kinds.insert(kind).second) continue;
    INFO(concat(resized.second.name, ", knobs ", earlier[0]));
    const nvrtc::Program program = nvrtc::loops::write_program(second, refitted[0], target);
    CHECK(program.source == nvrtc::loops::write_program(first, tiling, target).source);
    check(program);
  }
  return kinds.size();
}

}  // namespace

TEST_CASE("A loop's source serves for other sizes on the host", "[loops][shapes]") {
  for (const Resized& resized : resized_cases()) {
    const Expectation expectation(resized.second.piece(), resized.second.data);
    const auto check = [&](const nvrtc::Program& program) {
      CHECK(expectation.check(*emulate(program), DeviceKind::CPU) == std::string());
    };
    CHECK(check_refitted(resized, Device::typical_cuda(90), 4, check) > 0);
  }
}

TEST_CASE("A loop's source serves for other sizes on the GPU", "[loops][shapes][gpu]") {
  if (runtime::cuda_device_count() == 0) SKIP("there is no GPU");
  const Device& device = runtime::cuda_device(0);
  for (const Resized& resized : resized_cases()) {
    const Expectation expectation(resized.second.piece(), resized.second.data);
    check_refitted(resized, device, SIZE_MAX, [&](const nvrtc::Program& program) {
      CHECK(expectation.check(*nvrtc::make_kernel(program, device, {}), DeviceKind::CUDA) == std::string());
    });
  }
}

}  // namespace opgraph::testing
