#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <tuple>
#include <vector>

#include "core/file.h"
#include "core/hash.h"
#include "core/layout.h"
#include "core/limits.h"
#include "core/log.h"

namespace opgraph::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUsualDiskLimit = int64_t{1} << 30;
/// However small an entry is, it takes a block.
constexpr int64_t kBlockByteSize = 4096;
/// Pruning leaves this part of the limit free, and a process prunes again once it has filled that.
constexpr int64_t kSlackDivisor = 8;
constexpr size_t kChecksumSize = 16;

/// Empty if the user has no home.
fs::path folder() {
  if (const auto chosen = environment("OPGRAPH_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto caches = environment("XDG_CACHE_HOME"); !caches.empty()) return fs::path(caches) / "opgraph";
  if (const auto home = environment("HOME"); !home.empty()) return fs::path(home) / ".cache" / "opgraph";
  return {};
}

int64_t disk_limit() {
  const std::string_view text = environment("OPGRAPH_CACHE_BYTES");
  if (text.empty()) return kUsualDiskLimit;
  int64_t limit = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (error == std::errc() && end == text.data() + text.size() && limit >= 0) return limit;
  log_line(LogLevel::INFO, "OPGRAPH_CACHE_BYTES is ", quote(text), ", which is no count of bytes; it is ignored");
  return kUsualDiskLimit;
}

// Entries have the suffix of drafts, so that those of a killed process are pruned with them.
fs::path entry_path(std::string_view key) { return folder() / concat(to_hex(hash_bytes(key)), kDraftSuffix); }

bool is_entry_name(std::string_view name) {
  if (name.starts_with('.')) name.remove_prefix(1);
  return name.find_first_not_of("0123456789abcdef") == kChecksumSize && name.substr(kChecksumSize) == kDraftSuffix;
}

// An entry is a checksum of the rest, then the whole key, so that a clash of file names is a miss, then the bytes.
std::string heading(std::string_view key) { return concat(key.size(), ':', key); }

/// Entries hold native code, so what another user could have written or swapped is not read.
bool is_private(const fs::path& entry) {
  struct stat parent{};
  struct stat file{};
  if (stat(entry.parent_path().c_str(), &parent) != 0 || lstat(entry.c_str(), &file) != 0) return false;
  const bool may_be_swapped = (parent.st_mode & S_IWOTH) != 0 && (parent.st_mode & S_ISVTX) == 0;
  return !may_be_swapped && S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
         (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Keeps the entries that were used last, up to that size.
void prune(int64_t kept_byte_size) {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  std::error_code vanished;  // other processes prune too
  for (const fs::directory_entry& entry : fs::directory_iterator(folder())) {
    if (!is_entry_name(entry.path().filename().native())) continue;
    const auto byte_size = static_cast<int64_t>(entry.file_size(vanished));
    if (!vanished) entries.emplace_back(entry.last_write_time(vanished), byte_size, entry.path());
  }
  std::ranges::sort(entries, std::greater<>());
  for (const auto& [time, byte_size, path] : entries) {
    kept_byte_size -= round_up(byte_size, kBlockByteSize);
    if (kept_byte_size < 0) fs::remove(path, vanished);
  }
}

/// False if the entry is too large to keep at all.
bool make_room(int64_t byte_size) {
  static std::atomic<int64_t> unpruned_byte_size = INT64_MAX / 2;  // so the first write prunes
  const int64_t limit = disk_limit();
  if (byte_size > limit) return false;
  unpruned_byte_size += byte_size;
  if (unpruned_byte_size > limit / kSlackDivisor) {
    unpruned_byte_size = byte_size;
    prune(limit - std::max(limit / kSlackDivisor, byte_size));
  }
  return true;
}

}  // namespace

std::string read_cached(std::string_view key) {
  const fs::path path = entry_path(key);
  if (folder().empty() || disk_limit() == 0 || !is_private(path)) return {};
  try {
    const std::string content = read_file(path, kMostFileBytes);
    const std::string_view body = std::string_view(content).substr(std::min(kChecksumSize, content.size()));
    const std::string start = heading(key);
    if (!content.starts_with(to_hex(hash_bytes(body))) || !body.starts_with(start)) return {};
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return std::string(body.substr(start.size()));
  } catch (const std::exception& error) {
    log_line(LogLevel::INFO, "could not read ", quote(path.native()), ": ", error.what());
    return {};
  }
}

void write_cached(std::string_view key, std::string_view bytes) {
  if (folder().empty() || disk_limit() == 0) return;
  try {
    if (fs::create_directories(folder())) fs::permissions(folder(), fs::perms::owner_all);
    const std::string body = concat(heading(key), bytes);
    const std::string content = to_hex(hash_bytes(body)) + body;
    if (make_room(round_up(std::ssize(content), kBlockByteSize)))
      replace_file(entry_path(key), content, FileKind::CACHE);
  } catch (const std::exception& error) {
    log_line(LogLevel::INFO, "could not write to the cache ", quote(folder().native()), ": ", error.what());
  }
}

}  // namespace opgraph::runtime
