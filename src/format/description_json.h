// The JSON description of a graph. Ports and attributes come from the op table, so every op is covered.
#pragma once

#include <string>
#include <string_view>

#include "ir/description.h"

namespace opgraph::format {

/// Standard JSON, on one line unless `indent` is given. The description need not be inferred.
std::string to_json(const ir::Description& description, int indent = -1);

/// Fails with UNSUPPORTED_GRAPH_FORMAT, naming the place, on anything that `to_json` could not have meant.
ir::Description description_from_json(std::string_view text);

}  // namespace opgraph::format
