#include "api/call.h"

#include <algorithm>

#include "core/error.h"

namespace opgraph::api {
namespace {

template <class Pack>
void* address_at(const Pack& pack, typename Pack::const_iterator entry, const Argument& argument,
                 IfMissing if_missing) {
  if (entry == pack.end()) {
    if (if_missing == IfMissing::USE_NULL) return nullptr;
    fail(ErrorCode::INVALID_VARIANT_PACK, "the variant pack has no entry for ", quote(argument.tensor->get_name()),
         ", uid ", argument.uid);
  }
  return entry->second;
}

/// A tensor of another graph with the same uid will do: that is all that a loaded graph has to go by.
TensorMap::const_iterator find_tensor(const TensorMap& pack, const Argument& argument) {
  const auto found = pack.find(argument.tensor);
  if (found != pack.end()) return found;
  return std::ranges::find_if(pack, [&](const auto& entry) {
    return entry.first && entry.first->has_uid() && entry.first->get_uid() == argument.uid;
  });
}

}  // namespace

Addresses::Addresses(const std::vector<Argument>& arguments, const UidMap& pack, IfMissing if_missing) {
  std::ranges::transform(arguments, reserve(arguments.size()).begin(), [&](const Argument& argument) {
    return address_at(pack, pack.find(argument.uid), argument, if_missing);
  });
}

Addresses::Addresses(const std::vector<Argument>& arguments, const TensorMap& pack, IfMissing if_missing) {
  std::ranges::transform(arguments, reserve(arguments.size()).begin(), [&](const Argument& argument) {
    return address_at(pack, find_tensor(pack, argument), argument, if_missing);
  });
}

Addresses::Addresses(const std::vector<Argument>& arguments, PointerArray array) {
  if (array.count != std::ssize(arguments)) {
    fail(ErrorCode::INVALID_VARIANT_PACK, array.count, " pointers were given, but the graph takes ", arguments.size());
  }
  if (array.pointers == nullptr && array.count > 0) fail(ErrorCode::INVALID_VARIANT_PACK, "the pointer array is null");
  span_ = {array.pointers, arguments.size()};
}

std::span<void*> Addresses::reserve(size_t count) {
  if (count > few_.size()) many_.resize(count);
  const std::span<void*> slots(many_.empty() ? few_.data() : many_.data(), count);
  span_ = slots;
  return slots;
}

std::vector<runtime::ShapeOverride> zip_overrides(const Uids& uids, const Shapes& shapes, const Shapes& strides) {
  if (uids.size() != shapes.size() || uids.size() != strides.size()) {
    fail(ErrorCode::INVALID_VALUE, "the overrides have ", uids.size(), " uids, ", shapes.size(), " shapes and ",
         strides.size(), " strides; there must be as many of each");
  }
  std::vector<runtime::ShapeOverride> overrides(uids.size());
  for (size_t i = 0; i < uids.size(); ++i) overrides[i] = {uids[i], shapes[i], strides[i]};
  return overrides;
}

}  // namespace opgraph::api
