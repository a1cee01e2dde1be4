// NVRTC, opened at run time. It needs no device.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace opgraph::nvrtc {

struct Header {
  const char* name;
  const char* text;
};

/// The files that generated source may include.
std::span<const Header> embedded_headers();

/// Such as "13.0". Declines if NVRTC is missing.
std::string compiler_version();

/// Compiles C++17 in which every function is a device function. Fails with NVRTC_COMPILATION_FAILED and the log.
std::string compile_to_cubin(const std::string& source, int sm_version);

/// A hash of everything that `compile_to_cubin` depends on.
uint64_t compilation_key(const std::string& source, int sm_version);

}  // namespace opgraph::nvrtc
