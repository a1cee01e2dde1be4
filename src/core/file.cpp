#include "core/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>

#include "core/error.h"
#include "core/hash.h"

namespace opgraph {
namespace {

namespace fs = std::filesystem;

/// Makes a system call, again if a signal interrupts it, and throws if it fails.
template <class SystemCall>
auto checked(const SystemCall& call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

class OpenFile {
 public:
  OpenFile(const fs::path& path, int flags, mode_t mode = 0)
      : descriptor_(checked([&] { return open(path.c_str(), flags | O_CLOEXEC, mode); })) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  /// Appends some bytes to `text`; none at the end of the file.
  bool read_more(std::string& text) const {
    std::array<char, 1 << 14> chunk;
    const ssize_t count = checked([&] { return read(descriptor_, chunk.data(), chunk.size()); });
    text.append(chunk.data(), count);
    return count > 0;
  }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) bytes.remove_prefix(checked([&] { return write(descriptor_, bytes.data(), bytes.size()); }));
  }

  void sync() const {
    checked([&] { return fsync(descriptor_); });
  }

 private:
  int descriptor_;
};

/// The system would take the text before a zero byte for the whole path.
void check_path(const fs::path& path) {
  if (path.native().find('\0') != std::string::npos) throw std::system_error(EINVAL, std::generic_category());
}

/// Where a chain of links ends, whether or not there is a file. The chain has no loop.
fs::path link_target(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

void replace_by_draft(const fs::path& path, std::string_view bytes, FileKind kind, fs::file_status old) {
  std::random_device random;
  const fs::path draft = path.parent_path() / concat('.', to_hex((uint64_t{random()} << 32) | random()), kDraftSuffix);
  const OpenFile file(draft, O_WRONLY | O_CREAT | O_EXCL, kind == FileKind::CACHE ? 0600 : 0666);
  try {
    if (fs::exists(old)) fs::permissions(draft, old.permissions());
    file.write_all(bytes);
    if (kind == FileKind::DOCUMENT) file.sync();
    fs::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

std::string read_file(const fs::path& path, int64_t most_bytes) {
  check_path(path);
  const OpenFile file(path, O_RDONLY);
  const auto check_size = [&](int64_t byte_size) {
    require(byte_size <= most_bytes, ErrorCode::UNSUPPORTED_GRAPH_FORMAT, "the file ", quote(path.native()),
            " is over the limit of ", most_bytes, " bytes");
  };
  std::string text;
  if (fs::is_regular_file(path)) {
    const auto byte_size = static_cast<int64_t>(fs::file_size(path));
    check_size(byte_size);
    text.reserve(byte_size);
  }
  while (file.read_more(text)) check_size(std::ssize(text));
  return text;
}

void replace_file(const fs::path& path, std::string_view bytes, FileKind kind) {
  check_path(path);
  if (kind == FileKind::CACHE) return replace_by_draft(path, bytes, kind, {});
  const fs::file_status old = fs::status(path);
  if (fs::exists(old)) {
    // Renaming would take no notice of a file's being read-only.
    const OpenFile file(path, O_WRONLY);
    if (!fs::is_regular_file(old)) return file.write_all(bytes);
  }
  replace_by_draft(link_target(path), bytes, kind, old);
}

}  // namespace opgraph
