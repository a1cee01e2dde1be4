// The code in which a kernel's threads come together to finish reductions, or to save them for a later kernel.
#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/loops/chunks.h"
#include "engines/nvrtc/loops/pass.h"
#include "engines/nvrtc/loops/values.h"

namespace opgraph::nvrtc::loops {

/// The `Team` of kernels/team.cuh.
std::string team_type(const Teams& teams);

/// The methods are called in the order in which they are declared, those of sweeps once for each.
class Teamwork {
 public:
  Teamwork(const Work& work, const Pass& pass, Values& values, Source& source, Signature& signature);

  void begin_block();
  /// Points the arguments that are staged in whole rows to the block's copy of them.
  void copy_rows_in();
  /// Brings the vectors of a staged LOAD, in the array of that name, to their threads.
  void transpose(int load, const std::string& array);
  /// Defines those of the earlier kernels' reductions that are among `needed`. `row_guard` tells whether the team has
  /// rows.
  void inherit(const std::vector<int>& needed, const std::string& row_guard);
  void begin_sweep(const std::vector<int>& sinks);
  /// Defines or saves the sweep's row reductions.
  void end_sweep(const std::vector<int>& sinks, const std::string& row_guard);
  void copy_rows_out();
  /// Saves the block's share of column reductions and totals. `layout` tells the columns of a thread.
  void end_block(const Chunks::Layout& layout);

  /// What the kernel must begin with.
  Source declarations() const;
  int64_t shared_memory_byte_size() const;

 private:
  /// Those of the instructions that are reductions over `axes`.
  std::vector<int> reductions(std::vector<int> among, fusion::AxisSet axes) const;
  int64_t state_count(int reduce) const;
  /// The shared memory in which `team_count` teams exchange the states of `source_count` sources each.
  int64_t exchange_byte_size(const std::vector<int>& reduces, int64_t team_count, int64_t source_count) const;
  std::string partials_ptr(int reduce, const std::vector<Partials>& among);

  /// The accesses that are staged in whole rows.
  std::vector<int> copied(fusion::Opcode opcode) const;
  void copy_rows(const std::string& to, const std::string& from);

  void declare(int reduce);
  void reduce_in_block(const std::vector<int>& reduces);
  void save_rows(const std::vector<int>& reduces, const std::string& row_guard);
  void define_results(const std::vector<int>& reduces);
  /// Opens a block for the leaders of `teams`, which then have the totals.
  void open_leaders(const Teams& teams, const std::vector<int>& reduces);

  const Work& work_;
  const Pass& pass_;
  const Tiling& tiling_;
  Values& values_;
  Source& source_;
  Signature& signature_;
  std::vector<int> column_reductions_;
  std::vector<int> totals_;
  // Shared memory holds the two double buffers. Once the rows are done, the last exchanges use it all.
  int64_t block_buffer_byte_size_ = 0;
  int64_t cluster_buffer_byte_size_ = 0;
  int64_t last_exchange_byte_size_ = 0;
  int64_t copied_byte_size_ = 0;  ///< in place of the double buffers, which a team of one does not need
};

}  // namespace opgraph::nvrtc::loops
