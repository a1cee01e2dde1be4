// Bytes that outlive the process, in OPGRAPH_CACHE_DIR or else the user's cache folder. Nothing here fails: a missing,
// damaged, full or read-only cache costs only time.
#pragma once

#include <string>
#include <string_view>

namespace opgraph::runtime {

/// Empty if there is no whole entry under that key.
std::string read_cached(std::string_view key);
/// Atomic: other processes see the old entry or the new one.
void write_cached(std::string_view key, std::string_view bytes);

}  // namespace opgraph::runtime
