#include "graph/names.h"

#include "core/text.h"

namespace opgraph {

std::string_view enumerator_name(std::string_view names, int64_t index) { return item_at(names, index); }

std::optional<int64_t> enumerator_index(std::string_view names, std::string_view name) {
  return index_of_item(names, name);
}

}  // namespace opgraph
