// Vendor libraries are opened at run time, so that one binary starts with or without them.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace opgraph {

class SharedLibrary {
 public:
  /// Opens the first of `names` (such as "libcudnn.so.9") that is already in the process; else the first under
  /// CUDNN_PATH, on the loader's path, under CUDA_HOME or in the toolkit opgraph was built with. It is never closed.
  /// Declines if there is none.
  explicit SharedLibrary(const std::vector<std::string>& names);
  /// Nothing unless the library is in the process already.
  static std::optional<SharedLibrary> find_loaded(const std::string& name);

  /// Declines if the library lacks the symbol.
  void* symbol(const char* name) const;
  /// The same for a variable. If the program names it, the loader has moved it into the program.
  void* object(const char* name) const;

 private:
  SharedLibrary(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace opgraph

#define OPGRAPH_STRINGIFY(text) #text

/// Declares a member that points to `function` in a member named `library`. Macros that rename the function, as cuda.h
/// has for versioned entry points, apply to the member and the symbol alike.
#define OPGRAPH_IMPORT(function) \
  decltype(&::function) function = reinterpret_cast<decltype(&::function)>(library.symbol(OPGRAPH_STRINGIFY(function)))
