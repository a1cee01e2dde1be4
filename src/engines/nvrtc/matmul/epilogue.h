// What becomes of the sums that a matmul or convolution kernel has computed: pointwise ops, reductions and stores.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engines/nvrtc/matmul/reductions.h"
#include "fusion/loop.h"

namespace opgraph::nvrtc {

/// A piece's matmuls or its convolution, in order.
std::vector<const ir::Node*> anchors_of(const ir::Graph& piece);
/// Declines unless the operand is read straight from memory.
void decline_prologue(const ir::Graph& piece, ir::ValueId operand);

/// The three indices by which a kernel names an element of the anchors' results.
struct ResultIndices {
  FlatIndex batch;
  FlatIndex row;
  FlatIndex col;
};

/// In the source, a struct `Epilogue` that works on `kWidth` neighbouring columns of all `kProductCount` products:
///
///     Sizes sizes;  // with batch_size, row_size and col_size
///     void prefetch(Position) const;  // brings the operands that are as large as the result into the L2 cache
///     Operands fetch(Position) const;
///     void finish(Position, const Operands&, const Sums&, bool should_store = true) const;
class Epilogue {
 public:
  /// Leaves out a node that makes an anchor's operand. Declines anything but pointwise ops on the anchors' dims and,
  /// for a kernel that `may_reduce`, reductions of those. Then `finish` is not const, as it gathers their terms.
  Epilogue(const ir::Graph& piece, ResultIndices indices, bool may_reduce = false);

  const Reductions& reductions() const { return reductions_; }

  /// The most columns, a power of two up to `limit`, that the outputs take in one aligned store each.
  int width(int limit) const;
  /// Bytes read for each element of the result from the operands that are as large as it.
  double fetched_byte_size() const;
  double stored_byte_size() const;
  /// About how many machine instructions each element of the result takes.
  double instruction_count() const;

  void emit_struct(ProductSource& source, int width) const;
  /// Writes a kernel that takes `parameters` and those of the epilogue, defines `epilogue`, and runs `statement`.
  Entry emit_kernel(ProductSource& source, std::string_view name, std::string_view bounds,
                    std::vector<Declared> parameters, std::string_view statement, PartCounts counts = {}) const;
  /// Writes the kernel that must follow if there are reductions.
  Entry emit_combination(ProductSource& source, PartCounts counts) const {
    return reductions_.emit_combination(source, loop_, counts);
  }

 private:
  bool is_product(const fusion::Instruction& instruction) const { return instruction.argument >= first_product_; }
  bool is_full_store(const fusion::Instruction& instruction) const;
  bool is_operand(const fusion::Instruction& instruction) const;
  bool is_full_operand(const fusion::Instruction& instruction) const;
  bool is_vector(const fusion::Instruction& access, int width) const;
  bool varies_by_col(const fusion::Instruction& instruction) const;
  std::string offset(Sizes& sizes, const fusion::Instruction& instruction, std::string_view col) const;
  std::vector<Declared> members() const;
  void emit_fetch(ProductSource& source, int width) const;
  void emit_finish(ProductSource& source, int width) const;

  ResultIndices indices_;
  int first_product_;  ///< the loop reads the products as arguments from this position on
  int64_t product_count_;
  DataType accumulator_type_;
  bool may_reduce_;
  fusion::Loop loop_;
  Reductions reductions_;
};

}  // namespace opgraph::nvrtc
