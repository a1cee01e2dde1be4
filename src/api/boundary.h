// Where the library's exceptions become statuses.
#pragma once

#include <exception>

#include "core/error.h"
#include "graph/status.h"

namespace opgraph::api {

/// An Error keeps its code; any other exception gets `otherwise`.
Status status_of(const std::exception& exception, ErrorCode otherwise);

template <class Body>
Status guarded(ErrorCode otherwise, const Body& body) {
  try {
    body();
    return {};
  } catch (const std::exception& exception) {
    return status_of(exception, otherwise);
  }
}

/// The way back, for a method that is made of others.
inline void rethrow(const Status& status) {
  if (status.is_bad()) throw Error(status.code, status.err_msg);
}

}  // namespace opgraph::api
