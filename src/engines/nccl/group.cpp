#include <algorithm>
#include <atomic>
#include <thread>

#include "core/data_type.h"
#include "core/error.h"
#include "cuda/graphs.h"
#include "engines/nccl/engine.h"
#include "engines/nccl/library.h"

namespace opgraph::nccl {
namespace {

Type type_of(DataType type) {
  switch (type) {
    case DataType::INT32:
      return Type::INT32;
    case DataType::INT64:
      return Type::INT64;
    case DataType::HALF:
      return Type::HALF;
    case DataType::BFLOAT16:
      return Type::BFLOAT16;
    case DataType::DOUBLE:
      return Type::DOUBLE;
    default:
      return Type::FLOAT;
  }
}

Operation operation_of(ReductionMode mode) {
  switch (mode) {
    case ReductionMode::MUL:
      return Operation::PRODUCT;
    case ReductionMode::MIN:
      return Operation::MIN;
    case ReductionMode::MAX:
      return Operation::MAX;
    case ReductionMode::AVG:
      return Operation::AVERAGE;
    default:
      return Operation::SUM;
  }
}

class Group final : public ProcessGroup {
 public:
  Group(const Seat& seat, void* communicator, bool is_owned)
      : ProcessGroup(seat), communicator_(communicator), should_destroy_(is_owned) {}
  ~Group() override {
    if (should_destroy_) library().destroy(communicator_);
  }

  void run(const Collective& collective, const void* input, void* output, void* stream) const override {
    // A CUDA graph may outlive the group, and ncclCommDestroy would wait for it for ever.
    if (should_destroy_ && cuda::capturing_graph(static_cast<CUstream>(stream)) != nullptr) should_destroy_ = false;
    Result result = enqueue(collective, input, output, stream);
    // A caller's communicator may be of the non-blocking kind, which has not used the stream yet.
    for (; result == Result::IN_PROGRESS; std::this_thread::yield()) {
      check(library().async_error(communicator_, &result), "read the communicator");
    }
    check(result, "queue a collective");
  }

 private:
  Result enqueue(const Collective& collective, const void* input, void* output, void* stream) const {
    if (collective.kind == CollectiveKind::ALL_GATHER) {
      return library().all_gather(input, output, byte_size(collective.type, collective.input_size), Type::UINT8,
                                  communicator_, stream);
    }
    const auto reduce = collective.kind == CollectiveKind::ALL_REDUCE ? library().all_reduce : library().reduce_scatter;
    return reduce(input, output, collective.output_size, type_of(collective.type), operation_of(collective.mode),
                  communicator_, stream);
  }

  void* communicator_;
  mutable std::atomic<bool> should_destroy_;
};

}  // namespace

std::shared_ptr<const ProcessGroup> adopt(void* communicator) {
  require(SharedLibrary::find_loaded(kLibraryName).has_value(), ErrorCode::HANDLE_ERROR, "the process has not loaded ",
          kLibraryName, "; a communicator of a statically linked NCCL cannot be used");
  ProcessGroup::Seat seat{.device_kind = DeviceKind::CUDA};
  check(library().rank(communicator, &seat.rank), "read the communicator");
  check(library().size(communicator, &seat.size), "read the communicator");
  check(library().device(communicator, &seat.device_index), "read the communicator");
  return std::make_shared<Group>(seat, communicator, false);
}

std::string make_id() {
  UniqueId id{};
  check(library().get_unique_id(&id), "make an id");
  return {id.bytes.begin(), id.bytes.end()};
}

std::shared_ptr<const ProcessGroup> join(const ProcessGroup::Seat& seat, std::string_view id) {
  UniqueId unique{};
  require(id.size() == unique.bytes.size(), ErrorCode::HANDLE_ERROR, "the id has ", id.size(),
          " bytes; one from make_nccl_id has ", unique.bytes.size());
  std::ranges::copy(id, unique.bytes.begin());
  void* communicator = nullptr;
  check(library().init_rank(&communicator, seat.size, unique, seat.rank), "make a communicator");
  return std::make_shared<Group>(seat, communicator, true);
}

}  // namespace opgraph::nccl
