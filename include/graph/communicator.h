// The ranks that run a graph together: see docs/collectives.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include "graph/status.h"

/// What ncclComm_t points to.
struct ncclComm;  // NOLINT(readability-identifier-naming)

namespace opgraph {

/// An MPI communicator for graphs on the CPU, or an NCCL one for graphs on a GPU, to be given to a Handle. Copies share
/// it. One that could not be made says why in `status`, and so does every call with a handle that holds it.
class Communicator {
 public:
  /// None.
  Communicator() = default;

  /// Takes an MPI_Comm of MPICH, Open MPI or the standard ABI. It stays the caller's, and must outlive its use.
  template <class MpiComm>
  static Communicator mpi(MpiComm communicator) {
    if constexpr (std::is_pointer_v<MpiComm>) {
      return mpi_handle(reinterpret_cast<uintptr_t>(communicator), sizeof(void*));
    } else {
      static_assert(std::is_same_v<MpiComm, int>, "an MPI_Comm is an int or a pointer");
      return mpi_handle(static_cast<unsigned>(communicator), sizeof(int));
    }
  }
  /// The same for a binding that holds an MPI_Comm as a number, and knows its size.
  static Communicator mpi_handle(uintptr_t handle, size_t byte_size);

  /// Takes an ncclComm_t. It stays the caller's, and must outlive its use.
  static Communicator nccl(ncclComm* communicator);
  /// Makes an NCCL communicator, and returns when all `size` ranks have called it with the same id.
  static Communicator nccl(int rank, int size, const std::string& id, int device_index = 0);
  /// Bytes for one rank to make and to send to the others.
  static Status make_nccl_id(std::string& id);

  Status status() const;
  int rank() const;
  /// 0 if there is no communicator.
  int size() const;

 private:
  friend struct HandleAccess;
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace opgraph
