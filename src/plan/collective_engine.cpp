#include "plan/collective_engine.h"

#include "core/error.h"
#include "ops/collectives.h"
#include "plan/cost.h"

namespace opgraph::plan {
namespace {

class Exchange final : public Kernel {
 public:
  Exchange(const ir::Graph& piece, const ir::Node& node)
      : collective_(ops::describe_collective(piece, node)), input_(node.input("X")), output_(node.output("Y")) {}

  void launch(const Launch& launch) const override {
    expect(launch.group != nullptr, "a collective was launched with no process group");
    launch.group->run(collective_, launch.arguments[input_], launch.arguments[output_], launch.stream);
  }

 private:
  Collective collective_;
  ir::ValueId input_;
  ir::ValueId output_;
};

}  // namespace

std::vector<Offer> CollectiveEngine::propose(const ir::Graph& piece, const Target& target) const {
  const Collective collective = ops::describe_collective(piece, piece.nodes.front());
  // Every plan has the same collectives, so the time of a local copy will do: the network is unknown here.
  Offer offer{
      .label = concat(lower_case(name_of(collective.kind)), " of ", collective.input_size, ' ', collective.type),
      .time = estimate(piece, target.device)};
  review(collective, offer);
  return {offer};
}

std::shared_ptr<const Kernel> CollectiveEngine::compile(const ir::Graph& piece, const Knobs& /*knobs*/,
                                                        const Target& /*target*/, std::string_view /*artifact*/) const {
  return std::make_shared<Exchange>(piece, piece.nodes.front());
}

}  // namespace opgraph::plan
