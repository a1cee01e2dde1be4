// Collectives on GPUs, by NCCL.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/process_group.h"
#include "plan/engine.h"

namespace opgraph::nccl {

const plan::Engine& engine();

/// `communicator` is an ncclComm_t, which stays the caller's.
std::shared_ptr<const ProcessGroup> adopt(void* communicator);
std::string make_id();
/// Returns when every rank has joined. The seat's device must be current.
std::shared_ptr<const ProcessGroup> join(const ProcessGroup::Seat& seat, std::string_view id);

}  // namespace opgraph::nccl
