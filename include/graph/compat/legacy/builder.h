// What all the v0.x builders and their products share.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "../cudnn_frontend_utils.h"

namespace cudnn_frontend {

using OpaqueBackendPointer = opgraph::legacy::Descriptor;
using ManagedOpaqueDescriptor = opgraph::legacy::DescriptorPtr;

class BackendDescriptor {
 public:
  // There is no move, so an object never loses its descriptor.
  BackendDescriptor(const BackendDescriptor&) = default;
  BackendDescriptor& operator=(const BackendDescriptor&) = default;

  std::string describe() const { return descriptor_->describe(); }
  /// It converts to cudnnBackendDescriptor_t, but is opgraph's own: cuDNN itself cannot read it.
  OpaqueBackendPointer* get_raw_desc() const { return descriptor_.get(); }
  ManagedOpaqueDescriptor get_desc() const { return descriptor_; }

  cudnnStatus_t get_status() const { return status_; }
  const char* get_error() const { return error_.c_str(); }
  void set_status(cudnnStatus_t status) const { status_ = status; }
  void set_error(const char* message) const { error_ = message; }

 protected:
  explicit BackendDescriptor(ManagedOpaqueDescriptor descriptor)
      : descriptor_(std::move(descriptor)),
        status_(opgraph::compat::cudnn_status(descriptor_->status)),
        error_(descriptor_->status.err_msg) {}
  ~BackendDescriptor() = default;

 private:
  ManagedOpaqueDescriptor descriptor_;
  mutable cudnnStatus_t status_;
  mutable std::string error_;
};

/// `descriptor` may be null. Under NV_CUDNN_DISABLE_EXCEPTION nothing is thrown.
inline void set_error_and_throw_exception(const BackendDescriptor* descriptor, cudnnStatus_t status,
                                          const char* message) {
  if (descriptor != nullptr) {
    descriptor->set_status(status);
    descriptor->set_error(message);
  }
#ifndef NV_CUDNN_DISABLE_EXCEPTION
  throw cudnnException(message, status);
#endif
}

// Early frontends had this function, so some programs call it and others define it. In a namespace of its own, it gives
// way to a program's.
namespace early {

/// `condition` is a bool, or a function that gives one.
template <class Condition>
void throw_if(const Condition& condition, const char* message, cudnnStatus_t status) {
  if constexpr (std::is_invocable_v<const Condition&>) {
    throw_if(static_cast<bool>(condition()), message, status);
  } else if (condition) {
    set_error_and_throw_exception(nullptr, status, message);
  }
}

}  // namespace early
using namespace early;

}  // namespace cudnn_frontend

namespace opgraph::compat {

inline void report(const cudnn_frontend::BackendDescriptor* product, const Status& status) {
  if (status.is_good()) return;
  cudnn_frontend::set_error_and_throw_exception(product, cudnn_status(status), status.err_msg.c_str());
}

/// What a builder builds.
template <class Descriptor>
class Product : public cudnn_frontend::BackendDescriptor {
 public:
  using Data = Descriptor;

  /// Finalizes a copy of `draft`. A failure is left in the status.
  explicit Product(const Data& draft) : BackendDescriptor(finalized(draft)) {}

  const Data& data() const { return static_cast<const Data&>(*get_raw_desc()); }

 private:
  static legacy::DescriptorPtr finalized(const Data& draft) {
    legacy::DescriptorPtr descriptor(new Data(draft));  // make_shared takes longer to compile
    descriptor->finalize();
    return descriptor;
  }
};

/// Setters return `Self`. A builder may be changed and built again.
template <class Self, class Built>
class Builder {
 public:
  Built&& build() {
    auto* built = new Built(draft_);
    built_.reset(built);
    report(built, built->data().status);
    return std::move(*built);
  }

 protected:
  Self& self() { return static_cast<Self&>(*this); }

  template <class Member, class Value>
  Self& set(Member& member, const Value& value) {
    member = value;
    return self();
  }

  typename Built::Data draft_;

 private:
  std::shared_ptr<void> built_;  ///< untyped, so that a builder that a program does not use is quick to compile
};

}  // namespace opgraph::compat
