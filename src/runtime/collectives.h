// The runtime's side of communication between ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/process_group.h"
#include "ir/graph.h"
#include "runtime/device.h"

namespace opgraph::runtime {

/// Fails unless the queue has a group for its own device, of the size that the collective `node` states.
void check_group(const ir::Node& node, const Queue& queue);

/// The queue with a stand-in for its group, which sends nothing and fills each result from this rank's own data.
/// Plans are timed on it: ranks differ in their plans and caches, so they would not make the same number of runs.
Queue rehearsal(Queue queue);

// These are defined beside the list of engines. A communicator that is adopted stays the caller's.

/// `communicator` is an MPI_Comm, which is an int or a pointer, of `byte_size` bytes.
std::shared_ptr<const ProcessGroup> adopt_mpi_group(uintptr_t communicator, size_t byte_size);
std::shared_ptr<const ProcessGroup> adopt_nccl_group(void* communicator);
std::string make_nccl_id();
/// Returns when every rank has called it with the same id.
std::shared_ptr<const ProcessGroup> join_nccl_group(const ProcessGroup::Seat& seat, std::string_view id);

}  // namespace opgraph::runtime
