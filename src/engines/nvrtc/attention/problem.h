// An attention node as the kernels see it: the `Problem` of kernels/attention_scores.cuh.
#pragma once

#include <string_view>

#include "engines/nvrtc/program.h"
#include "engines/nvrtc/sizes.h"
#include "engines/nvrtc/source.h"
#include "ops/attention.h"

namespace opgraph::nvrtc::attention {

struct Problem {
  const ir::Graph& piece;
  const ir::Node& node;
  const plan::Target& target;
  const Device& device = target.device;
  ops::AttentionSizes sizes;
  /// Of the tiles in shared memory: HALF, BFLOAT16, FLOAT or DOUBLE. It holds every operand of a product exactly.
  DataType stored_type;
  bool is_tf32;

  /// Declines what the kernels cannot index.
  Problem(const ir::Graph& attention, const plan::Target& chosen);

  DataType real_type() const { return arithmetic_type(stored_type); }
  int64_t query_count() const { return sizes.batch_size * sizes.q_head_size * sizes.q_row_size; }
  plan::Notes<NumericalNote> notes() const;
};

struct Grid {
  int64_t block_count = 0;
  int64_t warp_count = 0;
  int64_t shared_memory_byte_size = 0;
  int64_t resident_count = 1;  ///< blocks that a multiprocessor is to hold at once, which limits their registers
};

/// Writes a program that consists of a Problem and calls to the function templates of kernels/.
class ProgramWriter {
 public:
  ProgramWriter(const Problem& problem, const std::vector<std::string_view>& headers);

  Source& source() { return source_; }
  Sizes& sizes() { return sizes_; }

  /// Adds an entry that calls `function(problem, scratch_ptr)`.
  void add_entry(std::string_view name, std::string_view function, const Grid& grid);
  /// The same, for a function that takes a warp for each query.
  void add_query_entry(std::string_view name, std::string_view function);
  Program finish(int64_t scratch_byte_size) &&;

 private:
  const Problem& problem_;
  Sizes sizes_;
  Source source_;
  std::vector<std::string> declarations_;  ///< of an entry's parameters
  std::vector<Parameter> parameters_;
  std::vector<std::string> initializers_;  ///< of the Problem's members
  std::vector<Entry> entries_;
};

}  // namespace opgraph::nvrtc::attention
