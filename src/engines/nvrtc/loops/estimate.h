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

  /// Microseconds, launches included.
  double time(const Tiling& tiling) const;

 private:
  /// A heavy access, by the fastest digits of its row and its column.
  struct Stream {
    double byte_count;
    double element_byte_size;
    bool is_store;
    Digit row;
    Digit col;
  };

  /// The work, for one choice of methods.
  struct Effort {
    double sweep_count = 0;
    double exchange_count = 0;     ///< levels of row reductions
    double row_state_size = 0;     ///< words in the states of all of those
    double instruction_count = 0;  ///< for one element
    bool ends_in_exchange = false;
  };

  Effort effort(const Tiling& chunking, bool rereads) const;
  double memory_time(const Tiling& tiling, const Effort& effort) const;
  double register_count(const Tiling& tiling, const Effort& effort) const;
  double block_latency(const Tiling& tiling, const Effort& effort) const;
  double thread_instruction_count(const Tiling& tiling, const Effort& effort) const;
  double later_passes_time(const Tiling& tiling, const Effort& effort) const;

  const fusion::Loop& loop_;
  const Device& device_;
  std::vector<Stream> streams_;
  double light_byte_count_ = 0;
  double load_count_ = 0;       ///< of heavy loads
  double load_word_count_ = 0;  ///< registers that those take for one element
  double column_state_size_ = 0;
  bool has_totals_ = false;
  Effort held_;
  Effort reread_;
};

}  // namespace opgraph::nvrtc::loops
