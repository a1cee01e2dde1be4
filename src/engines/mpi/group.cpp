#include <algorithm>
#include <span>
#include <utility>

#include "core/data_type.h"
#include "core/error.h"
#include "engines/mpi/engine.h"
#include "engines/mpi/library.h"

namespace opgraph::mpi {
namespace {

using enum ErrorCode;

/// A gather only moves bits, so any type of the right size will do for it.
Handle datatype(const Abi& abi, DataType type) {
  switch (bit_size(type)) {
    case 8:
      return abi.uint8;
    case 16:
      return abi.uint16;
    case 32:
      return type == DataType::FLOAT ? abi.float32 : abi.int32;
    default:
      return type == DataType::DOUBLE ? abi.float64 : abi.int64;
  }
}

Handle operation(const Abi& abi, ReductionMode mode) {
  switch (mode) {
    case ReductionMode::MUL:
      return abi.product;
    case ReductionMode::MIN:
      return abi.min;
    case ReductionMode::MAX:
      return abi.max;
    default:
      return abi.sum;
  }
}

template <class Number>
void divide(void* sums, int64_t count, int divisor) {
  for (Number& sum : std::span(static_cast<Number*>(sums), count)) sum /= static_cast<Number>(divisor);
}

/// `Native` is the type in which the library takes its handles.
template <class Native>
class Group final : public ProcessGroup {
 public:
  Group(Library library, Handle communicator)
      : ProcessGroup(seat_in(library, communicator)), library_(std::move(library)), communicator_(communicator) {}

  void run(const Collective& collective, const void* input, void* output, void* /*stream*/) const override {
    if (!library_.is_running()) fail(HANDLE_ERROR, "MPI has been finalized, and the communicator with it");
    const auto count = static_cast<int>(std::min(collective.input_size, collective.output_size));
    const auto type = static_cast<Native>(datatype(library_.abi, collective.type));
    if (collective.kind == CollectiveKind::ALL_GATHER) {
      library_.check(library_.call("MPI_Allgather", input, count, type, output, count, type, communicator_), "gather");
      return;
    }
    const char* function = collective.kind == CollectiveKind::ALL_REDUCE ? "MPI_Allreduce" : "MPI_Reduce_scatter_block";
    const auto op = static_cast<Native>(operation(library_.abi, collective.mode));
    library_.check(library_.call(function, input, output, count, type, op, communicator_), "reduce");
    if (collective.mode != ReductionMode::AVG) return;
    (collective.type == DataType::DOUBLE ? divide<double> : divide<float>)(output, count, seat().size);
  }

 private:
  static Seat seat_in(const Library& library, Handle handle) {
    const auto communicator = static_cast<Native>(handle);
    int is_between_groups = 0;
    library.check(library.call("MPI_Comm_test_inter", communicator, &is_between_groups), "read the communicator");
    require(is_between_groups == 0, HANDLE_ERROR, "it is an intercommunicator; collectives need a single group");
    Seat seat;
    library.check(library.call("MPI_Comm_rank", communicator, &seat.rank), "read the communicator");
    library.check(library.call("MPI_Comm_size", communicator, &seat.size), "read the communicator");
    return seat;
  }

  Library library_;
  Native communicator_;
};

}  // namespace

std::shared_ptr<const ProcessGroup> adopt(uintptr_t communicator, size_t byte_size) {
  std::vector<Library> libraries = loaded_libraries();
  require(!libraries.empty(), HANDLE_ERROR,
          "the process has no shared MPI library with the interface of MPICH, Open MPI or MPI 5");
  std::erase_if(libraries, [](const Library& library) { return !library.is_running(); });
  require(!libraries.empty(), HANDLE_ERROR, "MPI is not running: call MPI_Init first");
  const Library& library = libraries.front();
  require(byte_size == library.abi.handle_byte_size, HANDLE_ERROR, "the MPI_Comm has ", byte_size,
          " bytes, but one of ", library.version(), " has ", library.abi.handle_byte_size,
          "; it comes from another MPI's header");
  require(communicator != 0 && communicator != library.abi.null_communicator, HANDLE_ERROR,
          "the MPI communicator is null");
  if (byte_size == sizeof(int)) return std::make_shared<Group<unsigned>>(library, communicator);
  return std::make_shared<Group<uintptr_t>>(library, communicator);
}

}  // namespace opgraph::mpi
