// From an operation graph to engine configs.
#include "legacy/listing.h"

#include "api/boundary.h"
#include "api/graph_state.h"
#include "legacy/descriptor.h"
#include "legacy/translate.h"

namespace opgraph::legacy {
namespace {

using api::rethrow;

/// CUDNN_KNOB_TYPE_KERNEL_CFG, which tags name by its number.
constexpr int kKernelConfigKnob = 24;

std::shared_ptr<Listing> start_listing(const GraphDescriptor& descriptor, int32_t sm_count = -1,
                                       const std::shared_ptr<const DeviceProperties>& device = nullptr) {
  auto [graph, ids] = translate(descriptor);
  graph.set_sm_count(sm_count).set_device_properties(device);
  rethrow(device ? graph.build_operation_graph() : graph.build_operation_graph(descriptor.handle));
  Integers argument_ids;
  for (const Argument& argument : graph.arguments()) argument_ids.push_back(ids.at(argument.uid));
  return std::make_shared<Listing>(Listing{std::move(graph), std::move(argument_ids)});
}

}  // namespace

PlanChoice choose(const std::shared_ptr<Listing>& listing, int64_t index) {
  runtime::PlanSummary summary = api::GraphState::of(listing->graph).plans_or_fail().summary(index);
  return {listing, index, concat("eng", summary.engine, "_k", kKernelConfigKnob, '=', summary.kernel_config),
          std::move(summary.numerical_notes), std::move(summary.behavior_notes)};
}

const runtime::Executable& executable_of(const PlanChoice& choice) {
  return api::GraphState::of(choice.listing->graph).plans_or_fail().built(choice.index);
}

const PlanChoice& PlanChoice::of(const Descriptor* descriptor) {
  static const PlanChoice none;
  if (const auto* config = dynamic_cast<const ConfigDescriptor*>(descriptor)) return config->choice;
  const auto* plan = dynamic_cast<const PlanDescriptor*>(descriptor);
  return plan != nullptr ? plan->choice : none;
}

int64_t GraphDescriptor::engine_count() { return runtime::Compilation::engine_count(); }

void GraphDescriptor::complete() {
  require(!operations.empty(), ErrorCode::ATTRIBUTE_NOT_SET, "the operation graph has no operations");
  translate(*this);
  for (const DescriptorPtr& given : operations) {
    const auto& operation = finalized<OperationDescriptor>(given, "an operation");
    tag += operation.tag + '_';
    features.insert(features.end(), operation.features.begin(), operation.features.end());
  }
}

void HeuristicsDescriptor::complete() {
  require(name_of(mode) != "?", ErrorCode::INVALID_VALUE,
          "the heuristic mode is none of instant, mode_a, mode_b and fallback");
  const auto& operations = finalized<GraphDescriptor>(graph, "the operation graph");
  const std::shared_ptr<Listing> listing = start_listing(operations, sm_count, device);
  rethrow(listing->graph.create_execution_plans({mode}));
  for (int64_t index = 0; index < listing->graph.get_execution_plan_count(); ++index) {
    auto config = std::make_shared<ConfigDescriptor>();
    config->tag = operations.tag;
    config->choice = choose(listing, index);
    configs.push_back(std::move(config));
  }
}

void EngineDescriptor::complete() {
  tag = finalized<GraphDescriptor>(graph, "the operation graph").tag;
  require(index >= 0, ErrorCode::ATTRIBUTE_NOT_SET, "the engine needs an index from 0: call setGlobalEngineIdx");
  decline_unless(index < GraphDescriptor::engine_count(), "there is no engine ", index,
                 ": cuDNN's engine numbers mean nothing here, and opgraph's run from 0 to ",
                 GraphDescriptor::engine_count() - 1);
  last_kernel_config = runtime::Compilation::kernel_config_count() - 1;
}

void ConfigDescriptor::complete() {
  const auto& chosen = finalized<EngineDescriptor>(engine, "the engine");
  const std::shared_ptr<Listing> listing = start_listing(finalized<GraphDescriptor>(chosen.graph, "the graph"));
  rethrow(listing->graph.create_execution_plan(chosen.index, {{KnobType::KERNEL_CFG, kernel_config}}));
  tag = chosen.tag;
  choice = choose(listing, 0);
}

std::string GraphDescriptor::describe() const { return concat("operation graph ", tag); }
std::string HeuristicsDescriptor::describe() const {
  return concat("heuristics ", mode, ": ", configs.size(), " configs");
}
std::string EngineDescriptor::describe() const { return concat("engine ", index, " of ", tag); }
std::string ConfigDescriptor::describe() const { return concat("engine config ", tag, choice.name); }

}  // namespace opgraph::legacy
