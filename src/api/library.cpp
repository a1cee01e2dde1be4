#include "graph/library.h"

#include <charconv>
#include <fstream>
#include <iostream>

#include "api/boundary.h"
#include "core/log.h"
#include "runtime/compilation.h"

namespace opgraph {
namespace {

constexpr std::string_view kEmptyKernelCache = R"({"kernels":[]})";

bool is_log_requested() {
  const std::string_view text = environment("CUDNN_FRONTEND_LOG_INFO");
  int level = 0;
  std::from_chars(text.data(), text.data() + text.size(), level);
  return level > 0 && !environment("CUDNN_FRONTEND_LOG_FILE").empty();
}

}  // namespace

std::vector<std::pair<std::string, std::string>> versions() { return runtime::versions(); }
int cuda_device_count() { return runtime::cuda_device_count(); }
int element_bit_size(DataType type) { return bit_size(type); }

CacheInfo cache_info() { return runtime::cache_info(); }

Status set_cache_limit(int64_t entries) {
  return api::guarded(ErrorCode::INVALID_VALUE, [&] { runtime::set_cache_limit(entries); });
}

Status KernelCache::status() const { return {}; }

std::string KernelCache::describe() const {
  return concat("a view of opgraph's kernel cache, which has ", cache_info().entries, " entries");
}

Status KernelCache::to_json(std::string& json) const {
  json = kEmptyKernelCache;
  return {};
}

Status KernelCache::from_json(const std::string& json) {
  if (is_loaded_ || is_finalized_) return {ErrorCode::INVALID_VALUE, "only a fresh kernel cache can be loaded"};
  if (json.empty()) return {ErrorCode::INVALID_VALUE, "the text of the kernel cache is empty"};
  is_loaded_ = true;
  return {};
}

bool& is_frontend_log_enabled() {
  static bool is_enabled = is_log_requested();
  return is_enabled;
}

std::ostream& frontend_log() {
  static const std::string target(environment("CUDNN_FRONTEND_LOG_FILE"));
  if (target == "stdout") return std::cout;
  if (target == "stderr") return std::cerr;
  static std::ofstream file(target);  // with no path it stays closed, and drops what it is given
  return file;
}

}  // namespace opgraph
