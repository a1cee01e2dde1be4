#include "runtime/engines.h"

#include <vector>

#include "core/error.h"
#include "engines/reference/engine.h"
#include "engines/simd/engine.h"
#include "runtime/device.h"

#ifdef OPGRAPH_HAS_CUDNN
#include "engines/cudnn/engine.h"
#endif
#ifdef OPGRAPH_HAS_NVRTC
#include "engines/cublaslt/engine.h"
#include "engines/nvrtc/engine.h"
#endif
#ifdef OPGRAPH_HAS_ONEDNN
#include "engines/onednn/engine.h"
#endif

namespace opgraph::runtime {

constexpr std::string_view kEngineNames = "cudnn, cublaslt, nvrtc, onednn, simd, reference";

std::span<const plan::Engine* const> engines() {
  static const std::vector<const plan::Engine*> all = {
#ifdef OPGRAPH_HAS_CUDNN
      &cudnn::engine(),
#endif
#ifdef OPGRAPH_HAS_NVRTC
      &cublaslt::engine(), &nvrtc::engine(),
#endif
#ifdef OPGRAPH_HAS_ONEDNN
      &onednn::engine(),
#endif
      &simd::engine(),     &reference::engine(),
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

}  // namespace opgraph::runtime
