// The cuDNN frontend's errors, enumerations, macros and free functions, and the headers that it brings along.
#pragma once

// Programs count on the frontend to include these.
#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "cudnn_frontend_version.h"
#include "graph/names.h"
#include "graph/opgraph.h"
#include "legacy/c_enums.h"  // and cudnn.h, where there is one

#define CUDNN_FRONTEND_UNUSED(name) static_cast<void>(name)

#define CHECK_CUDNN_FRONTEND_ERROR(call)                                              \
  do {                                                                                \
    if (auto opgraph_status = (call); opgraph_status.is_bad()) return opgraph_status; \
  } while (false)

#define RETURN_CUDNN_FRONTEND_ERROR_IF(condition, code, message) \
  do {                                                           \
    if (condition) return {code, message};                       \
  } while (false)

namespace opgraph {

/// Writes an enumerator's name.
template <class Enum, class = decltype(enumerator_names(Enum()))>
std::ostream& operator<<(std::ostream& stream, Enum value) {
  return stream << enumerator_name(enumerator_names(value), static_cast<int64_t>(value));
}

}  // namespace opgraph

namespace cudnn_frontend {

using error_code_t = opgraph::ErrorCode;
using error_object = opgraph::Status;
using error_t = opgraph::Status;

using AttentionImplementation_t = opgraph::AttentionImplementation;
using BehaviorNote_t = opgraph::BehaviorNote;
using BuildPlanPolicy_t = opgraph::BuildPlanPolicy;
using ConvolutionMode_t = opgraph::ConvolutionMode;
using DataType_t = opgraph::DataType;
using DescriptorType_t = opgraph::DescriptorType;
using DiagonalAlignment_t = opgraph::DiagonalAlignment;
using HeurMode_t = opgraph::HeurMode;
using KnobType_t = opgraph::KnobType;
using MoeGroupedMatmulMode_t = opgraph::MoeGroupedMatmulMode;
using NormFwdPhase_t = opgraph::NormFwdPhase;
using NormMode_t = opgraph::NormMode;
using NumericalNote_t = opgraph::NumericalNote;
using PaddingMode_t = opgraph::PaddingMode;
using PointwiseMode_t = opgraph::PointwiseMode;
using ReductionMode_t = opgraph::ReductionMode;
using ResampleMode_t = opgraph::ResampleMode;
using ReshapeMode_t = opgraph::ReshapeMode;
using RngDistribution_t = opgraph::RngDistribution;
using TensorReordering_t = opgraph::TensorReordering;

/// opgraph never throws it. It is here for the programs that catch or throw it.
class cudnnGraphNotSupportedException : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What the v0.x builders throw.
class cudnnException : public std::runtime_error {
 public:
  cudnnException(const char* message, cudnnStatus_t status) : std::runtime_error(message), status_(status) {}
  cudnnStatus_t getCudnnStatus() const { return status_; }

 private:
  cudnnStatus_t status_;
};

inline std::string to_string(cudnnStatus_t status) { return opgraph::compat::c_name(status); }
inline std::string to_string(cudnnBackendNumericalNote_t note) { return opgraph::compat::c_name(note); }
inline std::string to_string(cudnnBackendBehaviorNote_t note) { return opgraph::compat::c_name(note); }
inline std::string to_string(cudnnDataType_t type) { return opgraph::compat::c_name(type); }

inline bool& isLoggingEnabled() { return opgraph::is_frontend_log_enabled(); }
inline std::ostream& getStream() { return opgraph::frontend_log(); }

/// Drops what it is given while logging is off.
inline std::ostream& getLogger() {
  thread_local std::ostream nowhere(nullptr);
  return isLoggingEnabled() ? getStream() : nowhere;
}

namespace detail {

constexpr size_t get_backend_version() { return opgraph::backend_version(); }
constexpr size_t get_compiled_version() { return opgraph::backend_version(); }
inline std::string convert_version_to_str(size_t version) { return opgraph::version_text(version); }
inline std::string get_backend_version_string() { return convert_version_to_str(get_backend_version()); }

inline size_t get_element_size_in_bits(DataType_t type) {
  return static_cast<size_t>(opgraph::element_bit_size(type == DataType_t::BOOLEAN ? DataType_t::BIT : type));
}

/// In bytes; 0 for the types that the frontend gives no size.
inline size_t get_data_type_size(DataType_t type) {
  const bool is_complex = type == DataType_t::COMPLEX_FP32 || type == DataType_t::COMPLEX_FP64;
  return is_complex || type == DataType_t::FP8_E8M0 ? 0 : get_element_size_in_bits(type) / 8;
}

}  // namespace detail
}  // namespace cudnn_frontend
