#include "graph/status.h"

#include <new>
#include <ostream>

#include "api/boundary.h"

namespace opgraph {

std::ostream& operator<<(std::ostream& stream, ErrorCode code) { return stream << name_of(code); }

std::ostream& operator<<(std::ostream& stream, const Status& status) {
  return stream << status.code << (status.err_msg.empty() ? "" : ": ") << status.err_msg;
}

Status api::status_of(const std::exception& exception, ErrorCode otherwise) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return {error->code(), error->what()};
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) return {otherwise, "the host is out of memory"};
  return {otherwise, exception.what()};
}

}  // namespace opgraph
