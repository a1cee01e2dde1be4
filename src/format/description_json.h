// The JSON description of a graph. Ports and attributes come from the op table, so every op is covered.
#pragma once

#include <string>
#include <string_view>

#include "ir/description.h"

namespace opgraph::format {

/// Standard JSON, on one line. The description need not be inferred. A `fault` says why it is not the whole of its
/// graph, and keeps it from being read back.
std::string to_json(const ir::Description& description, std::string_view fault = {});

/// Fails with UNSUPPORTED_GRAPH_FORMAT, naming the place, on anything that `to_json` could not have meant.
ir::Description description_from_json(std::string_view text);

}  // namespace opgraph::format
