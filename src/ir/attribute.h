#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/layout.h"

namespace opgraph::ir {

/// The value of a node's attribute, or nothing. An enumerator is kept as its integer.
struct Attribute {
  std::variant<std::monostate, bool, int64_t, double, Dims> value;

  Attribute() = default;
  Attribute(Dims list) : value(std::move(list)) {}
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  Attribute(T number) : value(static_cast<Stored<T>>(number)) {}

  bool is_set() const { return value.index() != 0; }

  template <class T>
  T as() const {
    return static_cast<T>(std::get<Stored<T>>(value));
  }

 private:
  template <class T>
  using Stored = std::conditional_t<std::same_as<T, bool> || std::same_as<T, Dims>, T,
                                    std::conditional_t<std::floating_point<T>, double, int64_t>>;
};

enum class AttributeKind { FLAG, INTEGER, REAL, LIST, ENUMERATOR };

/// One attribute of an op. A node starts with `initial`, which may be unset.
struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::INTEGER;
  Attribute initial = {};
  bool is_required = false;
  std::string_view enumerators = {};  ///< `enumerator_names` of an ENUMERATOR's type
};

}  // namespace opgraph::ir
