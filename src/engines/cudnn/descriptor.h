// A backend descriptor with typed attributes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/layout.h"
#include "engines/cudnn/library.h"

namespace opgraph::cudnn {

/// Copies share one descriptor, which keeps alive every descriptor that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(Name name, const T& value) {
    return set(name, type_of(value), 1, &value);
  }
  template <class T>
  Descriptor& set(Name name, const std::vector<T>& values) {
    return set(name, type_of(T{}), values.size(), values.data());
  }
  Descriptor& set(Name name, std::string_view text) { return set(name, CUDNN_TYPE_CHAR, text.size(), text.data()); }
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::vector{part}); }
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);

  /// `action` is for the message of a failure: see `check`.
  Descriptor& finalize(const char* action);

  /// An attribute of at most `capacity` values.
  template <class T>
  std::vector<T> get(Name name, int64_t capacity) const {
    std::vector<T> values(capacity);
    values.resize(get(name, type_of(T{}), capacity, values.data()));
    return values;
  }
  std::string get_text(Name name) const;
  /// The descriptors of that type in an attribute. They keep this one alive.
  std::vector<Descriptor> get_parts(Name name, cudnnBackendDescriptorType_t type, int64_t capacity) const;
  /// An upper bound on the number of descriptors in an attribute.
  int64_t part_count(Name name) const { return get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr); }

  cudnnBackendDescriptor_t raw() const;

 private:
  struct State;

  static auto type_of(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
  static auto type_of(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
  static auto type_of(float /*value*/) { return CUDNN_TYPE_FLOAT; }
  static auto type_of(double /*value*/) { return CUDNN_TYPE_DOUBLE; }
  static auto type_of(void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
  static auto type_of(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
  static auto type_of(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
  static auto type_of(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static auto type_of(cudnnPointwiseMode_t /*value*/) { return CUDNN_TYPE_POINTWISE_MODE; }
  static auto type_of(cudnnNanPropagation_t /*value*/) { return CUDNN_TYPE_NAN_PROPOGATION; }
  static auto type_of(cudnnReduceTensorOp_t /*value*/) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
  static auto type_of(cudnnRngDistribution_t /*value*/) { return CUDNN_TYPE_RNG_DISTRIBUTION; }
  static auto type_of(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
  static auto type_of(cudnnBackendNumericalNote_t /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }
  static auto type_of(cudnnBackendBehaviorNote_t /*value*/) { return CUDNN_TYPE_BEHAVIOR_NOTE; }

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values);
  /// Returns the number of values.
  int64_t get(Name name, cudnnBackendAttributeType_t type, int64_t capacity, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace opgraph::cudnn
