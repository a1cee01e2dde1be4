#pragma once

#include <vector>

#include "core/device.h"
#include "engines/nvrtc/loops/access.h"
#include "engines/nvrtc/loops/tiling.h"

namespace opgraph::nvrtc::loops {

/// Predicts the time of the tilings of one chunking. Its constants were fitted to measurements on an H100.
class Estimator {
 public:
  Estimator(const fusion::Loop& loop, const Tiling& chunking, const Device& device);

  /// Microseconds, launches included. Infinite if the tiling does not fit the device, or is too much code.
  double time(const Tiling& tiling) const;

 private:
  /// A heavy access, by the fastest digits of its row and its column.
  struct Stream {
    double byte_count;
    double element_byte_size;
    bool is_store;
    bool is_staged;
    bool skips_rows;  ///< whether neighbouring teams are a chunk apart in each access
    Digit row;
    Digit col;
  };

  /// The work, for one choice of methods.
  struct Effort {
    double sweep_count = 0;
    double exchange_count = 0;     ///< levels of row reductions
    double row_state_size = 0;     ///< words in the states of all of those
    double instruction_count = 0;  ///< for one element
  };

  Effort effort(const Tiling& chunking, bool is_one_pass) const;
  double memory_time(const Tiling& tiling, const Effort& effort, double wave_count) const;
  double shape_cost(const Tiling& tiling) const;
  double register_count(const Tiling& tiling, const Effort& effort) const;
  double shared_memory_byte_size(const Tiling& tiling, const Effort& effort) const;
  /// The next two are for one tile of rows.
  double block_latency(const Tiling& tiling, const Effort& effort) const;
  double thread_instruction_count(const Tiling& tiling, const Effort& effort) const;
  double later_passes_time(const Tiling& tiling, const Effort& effort) const;

  const fusion::Loop& loop_;
  const Device& device_;
  std::vector<Stream> streams_;
  double light_byte_count_ = 0;
  double load_count_ = 0;          ///< of heavy loads
  double load_word_count_ = 0;     ///< registers that those take for one element
  double operand_word_count_ = 0;  ///< the same for the other loads that vary along the columns
  bool has_passing_operands_ = false;
  double staged_byte_size_ = 0;  ///< of shared memory for one element
  double column_state_size_ = 0;
  bool has_totals_ = false;
  Effort plain_;
  Effort one_pass_;
};

}  // namespace opgraph::nvrtc::loops
