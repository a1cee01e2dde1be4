#include "loops/emulator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "core/error.h"
#include "engines/nvrtc/compiler.h"
#include "loops/fibers.h"

namespace opgraph::testing {
namespace {

/// A temporary folder with the headers, in which programs are compiled.
class Workshop {
 public:
  Workshop() {
    std::string pattern = std::filesystem::temp_directory_path() / "opgraph-emulator-XXXXXX";
    expect(mkdtemp(pattern.data()) != nullptr, "could not make ", pattern);
    folder_ = pattern;
    std::filesystem::create_directory(folder_ / "ops");
    const std::vector<nvrtc::Header> stand_ins = {
#include "host_kernels.inc"
    };
    for (const nvrtc::Header& header : nvrtc::embedded_headers()) std::ofstream(folder_ / header.name) << header.text;
    for (const nvrtc::Header& header : stand_ins) std::ofstream(folder_ / header.name) << header.text;
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  /// The handle of a shared library made of `source`.
  void* build(const std::string& source) {
    const std::string stem = folder_ / concat("program", program_count_++);
    std::ofstream(stem + ".cpp") << source;
    // Without _GNU_SOURCE and the C++ wrappers, math.h takes a fraction of the time to parse.
    const std::string command = concat(
        "c++ -std=c++17 -w -pipe -shared -fPIC -nostdinc++ -U_GNU_SOURCE -D_ISOC99_SOURCE -fwrapv "
        "-fno-gnu-unique -fno-exceptions -fsanitize=alignment -fsanitize-undefined-trap-on-error -nostdlib ",
        stem, ".cpp -o ", stem, ".so");
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    expect(status == 0, "the host could not compile:\n", source);
    void* library = dlopen((stem + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
    expect(library != nullptr, "could not load ", stem);
    return library;
  }

 private:
  std::filesystem::path folder_;
  int program_count_ = 0;
};

class EmulatedKernel final : public plan::Kernel {
 public:
  explicit EmulatedKernel(nvrtc::Program program) : program_(std::move(program)) {
    static Workshop workshop;
    std::string source = concat("#include \"cuda.cuh\"\n", program_.source);
    for (const nvrtc::Entry& entry : program_.entries) {
      source +=
          concat("extern \"C\" void call_", entry.name, "(void** ptrs) { call_kernel(", entry.name, ", ptrs); }\n");
    }
    library_ = workshop.build(source);
  }
  EmulatedKernel(const EmulatedKernel&) = delete;
  EmulatedKernel& operator=(const EmulatedKernel&) = delete;
  ~EmulatedKernel() override { dlclose(library_); }

  int64_t scratch_byte_size() const override { return program_.scratch_byte_size; }

  void launch(const plan::Launch& launch) const override {
    for (const nvrtc::Entry& entry : program_.entries) run(entry, launch);
  }

 private:
  void run(const nvrtc::Entry& entry, const plan::Launch& launch) const {
    std::vector<void*> addresses(entry.parameters.size());
    std::vector<void*> value_ptrs;
    for (const nvrtc::Parameter& parameter : entry.parameters) {
      if (const auto* pointer = std::get_if<nvrtc::Pointer>(&parameter)) {
        void*& address = addresses[value_ptrs.size()];
        address = pointer->address(launch);
        value_ptrs.push_back(static_cast<void*>(&address));
      } else if (const auto* words = std::get_if<nvrtc::Words>(&parameter)) {
        value_ptrs.push_back(const_cast<uint32_t*>(words->data()));
      } else {
        value_ptrs.push_back(launch.arguments[std::get<nvrtc::HostScalar>(parameter).argument]);
      }
    }
    EmulatedThread* current = nullptr;
    *static_cast<EmulatedThread***>(dlsym(library_, "emulated_thread_ptr")) = &current;
    const auto call = reinterpret_cast<void (*)(void**)>(dlsym(library_, concat("call_", entry.name).c_str()));
    run_grid(entry, current, [&] { call(value_ptrs.data()); });
  }

  nvrtc::Program program_;
  void* library_ = nullptr;
};

}  // namespace

std::shared_ptr<const plan::Kernel> emulate(nvrtc::Program program) {
  return std::make_shared<EmulatedKernel>(std::move(program));
}

}  // namespace opgraph::testing
