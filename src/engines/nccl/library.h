// NCCL, opened at run time. It is no part of the CUDA toolkit, and usually arrives later with PyTorch, so the little of
// its interface that is needed, unchanged since 2.10, is declared here in place of its header.
#pragma once

#include <array>
#include <cstddef>

#include "core/shared_library.h"

namespace opgraph::nccl {

inline constexpr const char* kLibraryName = "libnccl.so.2";

enum class Result { SUCCESS = 0, IN_PROGRESS = 7 };
enum class Operation { SUM = 0, PRODUCT = 1, MAX = 2, MIN = 3, AVERAGE = 4 };
enum class Type { UINT8 = 1, INT32 = 2, INT64 = 4, HALF = 6, FLOAT = 7, DOUBLE = 8, BFLOAT16 = 9 };

struct UniqueId {
  std::array<char, 128> bytes;
};

struct Library {
  using Query = Result(void* communicator, int* answer);
  using Gather = Result(const void* input, void* output, size_t count, Type, void* communicator, void* stream);
  using Reduce = Result(const void* input, void* output, size_t count, Type, Operation, void* communicator,
                        void* stream);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(shared.symbol(name));
  }

  SharedLibrary shared{{kLibraryName}};
  Result (*get_version)(int*) = find<Result(int*)>("ncclGetVersion");
  const char* (*error_string)(Result) = find<const char*(Result)>("ncclGetErrorString");
  Result (*get_unique_id)(UniqueId*) = find<Result(UniqueId*)>("ncclGetUniqueId");
  Result (*init_rank)(void**, int, UniqueId, int) = find<Result(void**, int, UniqueId, int)>("ncclCommInitRank");
  Result (*destroy)(void*) = find<Result(void*)>("ncclCommDestroy");
  Query* rank = find<Query>("ncclCommUserRank");
  Query* size = find<Query>("ncclCommCount");
  Query* device = find<Query>("ncclCommCuDevice");
  Result (*async_error)(void*, Result*) = find<Result(void*, Result*)>("ncclCommGetAsyncError");
  Gather* all_gather = find<Gather>("ncclAllGather");
  Reduce* all_reduce = find<Reduce>("ncclAllReduce");
  Reduce* reduce_scatter = find<Reduce>("ncclReduceScatter");
};

/// Declines if NCCL is missing.
const Library& library();

/// Fails with CUDA_API_FAILED unless `result` is success. `action` completes the sentence "NCCL could not ...".
void check(Result result, const char* action);

}  // namespace opgraph::nccl
