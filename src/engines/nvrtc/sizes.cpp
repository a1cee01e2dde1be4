#include "engines/nvrtc/sizes.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engines/nvrtc/source.h"

namespace opgraph::nvrtc {
namespace {

/// Half of what an int holds, since tiles reach past the ends of a tensor.
bool is_narrow(int64_t value) { return std::abs(value) <= int64_t{1} << 30; }

uint32_t low_word(uint64_t bits) { return static_cast<uint32_t>(bits); }
uint32_t high_word(uint64_t bits) { return static_cast<uint32_t>(bits >> 32); }

}  // namespace

std::string Sizes::argument(std::string_view type, std::string_view name, std::initializer_list<uint32_t> words) {
  if (std::ranges::find(names_, name) == names_.end()) {
    names_.emplace_back(name);
    append_all(members_, "  ", type, ' ', name, ";\n");
    if (words.size() == 2 && value_.size() % 2 != 0) value_.push_back(0);  // as the compiler aligns 64 bits
    value_.insert(value_.end(), words);
  }
  return concat("sizes.", name);
}

std::string Sizes::integer(std::string_view name, int64_t value) {
  if (!are_arguments_) return concat(value);
  return is_narrow(value) ? argument("int", name, {low_word(value)})
                          : argument("long long", name, {low_word(value), high_word(value)});
}

std::string Sizes::step(std::string_view name, int64_t value) {
  return value == 0 || value == 1 ? concat(value) : integer(name, value);
}

std::string Sizes::divisor(std::string_view name, int64_t value) {
  if (!are_arguments_ || !is_narrow(value)) return integer(name, value);
  const auto shift = static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(value - 1)));
  const int64_t multiplier = (((int64_t{1} << shift) - value) << 32) / value + 1;
  return argument("Divisor", name, {low_word(value), low_word(multiplier), shift});
}

std::string Sizes::scalar(std::string_view name, const Scalar& value) {
  if (!are_arguments_) return literal(value);
  const DataType type = arithmetic_type(value.type);
  const uint64_t bits = value.converted_to(type).bits;
  return bit_size(type) == 32 ? argument(type_name(type), name, {low_word(bits)})
                              : argument(type_name(type), name, {low_word(bits), high_word(bits)});
}

void Sizes::define(std::string_view name, int64_t value) {
  if (are_arguments_) {
    integer(name, value);
  } else {
    define_constant(name, value);
  }
}

void Sizes::define_divisor(std::string_view name, int64_t value) {
  if (are_arguments_) {
    divisor(name, value);
  } else {
    define_constant(name, value);
  }
}

void Sizes::define_constant(std::string_view name, int64_t value) {
  append_all(members_, "  static constexpr ", is_narrow(value) ? "int " : "long long ", name, " = ", value, ";\n");
}

void Sizes::declare_parameter(std::vector<std::string>& declarations) const {
  if (are_arguments_) declarations.emplace_back("const Sizes sizes");
}

void Sizes::finish(Program& program) const {
  if (members_.empty() && !are_arguments_) return;
  program.source =
      concat("#include \"divisor.cuh\"\n\nstruct Sizes {\n  static constexpr bool kAreConstant = ", !are_arguments_,
             ";\n", members_, "};\n\n", program.source);
  if (!are_arguments_) return;
  Words padded = value_;
  padded.push_back(0);  // for the padding at the struct's end, or the byte of an empty one
  for (Entry& entry : program.entries) entry.parameters.emplace_back(padded);
}

}  // namespace opgraph::nvrtc
