// From the forms in which a caller passes buffers and shapes to the one that the runtime takes.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/compilation.h"

namespace opgraph::api {

/// A caller's array of addresses.
struct PointerArray {
  void* const* pointers = nullptr;
  int count = 0;
};

/// What becomes of an argument that a pack lacks: INVALID_VARIANT_PACK, or a null address.
enum class IfMissing { FAIL, USE_NULL };

/// The address of each argument, in order.
class Addresses {
 public:
  Addresses(const std::vector<Argument>& arguments, const UidMap& pack, IfMissing if_missing = IfMissing::FAIL);
  Addresses(const std::vector<Argument>& arguments, const TensorMap& pack, IfMissing if_missing = IfMissing::FAIL);
  Addresses(const std::vector<Argument>& arguments, PointerArray array);
  Addresses(const Addresses&) = delete;

  std::span<void* const> span() const { return span_; }

 private:
  std::span<void*> reserve(size_t count);

  std::array<void*, 48> few_;  // so that most calls allocate nothing
  std::vector<void*> many_;
  std::span<void* const> span_;
};

/// Fails unless the three lists are equally long.
std::vector<runtime::ShapeOverride> zip_overrides(const Uids& uids, const Shapes& shapes, const Shapes& strides);

}  // namespace opgraph::api
