#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/error.h"
#include "core/log.h"

namespace opgraph {
namespace {

/// Prefixes to try in turn. The empty one leaves the search to the loader.
std::vector<std::string> search_path() {
  std::vector<std::string> folders;
  const auto add = [&](std::string_view root) {
    if (!root.empty()) folders.insert(folders.end(), {concat(root, "/lib64/"), concat(root, "/lib/")});
  };
  add(environment("CUDNN_PATH"));
  folders.emplace_back();
  add(environment("CUDA_HOME"));
  for (const std::string_view root : split_list(OPGRAPH_VENDOR_ROOTS)) add(root);
  return folders;
}

/// Why the loader has just refused a library that is there; empty if it is not.
std::string loader_obstacle(const std::string& name) {
  const char* const error = dlerror();
  const std::string text = error == nullptr ? "" : error;
  return text.find(name + ": cannot open") == std::string::npos ? text : "";
}

}  // namespace

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  std::string obstacle;
  const auto open_any = [&](const std::string& folder, int flags) {
    for (const std::string& name : names) {
      if (handle_ != nullptr) return;
      name_ = name;
      handle_ = dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL | flags);
      if (handle_ == nullptr && obstacle.empty()) obstacle = loader_obstacle(name);
    }
  };
  open_any("", RTLD_NOLOAD);
  for (const std::string& folder : search_path()) open_any(folder, 0);
  decline_unless(handle_ != nullptr, join(names, " or "),
                 obstacle.empty() ? " was not found" : " could not be loaded: " + obstacle);
}

std::optional<SharedLibrary> SharedLibrary::find_loaded(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(name, handle));
}

void* SharedLibrary::object(const char* name) const {
  void* address = dlsym(RTLD_DEFAULT, name);
  return address != nullptr ? address : symbol(name);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  decline_unless(address != nullptr, name_, " is too old: it has no ", name);
  return address;
}

}  // namespace opgraph
