#include "graph/communicator.h"

#include "api/boundary.h"
#include "api/handle.h"
#include "runtime/collectives.h"

namespace opgraph {

struct Communicator::State {
  std::shared_ptr<const ProcessGroup> group;
  Status status;

  template <class Open>
  static Communicator opened_by(const Open& open) {
    auto state = std::make_shared<State>();
    state->status = api::guarded(ErrorCode::HANDLE_ERROR, [&] { state->group = open(); });
    if (state->status.is_bad()) state->status.code = ErrorCode::HANDLE_ERROR;
    Communicator communicator;
    communicator.state_ = std::move(state);
    return communicator;
  }
};

Communicator Communicator::mpi_handle(uintptr_t handle, size_t byte_size) {
  return State::opened_by([&] { return runtime::adopt_mpi_group(handle, byte_size); });
}

Communicator Communicator::nccl(ncclComm* communicator) {
  return State::opened_by([&] {
    require(communicator != nullptr, ErrorCode::HANDLE_ERROR, "the NCCL communicator is null");
    return runtime::adopt_nccl_group(communicator);
  });
}

Communicator Communicator::nccl(int rank, int size, const std::string& id, int device_index) {
  return State::opened_by([&] {
    require(rank >= 0 && rank < size, ErrorCode::HANDLE_ERROR, "there is no rank ", rank, " in a communicator of size ",
            size);
    return runtime::join_nccl_group({rank, size, DeviceKind::CUDA, device_index}, id);
  });
}

Status Communicator::make_nccl_id(std::string& id) {
  return api::guarded(ErrorCode::HANDLE_ERROR, [&] { id = runtime::make_nccl_id(); });
}

Status Communicator::status() const { return state_ ? state_->status : Status(); }
int Communicator::rank() const { return state_ && state_->group ? state_->group->seat().rank : 0; }
int Communicator::size() const { return state_ && state_->group ? state_->group->seat().size : 0; }

const ProcessGroup* HandleAccess::group(const Communicator& communicator) {
  if (!communicator.state_) return nullptr;
  api::rethrow(communicator.state_->status);
  return communicator.state_->group.get();
}

}  // namespace opgraph
