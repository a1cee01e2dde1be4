// Names and statements for the single values of a loop's kernel.
//
// `row_idx` and `col_idx` are the first row and column of a chunk, and `r` and `c` count within it. A value that varies
// along the columns lives inside a sweep. Any other is defined once for the chunk's rows, as an array if they are many.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/reductions.h"
#include "engines/nvrtc/loops/tiling.h"
#include "engines/nvrtc/program.h"
#include "engines/nvrtc/source.h"

namespace opgraph::nvrtc::loops {

/// An unrolled loop. One of a single turn is not written, and gives its arrays no dimension.
struct Counter {
  std::string name;
  int64_t count = 1;

  std::string value() const { return count > 1 ? name : "0"; }
  std::string subscript() const { return count > 1 ? concat('[', name, ']') : ""; }
  std::string dimension() const { return count > 1 ? concat('[', count, ']') : ""; }
  /// `base + counter * step`.
  std::string from(const std::string& base, int64_t step = 1) const;

  template <class Body>
  void repeat(Source& source, const Body& body) const {
    if (count > 1) source.open_unrolled(name, count);
    body();
    if (count > 1) source.close();
  }
};

/// The conjunction of the conditions that are not empty.
std::string all_of(std::vector<std::string> conditions);

/// An element of a chunk: `row_idx + r` and `col_idx + c`, or the first where a counter has one turn.
struct Place {
  Counter r = {"r"};
  Counter c = {"c"};
  std::string row = "row_idx";

  template <class Body>
  void repeat(Source& source, const Body& body) const {
    r.repeat(source, [&] { c.repeat(source, body); });
  }
};

/// A kernel's parameters, gathered as its body is written.
class Signature {
 public:
  explicit Signature(Sizes& sizes) : sizes_(sizes) {}

  Sizes& sizes() const { return sizes_; }
  /// The name of the parameter that a LOAD, HOST_SCALAR or STORE reaches.
  std::string argument(const fusion::Instruction& access);
  std::string scratch(const std::string& type, const std::string& name, int64_t byte_offset);

  /// Writes the kernel, and gives the entry its parameters.
  void write_kernel(Source& source, Entry& entry, const std::string& bounds, const Source& body) const;

 private:
  Sizes& sizes_;
  std::map<std::string, std::pair<std::string, Parameter>> parameters_;  ///< by name, with their types
};

class Values {
 public:
  Values(const Work& work, const Tiling& tiling, Source& source, Signature& signature);

  bool is_swept(int idx) const { return (work_[idx].axes & tiling_.col_axes) != 0; }
  /// "int" where that holds every index and offset.
  const std::string& index_type() const { return index_type_; }
  Counter rows() const { return {"r", tiling_.chunk_row_size}; }
  /// Expressions for the loop's number of rows and of columns.
  std::string row_count() const { return size_text(signature_.sizes(), work_.loop, tiling_.row_axes(work_.loop)); }
  std::string col_count() const { return size_text(signature_.sizes(), work_.loop, tiling_.col_axes); }
  /// Of a LOAD, INDEX or STORE.
  Placing placing(int idx) const;

  std::string name(int idx, const Place& place);
  /// The value of an instruction that is neither a REDUCE nor a STORE.
  std::string expression(int idx, const Place& place);
  /// The arguments that `load`, `store` and their vector forms begin with.
  std::string address(int idx, const Place& place);
  /// `read`, or `zero` where an indirect LOAD reads nothing.
  std::string masked(int idx, const Place& place, const std::string& read, const std::string& zero);
  /// Stores one element, if this place is the first along the axes that the STORE lacks.
  std::string store(int idx, const Place& place);

  /// Defines those of the instructions that are not swept and not yet defined.
  void define(const std::vector<int>& chosen);
  /// Defines a REDUCE by an expression in `rows()`.
  void define_result(int idx, const std::string& value);

 private:
  std::string position_at(const Placing& placing, const Place& place) const;
  std::string operand_text(const fusion::Instruction& user, int idx, const Place& place);
  void assign(const std::vector<int>& chosen, const std::vector<std::string>& expressions);

  const Work& work_;
  const Tiling& tiling_;
  Source& source_;
  Signature& signature_;
  std::string index_type_;
  bool uses_extreme_;
  std::vector<bool> is_defined_;
};

/// Whether an instruction is written out wherever it is used, and needs no variable.
inline bool is_literal(const fusion::Instruction& instruction) {
  return instruction.opcode == fusion::Opcode::CONSTANT || instruction.opcode == fusion::Opcode::HOST_SCALAR;
}

}  // namespace opgraph::nvrtc::loops
