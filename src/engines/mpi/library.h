// MPI has three binary interfaces, which differ in the type of a handle and the values of the predefined ones. opgraph
// never loads the library: only the copy that made a communicator can use it, and that one is in the process already.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/shared_library.h"

namespace opgraph::mpi {

/// An MPI_Comm, MPI_Datatype or MPI_Op, which is an int or a pointer.
using Handle = uintptr_t;

struct Abi {
  size_t handle_byte_size = 0;
  Handle null_communicator = 0;
  Handle sum = 0, product = 0, min = 0, max = 0;
  Handle uint8 = 0, uint16 = 0, int32 = 0, int64 = 0, float32 = 0, float64 = 0;
};

struct Library {
  SharedLibrary shared;
  Abi abi;

  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(shared.symbol(function))(arguments...);
  }
  /// Fails unless `result` is success. `action` completes the sentence "MPI could not ...".
  void check(int result, const char* action) const;
  /// Whether the program is between MPI_Init and MPI_Finalize.
  bool is_running() const;
  /// The library's name and version.
  std::string version() const;
};

/// The MPI libraries in the process.
std::vector<Library> loaded_libraries();

}  // namespace opgraph::mpi
