// The attributes of the operations that span ranks: see docs/collectives.md.
#pragma once

#include <cstdint>

#include "graph/attributes.h"

namespace opgraph {

class AllReduceAttributes : public AttributesOf<AllReduceAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  /// ADD (the default), AVG, MIN, MAX or MUL.
  AllReduceAttributes& set_mode(ReductionMode mode) { return set("mode", mode); }
  /// The number of ranks. If it is set, a communicator of another size is refused.
  AllReduceAttributes& set_world_size(int64_t size) { return set("world_size", size); }
};

class AllGatherAttributes : public AttributesOf<AllGatherAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  /// By default 0.
  AllGatherAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  /// The number of ranks, which must be set.
  AllGatherAttributes& set_world_size(int64_t size) { return set("world_size", size); }
};

class ReduceScatterAttributes : public AttributesOf<ReduceScatterAttributes> {
 public:
  OPGRAPH_INPUTS(X)
  OPGRAPH_OUTPUTS(Y)
  /// ADD (the default), AVG, MIN, MAX or MUL.
  ReduceScatterAttributes& set_mode(ReductionMode mode) { return set("mode", mode); }
  /// By default 0.
  ReduceScatterAttributes& set_axis(int64_t axis) { return set("axis", axis); }
  /// The number of ranks, which must be set.
  ReduceScatterAttributes& set_world_size(int64_t size) { return set("world_size", size); }
};

}  // namespace opgraph
