// What the ranks of a job exchange, and the library that carries it.
#pragma once

#include <cstdint>

#include "core/device.h"
#include "graph/types.h"

namespace opgraph {

OPGRAPH_ENUM(CollectiveKind, ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER)

/// One exchange between packed arrays. Where an array has a part for each rank, they lie in the order of the ranks.
struct Collective {
  CollectiveKind kind = CollectiveKind::ALL_REDUCE;
  ReductionMode mode = ReductionMode::NOT_SET;  ///< ADD, MUL, MIN, MAX, or AVG of floats; NOT_SET for a gather
  /// Of whole bytes. A reduction takes FLOAT, DOUBLE, INT32 or INT64, and on a GPU the 16-bit floats as well.
  DataType type = DataType::FLOAT;
  int64_t input_size = 0;
  int64_t output_size = 0;
};

/// The ranks that run a graph together, as one of them sees them.
class ProcessGroup {
 public:
  struct Seat {
    int rank = 0;
    int size = 1;
    DeviceKind device_kind = DeviceKind::CPU;
    int device_index = 0;
  };

  explicit ProcessGroup(const Seat& seat) : seat_(seat) {}
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  const Seat& seat() const { return seat_; }
  /// Queues the exchange on a GPU, or does it on a CPU. Every rank must ask for the same ones in the same order.
  virtual void run(const Collective& collective, const void* input, void* output, void* stream) const = 0;

 private:
  Seat seat_;
};

}  // namespace opgraph
