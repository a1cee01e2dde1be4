#include "inspect/standing_observer.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include "core/log.h"
#include "inspect/check.h"
#include "inspect/words.h"
#include "runtime/platform.h"

namespace opgraph::inspect {
namespace {

/// What is being captured into a CUDA graph does not run yet, so it cannot be checked.
void launch_checked(const runtime::Program& program, size_t step, const plan::Launch& launch) {
  if (runtime::platform(program.plan().target.device.kind).capturing_graph(launch.stream) != nullptr) {
    program.kernel(step).launch(launch);
    return;
  }
  const KernelCheck check = check_step(program.plan(), step, program.kernel(step), launch);
  require(!check.is_different, ErrorCode::GRAPH_EXECUTION_FAILED, "OPGRAPH_CHECK: ", kernel_title(check), "\n  ",
          check.finding);
  log_line(LogLevel::INFO, check.is_compared ? "checked " : "could not check ", kernel_title(check));
}

#ifdef NVTX_VERSION

class NvtxRange {
 public:
  explicit NvtxRange(const std::string& name) {
    nvtxEventAttributes_t event{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = name.c_str();
    nvtxDomainRangePushEx(domain(), &event);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxDomainRangePop(domain()); }

 private:
  static nvtxDomainHandle_t domain() {
    static auto* const handle = nvtxDomainCreateA("opgraph");
    return handle;
  }
};

void launch_in_range(const runtime::Program& program, size_t step, const plan::Launch& launch) {
  const plan::Plan& plan = program.plan();
  const NvtxRange range(concat(step, ' ', plan.steps[step].bid.engine->name(), ": ", node_list(plan, step)));
  program.kernel(step).launch(launch);
}

#endif

const runtime::Observer* choose_observer() {
  if (environment("OPGRAPH_CHECK") == "1") return new runtime::Observer(launch_checked);
#ifdef NVTX_VERSION
  // This is how a tool tells NVTX where to find it.
  if (!environment("NVTX_INJECTION64_PATH").empty()) return new runtime::Observer(launch_in_range);
#endif
  return nullptr;
}

}  // namespace

const runtime::Observer* standing_observer() {
  static const runtime::Observer* const observer = choose_observer();  // outlives the static objects that execute
  return observer;
}

}  // namespace opgraph::inspect
