#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/layout.h"
#include "graph/types.h"

namespace opgraph::testing {

/// A case, written as "b=2, type=HALF, backward".
class Options {
 public:
  explicit Options(std::string_view text);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& otherwise = "") const;
  int64_t integer(const std::string& name, int64_t otherwise = 0) const;
  double real(const std::string& name, double otherwise = 0) const;
  DataType type(const std::string& name, DataType otherwise) const;
  /// Written as "3x4".
  Dims list(const std::string& name, const Dims& otherwise = {}) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace opgraph::testing
