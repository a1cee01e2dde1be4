#pragma once

#include "core/process_group.h"
#include "plan/engine.h"

namespace opgraph::plan {

/// An engine whose pieces are single collectives. Its kernels hold no communicator: each hands its exchange to the
/// process group of the call, so one kernel serves any group, and a plan is stored without one.
class CollectiveEngine : public Engine {
 public:
  bool is_own() const final { return false; }
  bool runs_collectives() const final { return true; }

  std::vector<Offer> propose(const ir::Graph& piece, const Target& target) const final;
  std::shared_ptr<const Kernel> compile(const ir::Graph& piece, const Knobs& knobs, const Target& target,
                                        std::string_view artifact) const final;

 private:
  /// Declines an exchange that the library cannot do, and otherwise adds to the offer what is particular to it.
  virtual void review(const Collective& collective, Offer& offer) const = 0;
};

}  // namespace opgraph::plan
