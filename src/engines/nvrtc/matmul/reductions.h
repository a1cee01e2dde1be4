// The reductions at the end of an epilogue: see kernels/epilogue_reductions.cuh.
#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/matmul/indexing.h"
#include "engines/nvrtc/program.h"
#include "fusion/loop.h"

namespace opgraph::nvrtc {

/// How many partial results a kernel saves.
struct PartCounts {
  int64_t total = 0;
  int64_t column = 0;  ///< for each column
};

/// Whether an instruction stores less than one element for each index of the loop.
bool is_reduced_store(const fusion::Loop& loop, const fusion::Instruction& instruction);

/// Adds these to the source's `Epilogue`, which call `save` on each reduction of their kind:
///
///     void save_totals(Index part_idx);
///     template <int kLanesAcross> void save_columns(Index part_idx, Index col_idx, bool is_col_inside);
class Reductions {
 public:
  /// Declines all but float32 reductions of the whole result and of whole columns.
  Reductions(const fusion::Loop& loop, FlatIndex col);

  bool is_empty() const { return reductions_.empty(); }
  bool has_columns() const;

  void emit_members(Source& source) const;
  /// Adds the kernel's parameters for the partial results, and an initializer for each member.
  void declare(PartCounts counts, std::vector<Declared>& parameters, std::vector<std::string>& initializers) const;
  int64_t scratch_byte_size(PartCounts counts) const { return scratch_byte_off(reductions_.size(), counts); }

  /// Writes the second kernel, which stores the results.
  Entry emit_combination(ProductSource& source, const fusion::Loop& loop, PartCounts counts) const;
  double combination_time(PartCounts counts, const Device& device) const;

 private:
  struct Reduction {
    int idx;  ///< in the loop's body
    bool is_by_column;
    std::string name;  ///< in kernels/reduce.cuh
  };

  int64_t scratch_byte_off(size_t position, PartCounts counts) const;

  FlatIndex col_;
  std::vector<Reduction> reductions_;
};

}  // namespace opgraph::nvrtc
