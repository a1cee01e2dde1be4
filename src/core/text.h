// Building messages and source text without iostreams.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/types.h"

namespace opgraph {

template <class E>
concept NamedEnum = requires(E value) { enumerator_names(value); };

/// The items of a comma-separated list, without the spaces around them. Empty items are dropped.
std::vector<std::string_view> split_list(std::string_view list);
/// Item `index` of a comma-separated list, or "?".
std::string_view item_at(std::string_view list, int64_t index);
std::optional<int64_t> index_of_item(std::string_view list, std::string_view item);

template <NamedEnum E>
std::string_view name_of(E value) {
  return item_at(enumerator_names(value), static_cast<int64_t>(value));
}

std::string lower_case(std::string_view text);
/// `text` in double quotes.
std::string quote(std::string_view text);
std::string join(const std::vector<std::string>& items, std::string_view separator);
/// `value` with that many digits after the point.
std::string fixed(double value, int decimals);

void append(std::string& out, std::string_view text);
/// The shortest text that reads back as `value`.
void append(std::string& out, double value);
/// As "[2, 3, 4]".
void append(std::string& out, const std::vector<int64_t>& values);
void append_integer(std::string& out, int64_t value);

template <std::integral T>
void append(std::string& out, T value) {
  if constexpr (std::same_as<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::same_as<T, char>) {
    out += value;
  } else {
    append_integer(out, static_cast<int64_t>(value));
  }
}

template <NamedEnum E>
void append(std::string& out, E value) {
  out += name_of(value);
}

template <class... Parts>
void append_all(std::string& out, const Parts&... parts) {
  (append(out, parts), ...);
}

/// The parts, written one after the other.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  append_all(out, parts...);
  return out;
}

}  // namespace opgraph
