#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/problem.h"

namespace opgraph::testing {

/// NaN in every float type that has one.
inline constexpr uint8_t kPoison = 0xFF;
inline constexpr int64_t kGuardByteSize = 256;

/// The host's copy of one argument's memory: poison before, between and after the elements.
class Image {
 public:
  /// An input is filled as its spec says. An output is all poison.
  Image(const Argument& argument, const Spec& spec, uint64_t seed);

  const Argument& argument() const { return argument_; }
  std::vector<uint8_t>& bytes() { return bytes_; }
  const std::vector<uint8_t>& bytes() const { return bytes_; }
  /// Where the first element is.
  int64_t byte_off() const { return byte_off_; }

  /// In row-major order.
  std::vector<double> values() const;
  /// Where the dims do not say which elements exist, as in a ragged tensor, these are the ones that were written.
  void keep_written_elements();
  /// How `actual`, a later state of the same memory, differs outside the elements; empty if it does not.
  std::string stray_write(const std::vector<uint8_t>& actual) const;

 private:
  Argument argument_;
  DataType type_;  ///< of a complex number, that of each part
  int64_t byte_off_ = kGuardByteSize;
  std::vector<int64_t> element_offs_;
  std::vector<uint8_t> bytes_;
};

}  // namespace opgraph::testing
