// From an operation graph to a kernel: cuDNN's heuristics, its execution plan, and the launch.
#pragma once

#include <memory>
#include <string_view>

#include "engines/cudnn/operation_graph.h"
#include "plan/engine.h"

namespace opgraph::cudnn {

/// Which of cuDNN's configurations to take. Those that lose precision (Winograd, FFT, narrow sums) never count.
struct Choice {
  int64_t rank = 0;  ///< in the order of cuDNN's heuristics, among those that count
  bool may_be_nondeterministic = false;
  bool may_use_tensor_cores = true;  ///< for FLOAT operands they mean TF32

  plan::Knobs knobs() const { return {rank, may_be_nondeterministic ? 1 : 0, may_use_tensor_cores ? 1 : 0}; }
  static Choice from(const plan::Knobs& knobs) { return {knobs.at(0), knobs.at(1) != 0, knobs.at(2) != 0}; }
};

/// Declines if cuDNN has no such configuration.
std::shared_ptr<const plan::Kernel> make_kernel(const OperationGraph& graph, const Choice& choice, const Device& device,
                                                std::string_view artifact);

}  // namespace opgraph::cudnn
