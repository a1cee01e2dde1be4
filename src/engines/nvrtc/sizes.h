// The numbers in a program that follow from the shapes of its piece.
//
// For a static target they are constants. For a dynamic one they are the members of `sizes`, the last parameter of each
// entry. The source then says only what the kernel assumes of them (which strides are 0 or 1, which accesses are whole
// vectors, how wide an index is), so pieces with equal sources share their code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engines/nvrtc/program.h"

namespace opgraph::nvrtc {

class Sizes {
 public:
  explicit Sizes(const plan::Target& target) : are_arguments_(target.is_dynamic) {}

  bool are_arguments() const { return are_arguments_; }

  // Each gives an expression for the value. Within a program, a name always stands for the same value.

  std::string integer(std::string_view name, int64_t value);
  /// For a stride or an offset: 0 and 1 stay constants.
  std::string step(std::string_view name, int64_t value);
  /// For the right side of `/` and `%`, whose left side is not negative.
  std::string divisor(std::string_view name, int64_t value);
  /// Of the scalar's arithmetic type.
  std::string scalar(std::string_view name, const Scalar& value);

  // These make a member of the struct `Sizes` for the files of kernels/ to read, on a static target too.

  void define(std::string_view name, int64_t value);
  void define_divisor(std::string_view name, int64_t value);
  /// A member that is a constant on any target.
  void define_constant(std::string_view name, int64_t value);

  /// An expression for the struct, within an entry.
  std::string_view object() const { return are_arguments_ ? "sizes" : "Sizes()"; }
  /// Adds the parameter, if there is one, to the declarations of an entry's others.
  void declare_parameter(std::vector<std::string>& declarations) const;
  /// Puts the struct in front of the source, and gives the entries its value.
  void finish(Program& program) const;

 private:
  /// Adds a member unless there is one of that name, and returns an expression for it.
  std::string argument(std::string_view type, std::string_view name, std::initializer_list<uint32_t> words);

  bool are_arguments_;
  std::vector<std::string> names_;
  std::string members_;  ///< their declarations
  Words value_;
};

}  // namespace opgraph::nvrtc
