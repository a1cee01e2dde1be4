// Conversions to and from nlohmann::json. They are left out under CUDNN_FRONTEND_SKIP_JSON_LIB, or if it is missing.
#pragma once

#if !defined(CUDNN_FRONTEND_SKIP_JSON_LIB) && __has_include(<nlohmann/json.hpp>)

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "graph/names.h"
#include "graph/opgraph.h"

using json = nlohmann::json;

namespace opgraph {

/// Throws, or with no exceptions aborts, as nlohmann::json's own conversions do.
[[noreturn]] inline void refuse_json([[maybe_unused]] const std::string& message) {
#ifdef __cpp_exceptions
  throw std::invalid_argument(message);
#else
  std::abort();
#endif
}

/// A graph, a tensor or an attribute object.
template <class T>
using IfPrintable =
    std::enable_if_t<std::is_base_of_v<Graph, T> || std::is_same_v<Tensor, T> || std::is_base_of_v<Attributes, T>,
                     bool>;

template <class T, IfPrintable<T> = true>
void to_json(json& target, const T& value) {
  target = json::parse(value.print());
}

template <class T, IfPrintable<T> = true>
void from_json(const json& source, T& value) {
  const Status status = value.parse(source.dump());
  if (status.is_bad()) refuse_json(status.err_msg);
}

template <class Enum, class = decltype(enumerator_names(Enum()))>
void to_json(json& target, Enum value) {
  target = enumerator_name(enumerator_names(value), static_cast<int64_t>(value));
}

template <class Enum, class = decltype(enumerator_names(Enum()))>
void from_json(const json& source, Enum& value) {
  const auto index = enumerator_index(enumerator_names(Enum()), source.get<std::string>());
  if (!index) refuse_json(source.dump() + " is not one of " + std::string(enumerator_names(Enum())));
  value = static_cast<Enum>(*index);
}

}  // namespace opgraph

#endif
