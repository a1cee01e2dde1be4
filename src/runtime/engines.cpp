#include "runtime/engines.h"

#include <vector>

#include "core/error.h"
#include "engines/mpi/engine.h"
#include "engines/reference/engine.h"
#include "engines/simd/engine.h"
#include "runtime/collectives.h"
#include "runtime/device.h"
#include "runtime/platform.h"

#ifdef OPGRAPH_HAS_CUDNN
#include "engines/cudnn/engine.h"
#endif
#ifdef OPGRAPH_HAS_NVRTC
#include "engines/cublaslt/engine.h"
#include "engines/nccl/engine.h"
#include "engines/nvrtc/engine.h"
#endif
#ifdef OPGRAPH_HAS_ONEDNN
#include "engines/onednn/engine.h"
#endif

namespace opgraph::runtime {

constexpr std::string_view kEngineNames = "cudnn, cublaslt, nvrtc, nccl, onednn, simd, reference, mpi";

std::span<const plan::Engine* const> engines() {
  static const std::vector<const plan::Engine*> all = {
#ifdef OPGRAPH_HAS_CUDNN
      &cudnn::engine(),
#endif
#ifdef OPGRAPH_HAS_NVRTC
      &cublaslt::engine(), &nvrtc::engine(),     &nccl::engine(),
#endif
#ifdef OPGRAPH_HAS_ONEDNN
      &onednn::engine(),
#endif
      &simd::engine(),     &reference::engine(), &mpi::engine(),
  };
  return all;
}

void check_filter(std::string_view filter) {
  for (std::string_view name : split_list(filter)) {
    if (name.starts_with('-')) name.remove_prefix(1);
    require(index_of_item(kEngineNames, name).has_value(), ErrorCode::INVALID_VALUE, "the engine filter ",
            quote(filter), " names ", quote(name), "; the engines are ", kEngineNames);
  }
}

std::vector<std::pair<std::string, std::string>> versions() {
  std::vector<std::pair<std::string, std::string>> rows = {{"opgraph", OPGRAPH_VERSION}};
  for (const plan::Engine* engine : engines()) {
    try {
      rows.emplace_back(engine->name(), engine->version());
    } catch (const Error& error) {
      rows.emplace_back(engine->name(), concat("missing: ", error.what()));
    }
  }
  rows.emplace_back("cpu", concat(Device::cpu().core_count, " threads"));
  for (int index = 0; index < cuda_device_count(); ++index) {
    const Device& device = cuda_device(index);
    rows.emplace_back(device.label(), concat(device.name, ", sm_", device.sm_version));
  }
  return rows;
}

std::shared_ptr<const ProcessGroup> adopt_mpi_group(uintptr_t communicator, size_t byte_size) {
  return mpi::adopt(communicator, byte_size);
}

#ifdef OPGRAPH_HAS_NVRTC

std::shared_ptr<const ProcessGroup> adopt_nccl_group(void* communicator) { return nccl::adopt(communicator); }
std::string make_nccl_id() { return nccl::make_id(); }

std::shared_ptr<const ProcessGroup> join_nccl_group(const ProcessGroup::Seat& seat, std::string_view id) {
  const DeviceScope scope(Queue{seat.device_kind, seat.device_index});
  return nccl::join(seat, id);
}

#else

constexpr std::string_view kNoNccl = "opgraph was built without CUDA, and so without NCCL";

std::shared_ptr<const ProcessGroup> adopt_nccl_group(void* /*communicator*/) { decline(kNoNccl); }
std::string make_nccl_id() { decline(kNoNccl); }
std::shared_ptr<const ProcessGroup> join_nccl_group(const ProcessGroup::Seat& /*seat*/, std::string_view /*id*/) {
  decline(kNoNccl);
}

#endif

}  // namespace opgraph::runtime
