#pragma once

#include <cstddef>
#include <string>

/// The release of the cuDNN frontend, and that of its backend, whose interface opgraph has.
#define OPGRAPH_FRONTEND_MAJOR_LEVEL 1
#define OPGRAPH_FRONTEND_MINOR_LEVEL 25
#define OPGRAPH_FRONTEND_PATCH_LEVEL 0
#define OPGRAPH_FRONTEND_LEVEL \
  (OPGRAPH_FRONTEND_MAJOR_LEVEL * 10000 + OPGRAPH_FRONTEND_MINOR_LEVEL * 100 + OPGRAPH_FRONTEND_PATCH_LEVEL)
#define OPGRAPH_BACKEND_LEVEL 92301

namespace opgraph {

/// The level of the interface, whichever cuDNN is installed. `versions` tells what is really loaded.
constexpr size_t backend_version() { return OPGRAPH_BACKEND_LEVEL; }
/// A cuDNN version number as text: 90100 is "9.1.0".
std::string version_text(size_t version);

}  // namespace opgraph
