#include "graph/version.h"

#include "core/text.h"

namespace opgraph {

std::string version_text(size_t version) {
  const size_t major_unit = version < 10000 ? 1000 : 10000;
  return concat(version / major_unit, '.', version % major_unit / 100, '.', version % 100);
}

}  // namespace opgraph
