#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opgraph {

/// FNV-1a: the same on every machine and in every release. It detects accidents, not tampering.
constexpr uint64_t hash_bytes(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

/// Sixteen hexadecimal digits.
inline std::string to_hex(uint64_t value) {
  std::string text(16, '0');
  for (size_t i = text.size(); i-- > 0; value /= 16) text[i] = "0123456789abcdef"[value % 16];
  return text;
}

}  // namespace opgraph
