#include "graph/status.h"

#include <ostream>

#include "api/boundary.h"

namespace opgraph {

std::ostream& operator<<(std::ostream& stream, ErrorCode code) { return stream << name_of(code); }

std::ostream& operator<<(std::ostream& stream, const Status& status) {
  return stream << status.code << (status.err_msg.empty() ? "" : ": ") << status.err_msg;
}

Status api::status_of(const std::exception& exception, ErrorCode otherwise) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return {error != nullptr ? error->code() : otherwise, exception.what()};
}

}  // namespace opgraph
