#include "engines/nvrtc/source.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"

namespace opgraph::nvrtc {
namespace {

template <class T>
std::string finite_literal(T value) {
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string integer_literal(int64_t value, DataType type) {
  const std::string_view suffix = type == DataType::INT64 ? "LL" : "";
  const int64_t lowest = type == DataType::INT64 ? INT64_MIN : INT32_MIN;
  return value == lowest ? concat('(', value + 1, suffix, " - 1)") : concat(value, suffix);
}

}  // namespace

void Source::end_line(size_t start) {
  if (start < text_.size() && text_[start] != '#') text_.insert(start, 2 * depth_, ' ');
  text_.push_back('\n');
}

void Source::open_unrolled(std::string_view counter, int64_t count) {
  line("#pragma unroll");
  open("for (int ", counter, " = 0; ", counter, " < ", count, "; ++", counter, ')');
}

void Source::open_kernel(std::string_view name, std::string_view bounds, const std::vector<std::string>& parameters) {
  line();
  line("extern \"C\" __global__ void __launch_bounds__(", bounds, ')');
  open(name, '(', join(parameters, ", "), ')');
}

void Source::close(std::string_view suffix) {
  --depth_;
  line('}', suffix);
}

void Source::insert(const Source& other) {
  for (std::string_view rest = other.text_; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
    line(rest.substr(0, rest.find('\n')));
  }
}

std::string_view type_name(DataType type) {
  using enum DataType;
  static constexpr std::array<std::pair<DataType, std::string_view>, 18> kNames = {{
      {FLOAT, "float"},
      {DOUBLE, "double"},
      {INT32, "int"},
      {INT64, "long long"},
      {HALF, "Half"},
      {BFLOAT16, "Bfloat16"},
      {FP8_E4M3, "Fp8E4m3"},
      {FP8_E5M2, "Fp8E5m2"},
      {FP8_E8M0, "Fp8E8m0"},
      {FP4_E2M1, "Fp4E2m1"},
      {INT8, "Int8"},
      {UINT8, "Uint8"},
      {INT16, "Int16"},
      {UINT16, "Uint16"},
      {UINT32, "Uint32"},
      {INT4, "Int4"},
      {BOOLEAN, "Boolean"},
      {BIT, "Bit"},
  }};
  for (const auto& [known, name] : kNames) {
    if (known == type) return name;
  }
  decline("generated kernels have no elements of type ", type);
}

std::string literal(const Scalar& scalar) {
  const DataType type = arithmetic_type(scalar.type);
  if (is_integral(type)) return integer_literal(scalar.as_integer(), type);
  const double value = scalar.as_double();
  if (std::isnan(value)) return concat("not_a_number<", type_name(type), ">()");
  if (std::isinf(value)) return concat(value < 0 ? "-" : "", "infinity<", type_name(type), ">()");
  return type == DataType::DOUBLE ? finite_literal(value) : finite_literal(static_cast<float>(value)) + 'f';
}

}  // namespace opgraph::nvrtc
