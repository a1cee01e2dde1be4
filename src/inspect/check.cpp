#include "inspect/check.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "core/progress.h"
#include "inspect/snapshot.h"
#include "inspect/tolerance.h"
#include "inspect/words.h"
#include "ops/attention_dropout.h"
#include "runtime/engines.h"

namespace opgraph::inspect {
namespace {

bool draws_other_numbers(const ir::Graph& piece, const Device& device) {
  return std::ranges::any_of(piece.nodes, [&](const ir::Node& node) {
    const bool is_attention = node.is(ops::kAttention) || node.is(ops::kAttentionBackward);
    return is_attention && node.has_input("SEED") && ops::draws_as_cudnn(piece, node, device);
  });
}

/// Why the reference cannot stand beside a kernel; empty if it can.
std::string_view obstacle(const ir::Graph& piece, const plan::Engine& engine, const Device& device) {
  if (engine.runs_collectives()) return "its result depends on the other ranks";
  return draws_other_numbers(piece, device) ? "its dropout draws cuDNN's random numbers, and the reference does not"
                                            : "";
}

/// The reference's results are left in the copies of the outputs.
std::vector<HostCopy> run_reference(const ir::Graph& piece, std::vector<HostCopy> arguments) {
  const plan::Engine& reference = **std::ranges::find(runtime::engines(), "reference", &plan::Engine::name);
  std::vector<void*> pointers(arguments.size());
  std::ranges::transform(arguments, pointers.begin(), [](HostCopy& copy) { return copy.data(); });
  reference.compile(piece, {}, {Device::cpu()}, {})->launch({pointers});
  return arguments;
}

/// Scales each number of the inputs by up to `error` either way, the same on every call.
std::vector<HostCopy> disturb(std::vector<HostCopy> arguments, size_t input_count, double error) {
  std::minstd_rand random;
  std::uniform_real_distribution factor(1 - error, 1 + error);
  for (HostCopy& input : std::span(arguments).first(input_count)) {
    if (!is_float(input.type())) continue;
    const HostCopy original = input;
    original.for_each([&](int64_t element_off) {
      const uint64_t bits = encode(input.type(), original.number_at(element_off) * factor(random));
      store_bits(input.type(), input.data(), element_off, bits);
    });
  }
  return arguments;
}

/// A sentence about the first result that is not as it should be; empty if there is none.
std::string find_difference(const ir::Piece& piece, const plan::Offer& offer, const std::vector<HostCopy>& before,
                            const std::vector<HostCopy>& results) {
  const std::vector<HostCopy> reference = run_reference(piece.graph, before);
  std::vector<HostCopy> disturbed;
  for (size_t id = piece.input_count; id < before.size(); ++id) {
    const ir::Value& value = piece.graph.values[id];
    const Tolerance tolerance(piece.graph, offer, value.type);
    const std::vector<double> actual = results[id - piece.input_count].numbers();
    const std::vector<double> expected = reference[id].numbers();
    if (tolerance.admits(actual, expected)) continue;

    if (disturbed.empty()) {
      disturbed = run_reference(piece.graph, disturb(before, piece.input_count, tolerance.working_error()));
    }
    const auto [count, worst] = tolerance.outliers(actual, expected, disturbed[id].numbers());
    if (count == 0) continue;
    return concat(plan::is_chosen_name(value.name) ? quote(printable(value.name)) : "its result", ' ',
                  shape_text(value), " differs in ", count, " of ", expected.size(), " elements; the worst, at ",
                  reference[id].index_of(worst), ", is ", actual[worst], " where the reference has ", expected[worst]);
  }
  return {};
}

}  // namespace

KernelCheck check_step(const plan::Plan& plan, size_t step, const plan::Kernel& kernel, const plan::Launch& launch) {
  const ir::Piece piece = plan.piece(plan.steps[step]);
  KernelCheck check{describe_kernel(plan, step, piece)};
  check.finding = obstacle(piece.graph, *plan.steps[step].bid.engine, plan.target.device);
  if (!check.finding.empty()) {
    kernel.launch(launch);
    check.is_compared = false;
    return check;
  }

  const runtime::Queue queue{plan.target.device.kind, plan.target.device.index, launch.stream};
  const std::vector<HostCopy> before = snapshot(piece, queue, launch.arguments);
  try {
    kernel.launch(launch);
    synchronize(queue);
  } catch (const Error& error) {
    fail(error.code(), kernel_title(check), "\n  ", error.what());
  }
  const std::vector<HostCopy> results = snapshot(piece, queue, launch.arguments, piece.input_count);
  check.finding = find_difference(piece, plan.steps[step].bid.offer, before, results);
  check.is_different = !check.finding.empty();
  return check;
}

CheckReport check_kernels(const runtime::Executable& executable, runtime::Call call) {
  CheckReport report;
  Progress progress("checking kernels", executable.program().plan().steps.size());
  const runtime::Observer observer = [&](const runtime::Program& program, size_t step, const plan::Launch& launch) {
    report.kernels.push_back(check_step(program.plan(), step, program.kernel(step), launch));
    progress.advance();
  };
  call.observer = &observer;
  executable.execute(call);
  synchronize(call.queue);
  return report;
}

}  // namespace opgraph::inspect

namespace opgraph {

const KernelCheck* CheckReport::first_difference() const {
  const auto found = std::ranges::find_if(kernels, &KernelCheck::is_different);
  return found == kernels.end() ? nullptr : &*found;
}

std::string CheckReport::print() const {
  const size_t compared_count = std::ranges::count_if(kernels, &KernelCheck::is_compared);
  const size_t different_count = std::ranges::count_if(kernels, &KernelCheck::is_different);
  std::string text = concat("compared ", inspect::counted(compared_count, "kernel"), " with the reference: ");
  if (const KernelCheck* first = first_difference()) {
    text += concat(different_count, different_count == 1 ? " differs" : " differ, and the first is", '\n',
                   inspect::kernel_title(*first), "\n  ", first->finding, '\n');
  } else {
    text += "none differs\n";
  }
  for (const KernelCheck& kernel : kernels) {
    if (!kernel.is_compared)
      text += concat("not compared: ", inspect::kernel_title(kernel), "\n  ", kernel.finding, '\n');
  }
  return text;
}

}  // namespace opgraph
