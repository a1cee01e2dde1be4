// Flat indices that stand for several axes, and the source text that takes them apart.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engines/nvrtc/program.h"
#include "engines/nvrtc/sizes.h"
#include "engines/nvrtc/source.h"
#include "ir/graph.h"

namespace opgraph::nvrtc {

/// One place of a mixed-radix index. Each unit of it moves `step` along `axis` of a tensor; 0 if it has no such axis.
struct Digit {
  int64_t size = 1;
  size_t axis = 0;
  int64_t step = 1;
};

/// The slowest digit comes first.
using FlatIndex = std::vector<Digit>;

int64_t size_of(const FlatIndex& index);
/// The same index with the fewest digits, whose steps are now distances in a tensor with these strides.
FlatIndex in_memory(const FlatIndex& index, const Dims& strides);

/// A sum of multiples of the digits of indices, as source text.
class OffsetText {
 public:
  /// Where the sizes and strides are arguments of the kernel, their names begin with `name`.
  OffsetText(Sizes& sizes, std::string name) : sizes_(sizes), name_(std::move(name)) {}

  /// Adds how far the index in `variable` moves in a tensor with these strides.
  OffsetText& add(std::string_view variable, const FlatIndex& index, const Dims& strides);
  OffsetText& add(int64_t constant);
  std::string text() const { return terms_.empty() ? "0" : join(terms_, " + "); }

 private:
  Sizes& sizes_;
  std::string name_;
  int digit_count_ = 0;
  std::vector<std::string> terms_;
};

/// The source of a matmul or a convolution, with the sizes that it names.
class ProductSource : public Source {
 public:
  /// Starts with the common header, and `Index`, an integer type that holds every offset in the piece.
  ProductSource(const ir::Graph& piece, const plan::Target& target);

  Sizes& sizes() { return sizes_; }
  Program finish(std::vector<Entry> entries, int64_t scratch_byte_size = 0) const;

 private:
  Sizes sizes_;
};

/// Opens a kernel, which must call `wait_for_prior_grid()`. `bounds` is the argument list of `__launch_bounds__`.
Entry open_entry(ProductSource& source, std::string_view name, std::string_view bounds,
                 std::vector<Declared> parameters);
/// Defines integer constants.
void emit_constants(Source& source, std::initializer_list<std::pair<std::string_view, int64_t>> constants);
void emit_flags(Source& source, std::initializer_list<std::pair<std::string_view, bool>> flags);

}  // namespace opgraph::nvrtc
