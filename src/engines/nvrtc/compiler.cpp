#include "engines/nvrtc/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <vector>

#include "core/error.h"
#include "core/hash.h"
#include "core/log.h"
#include "core/shared_library.h"

namespace opgraph::nvrtc {
namespace {

struct Nvrtc {
  SharedLibrary library{{"libnvrtc.so.13", "libnvrtc.so.12"}};

  OPGRAPH_IMPORT(nvrtcVersion);
  OPGRAPH_IMPORT(nvrtcGetErrorString);
  OPGRAPH_IMPORT(nvrtcCreateProgram);
  OPGRAPH_IMPORT(nvrtcDestroyProgram);
  OPGRAPH_IMPORT(nvrtcCompileProgram);
  OPGRAPH_IMPORT(nvrtcGetProgramLogSize);
  OPGRAPH_IMPORT(nvrtcGetProgramLog);
  OPGRAPH_IMPORT(nvrtcGetCUBINSize);
  OPGRAPH_IMPORT(nvrtcGetCUBIN);

  int major = 0;
  int minor = 0;

  Nvrtc() {
    nvrtcVersion(&major, &minor);
    open_builtins();
  }

  /// NVRTC opens a second library by its bare name, which the loader finds only on its path or already in the process.
  void open_builtins() const {
    Dl_info info{};
    if (dladdr(reinterpret_cast<void*>(nvrtcVersion), &info) == 0) return;
    const std::string_view path = info.dli_fname;
    const std::string_view folder = path.substr(0, path.rfind('/') + 1);
    dlopen(concat(folder, "libnvrtc-builtins.so.", major, '.', minor).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
};

const Nvrtc& api() {
  static const Nvrtc instance;
  return instance;
}

/// The suppressed warnings are about unused variables.
std::vector<std::string> options(int sm_version) {
  std::vector<std::string> list = {concat("--gpu-architecture=sm_", sm_version, sm_version == 90 ? "a" : ""),
                                   "--std=c++17", "--diag-suppress=177,550", "--device-as-default-execution-space"};
  if (api().major > 12 || api().minor >= 4) list.emplace_back("--minimal");  // fewer built-in declarations to parse
  return list;
}

void check(nvrtcResult result) {
  require(result == NVRTC_SUCCESS, ErrorCode::NVRTC_COMPILATION_FAILED, api().nvrtcGetErrorString(result));
}

class Compilation {
 public:
  explicit Compilation(const std::string& source) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const Header& header : embedded_headers()) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    check(api().nvrtcCreateProgram(&program_, source.c_str(), "generated.cu", static_cast<int>(names.size()),
                                   texts.data(), names.data()));
  }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation() { api().nvrtcDestroyProgram(&program_); }

  std::string run(const std::vector<std::string>& options) {
    std::vector<const char*> arguments;
    arguments.reserve(options.size());
    for (const std::string& option : options) arguments.push_back(option.c_str());
    const nvrtcResult result =
        api().nvrtcCompileProgram(program_, static_cast<int>(arguments.size()), arguments.data());
    const std::string log = fetch(api().nvrtcGetProgramLogSize, api().nvrtcGetProgramLog);
    const std::string_view messages = std::string_view(log).substr(0, log.find('\0'));
    require(result == NVRTC_SUCCESS, ErrorCode::NVRTC_COMPILATION_FAILED, api().nvrtcGetErrorString(result), ": ",
            messages);
    if (!messages.empty()) log_line(LogLevel::SOURCE, messages);
    return fetch(api().nvrtcGetCUBINSize, api().nvrtcGetCUBIN);
  }

 private:
  std::string fetch(nvrtcResult (*get_size)(nvrtcProgram, size_t*), nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    check(get_size(program_, &size));
    std::string bytes(size, '\0');
    check(get(program_, bytes.data()));
    return bytes;
  }

  nvrtcProgram program_ = nullptr;
};

}  // namespace

std::span<const Header> embedded_headers() {
  static const std::vector<Header> headers = {
#include "embedded_kernels.inc"
  };
  return headers;
}

std::string compiler_version() { return concat(api().major, '.', api().minor); }

std::string compile_to_cubin(const std::string& source, int sm_version) {
  log_line(LogLevel::SOURCE, "compiling for sm_", sm_version, ":\n", source);
  return Compilation(source).run(options(sm_version));
}

uint64_t compilation_key(const std::string& source, int sm_version) {
  static const std::string header_hashes = [] {
    std::string hashes;
    for (const Header& header : embedded_headers()) hashes += to_hex(hash_bytes(header.text));
    return hashes;
  }();
  return hash_bytes(concat(compiler_version(), join(options(sm_version), " "), header_hashes, source));
}

}  // namespace opgraph::nvrtc
