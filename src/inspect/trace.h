#pragma once

#include <filesystem>
#include <vector>

#include "graph/inspection.h"
#include "runtime/compilation.h"

namespace opgraph::inspect {

/// Writes each result of each declared node to a file in `folder`, which is made if need be. Since fusion keeps most
/// intermediates out of memory, what runs is a copy of the graph that has all of them as outputs.
std::vector<TracedTensor> trace(const runtime::Compilation& compilation, const runtime::Queue& queue,
                                std::span<void* const> arguments, const std::filesystem::path& folder);

}  // namespace opgraph::inspect
