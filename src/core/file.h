// Whole files, read with a bound and replaced in one step.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace opgraph {

// Both throw std::system_error if the system refuses.

/// The file's bytes. It may be a pipe. Fails with UNSUPPORTED_GRAPH_FORMAT, as soon as that is known, if it has more
/// than `most_bytes`.
std::string read_file(const std::filesystem::path& path, int64_t most_bytes);

enum class FileKind {
  DOCUMENT,  ///< reaches the disk before it replaces another, whose permissions it keeps; a link is followed
  CACHE,     ///< only its owner may read it, and a power cut may damage it
};

/// A reader sees the old file or the whole new one, whatever becomes of this process. The new one is first written
/// beside it, under a name that ends in `kDraftSuffix`. A pipe or a device is simply written to.
void replace_file(const std::filesystem::path& path, std::string_view bytes, FileKind kind);

inline constexpr std::string_view kDraftSuffix = ".opgraph";

}  // namespace opgraph
