#include "runtime/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <tuple>
#include <vector>

#include "core/hash.h"
#include "core/log.h"

namespace opgraph::runtime {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = uintmax_t{1} << 30;
constexpr std::string_view kExtension = ".opgraph";
constexpr size_t kChecksumSize = 16;

/// Empty if the user has no home.
fs::path folder() {
  if (const auto chosen = environment("OPGRAPH_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto caches = environment("XDG_CACHE_HOME"); !caches.empty()) return fs::path(caches) / "opgraph";
  if (const auto home = environment("HOME"); !home.empty()) return fs::path(home) / ".cache" / "opgraph";
  return {};
}

fs::path entry_path(std::string_view key) { return folder() / concat(to_hex(hash_bytes(key)), kExtension); }

// An entry is a checksum of the rest, then the whole key, so that a clash of file names is a miss, then the bytes.
std::string heading(std::string_view key) { return concat(key.size(), ':', key); }

/// Removes the oldest entries beyond the limit.
void prune() {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder(), error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() != kExtension) continue;
    std::error_code vanished;
    const uintmax_t size = entry->file_size(vanished);
    if (!vanished) entries.emplace_back(entry->last_write_time(vanished), size, entry->path());
  }
  std::ranges::sort(entries, std::greater<>());
  uintmax_t total = 0;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > kMostBytes) fs::remove(path, error);
  }
}

}  // namespace

std::string read_cached(std::string_view key) {
  if (folder().empty()) return {};
  // Entries hold native code, so those that another user could have written are not read.
  const fs::path path = entry_path(key);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_uid != geteuid() || !S_ISREG(status.st_mode)) return {};

  std::string content(status.st_size, '\0');
  std::ifstream(path, std::ios::binary).read(content.data(), status.st_size);
  const std::string_view body = std::string_view(content).substr(std::min(kChecksumSize, content.size()));
  const std::string start = heading(key);
  if (!content.starts_with(to_hex(hash_bytes(body))) || !body.starts_with(start)) return {};
  return std::string(body.substr(start.size()));
}

void write_cached(std::string_view key, std::string_view bytes) {
  if (folder().empty()) return;
  std::error_code error;
  if (fs::create_directories(folder(), error)) fs::permissions(folder(), fs::perms::owner_all, error);
  static std::once_flag has_pruned;
  std::call_once(has_pruned, prune);

  std::string temporary = folder() / concat("XXXXXX", kExtension);
  const int file = mkstemps(temporary.data(), static_cast<int>(kExtension.size()));
  if (file < 0) return;
  const std::string body = concat(heading(key), bytes);
  const std::string content = to_hex(hash_bytes(body)) + body;
  const bool is_written = write(file, content.data(), content.size()) == std::ssize(content);
  if (close(file) != 0 || !is_written || std::rename(temporary.c_str(), entry_path(key).c_str()) != 0) {
    fs::remove(temporary, error);
  }
}

}  // namespace opgraph::runtime
