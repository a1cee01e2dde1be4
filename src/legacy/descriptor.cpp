// The base of all descriptors, and the one of a tensor.
#include "legacy/descriptor.h"

#include <algorithm>

#include "api/boundary.h"

namespace opgraph::legacy {
namespace {

/// CUDNN_DIM_MAX.
constexpr int64_t kMostAxes = 8;

}  // namespace

Descriptor::~Descriptor() = default;

void Descriptor::finalize() {
  if (status.is_good()) status = api::guarded(ErrorCode::INVALID_VALUE, [&] { complete(); });
}

void Descriptor::refuse(ErrorCode code, const std::string& message) {
  if (status.is_good()) status = {code, message};
}

bool Descriptor::can_read(int64_t count, const void* items, int64_t most) {
  const bool is_in_range = count >= 0 && count <= most;
  if (is_in_range && (items != nullptr || count == 0)) return true;
  refuse(ErrorCode::INVALID_VALUE, is_in_range
                                       ? concat("a setter was given a null pointer to ", count, " entries")
                                       : concat("a setter was given ", count, " entries; it takes from 0 to ", most));
  return false;
}

Integers Descriptor::read_axes(int64_t count, const int64_t* entries) {
  return can_read(count, entries, kMostAxes) ? Integers(entries, entries + count) : Integers();
}

std::string id_label(int64_t id) {
  const bool is_letter = (id >= 'A' && id <= 'Z') || (id >= 'a' && id <= 'z');
  return is_letter ? concat(id, " ('", static_cast<char>(id), "')") : concat(id);
}

void TensorDescriptor::complete() {
  using enum ErrorCode;
  require(tensor.has_uid(), ATTRIBUTE_NOT_SET, "a tensor has no id: call setId");
  tensor.set_name(id_label(tensor.get_uid())).set_dim(dims).set_stride(strides);
  api::rethrow(tensor.validate());

  const std::string label = concat("tensor ", quote(tensor.get_name()));
  require_known(tensor.get_data_type(), "the data type of " + label);
  require_known(tensor.get_reordering_type(), "the reordering of " + label);
  require(tensor.get_alignment() > 0, ATTRIBUTE_NOT_SET, label, " needs a positive alignment: call setAlignment");
  require(std::ranges::min(dims) >= 0 && std::ranges::min(strides) >= 0, INVALID_VALUE, label, " has dims ", dims,
          " and strides ", strides, "; none may be negative");
  const int64_t axis = tensor.get_vector_dimension();
  require(tensor.get_vector_count() == 1 || (tensor.get_vector_count() > 1 && axis >= 0 && axis < std::ssize(dims)),
          INVALID_VALUE, label, " has vectors of ", tensor.get_vector_count(), " on axis ", axis,
          "; it needs a positive count and one of its axes");
  decline_unless(tensor.get_reordering_type() != TensorReordering::INT8x32, label,
                 " has the reordered layout INT8x32, which is private to cuDNN; pass it with no setReorderType");
}

std::string TensorDescriptor::describe() const { return concat("tensor ", tensor.print()); }

}  // namespace opgraph::legacy
