#include "engines/nvrtc/code.h"

#include "core/hash.h"
#include "engines/nvrtc/compiler.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kPortableClusterSize = 8;

}  // namespace

/// A cubin that the driver holds.
class Code::Library {
 public:
  explicit Library(const std::string& cubin) {
    cuda::check(cuda::driver().cuLibraryLoadData(&library_, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
                "load a generated kernel");
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    const cuda::RelaxedCapture relaxed;
    cuda::driver().cuLibraryUnload(library_);
  }

  /// The entry's function, ready to launch on the current device.
  CUkernel prepare(const Entry& entry) const {
    const cuda::Driver& driver = cuda::driver();
    CUdevice device = 0;
    CUkernel kernel = nullptr;
    CUfunction loaded = nullptr;
    cuda::check(driver.cuCtxGetDevice(&device), "find the current device");
    cuda::check(driver.cuLibraryGetKernel(&kernel, library_, entry.name.c_str()), "find a generated kernel");
    const auto set = [&](CUfunction_attribute attribute, int64_t value) {
      cuda::check(driver.cuKernelSetAttribute(attribute, static_cast<int>(value), kernel, device),
                  "configure a generated kernel");
    };
    if (entry.shared_memory_byte_size > 0)
      set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, entry.shared_memory_byte_size);
    if (entry.cluster_size() > kPortableClusterSize) set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    cuda::check(driver.cuKernelGetFunction(&loaded, kernel), "load a generated kernel on the device");
    return kernel;
  }

 private:
  CUlibrary library_ = nullptr;
};

Code::Code(const std::string& source, const Device& device, std::string_view artifact)
    : key_(to_hex(compilation_key(source, device.sm_version))),
      cubin_(artifact.starts_with(key_) ? std::string(artifact.substr(key_.size()))
                                        : compile_to_cubin(source, device.sm_version)) {}

Code::~Code() = default;

const std::vector<CUkernel>& Code::functions(const std::vector<Entry>& entries) const {
  if (is_loaded_) return functions_;
  const std::lock_guard lock(mutex_);
  if (is_loaded_) return functions_;
  library_ = std::make_unique<Library>(cubin_);
  functions_.clear();
  for (const Entry& entry : entries) functions_.push_back(library_->prepare(entry));
  is_loaded_ = true;
  return functions_;
}

}  // namespace opgraph::nvrtc
