// Collectives on the CPU, by the MPI library that the program has started.
#pragma once

#include <cstdint>
#include <memory>

#include "core/process_group.h"
#include "plan/engine.h"

namespace opgraph::mpi {

const plan::Engine& engine();

/// `communicator` holds the `byte_size` bytes of an MPI_Comm, which stays the caller's.
std::shared_ptr<const ProcessGroup> adopt(uintptr_t communicator, size_t byte_size);

}  // namespace opgraph::mpi
