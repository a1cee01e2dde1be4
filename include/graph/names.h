// Between enumerators and their names. `names` is the `enumerator_names` of an enumeration.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace opgraph {

/// "?" if there is no such enumerator.
std::string_view enumerator_name(std::string_view names, int64_t index);
std::optional<int64_t> enumerator_index(std::string_view names, std::string_view name);

}  // namespace opgraph
