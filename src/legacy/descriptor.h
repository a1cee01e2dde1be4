// Checks that all descriptors make of what they were given.
#pragma once

#include <string_view>

#include "core/error.h"
#include "graph/compat/legacy/backend.h"

namespace opgraph::legacy {

/// Fails unless `descriptor` is a `Kind` that was built with success. `what` names it in the message.
template <class Kind>
const Kind& finalized(const Descriptor* descriptor, std::string_view what) {
  if (descriptor == nullptr) fail(ErrorCode::ATTRIBUTE_NOT_SET, what, " is not set");
  const auto* found = dynamic_cast<const Kind*>(descriptor);
  if (found == nullptr) fail(ErrorCode::INVALID_VALUE, what, " is a descriptor of another kind");
  if (found->status.is_bad()) fail(found->status.code, what, " failed to build: ", found->status.err_msg);
  return *found;
}

template <class Kind>
const Kind& finalized(const DescriptorPtr& descriptor, std::string_view what) {
  return finalized<Kind>(descriptor.get(), what);
}

/// A C enumerator that has no counterpart arrives out of range.
template <NamedEnum Enum>
void require_known(Enum value, std::string_view what) {
  require(name_of(value) != "NOT_SET", ErrorCode::ATTRIBUTE_NOT_SET, what, " is not set");
  decline_unless(name_of(value) != "?", what, " is not one that opgraph has");
}

/// As messages name a tensor: `120 ('x')`.
std::string id_label(int64_t id);

}  // namespace opgraph::legacy
