#pragma once

#include <span>
#include <vector>

#include "inspect/host_copy.h"
#include "ir/piece.h"

namespace opgraph::inspect {

/// Copies of a piece's arguments, from `first` on, as they are once the queue is idle. Of a ragged tensor it takes the
/// rows that the offsets and the lengths name.
std::vector<HostCopy> snapshot(const ir::Piece& piece, const runtime::Queue& queue, std::span<void* const> arguments,
                               size_t first = 0);

}  // namespace opgraph::inspect
