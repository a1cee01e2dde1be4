// The safetensors format: the length of a JSON header in eight bytes, the header, and then the tensors, row-major.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "core/layout.h"
#include "graph/types.h"

namespace opgraph::format {

/// Every failure names the file.
class Safetensors {
 public:
  struct Entry {
    DataType type = DataType::NOT_SET;  ///< also for a type that opgraph lacks
    Dims dims;
    int64_t byte_offset = 0;  ///< from the start of the file
    int64_t byte_size = 0;
    std::optional<std::string> checksum;  ///< the metadata "adler32:NAME", in decimal, which `opgraph.deploy` writes
  };

  /// Reads the header, and checks that its tensors fill the rest of the file.
  explicit Safetensors(const std::filesystem::path& path);

  const std::string& label() const { return label_; }
  /// Fails if there is no such tensor.
  const Entry& entry(const std::string& name) const;
  /// Copies a tensor to host memory, and checks it against its checksum if it has one.
  void read(const std::string& name, void* to);

 private:
  template <class... Parts>
  void check(bool condition, const Parts&... problem) const;
  void read_bytes(int64_t byte_offset, void* to, int64_t byte_size);
  void read_header(const std::string& text, int64_t data_offset, int64_t file_size);

  std::string label_;
  std::ifstream file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace opgraph::format
