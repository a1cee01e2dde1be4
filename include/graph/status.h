#pragma once

#include <iosfwd>
#include <string>
#include <utility>

#include "graph/types.h"

namespace opgraph {

/// The outcome of a call. No call reports a failure in any other way.
struct [[nodiscard]] Status {
  ErrorCode code = ErrorCode::OK;
  std::string err_msg;

  Status() = default;
  Status(ErrorCode error_code, std::string message) : code(error_code), err_msg(std::move(message)) {}

  ErrorCode get_code() const { return code; }
  std::string get_message() const { return err_msg; }
  bool is_good() const { return code == ErrorCode::OK; }
  bool is_bad() const { return code != ErrorCode::OK; }
  bool operator==(ErrorCode other) const { return code == other; }
  bool operator!=(ErrorCode other) const { return code != other; }
};

std::ostream& operator<<(std::ostream& stream, ErrorCode code);
/// The code's name, then the message.
std::ostream& operator<<(std::ostream& stream, const Status& status);

}  // namespace opgraph
