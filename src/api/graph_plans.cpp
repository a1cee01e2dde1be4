// Graph: asking about plans, and choosing among them.
#include "api/boundary.h"
#include "api/graph_state.h"

namespace opgraph {
namespace {

using api::guarded;
using enum ErrorCode;

template <class Field>
Status read_summary(const api::GraphState& state, int64_t index, Field runtime::PlanSummary::* field, Field& out) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] { out = state.plans_or_fail().summary(index).*field; });
}

Graph& filter_plans(Graph* graph, const api::NoteFilter& filter) {
  if (const auto& plans = api::GraphState::of(*graph).plans) plans->filter(filter);
  return *graph;
}

Status no_selected_plan() { return {INVALID_VALUE, "no plan has been built: call build_plans first"}; }

}  // namespace

int64_t Graph::get_execution_plan_count() const { return state_->plans ? state_->plans->count() : 0; }
int64_t Graph::get_selected_plan_index() const { return state_->plans ? state_->plans->selected_index() : -1; }

Status Graph::get_plan_name(std::string& name) const {
  const int64_t index = get_selected_plan_index();
  return index < 0 ? no_selected_plan() : get_plan_name_at_index(index, name);
}

Status Graph::get_plan_name_at_index(int64_t index, std::string& name) const {
  return read_summary(*state_, index, &runtime::PlanSummary::name, name);
}

Status Graph::get_behavior_notes(std::vector<BehaviorNote>& notes) const {
  const int64_t index = get_selected_plan_index();
  return index < 0 ? no_selected_plan() : get_behavior_notes_for_plan_at_index(index, notes);
}

Status Graph::get_behavior_notes_for_plan_at_index(int64_t index, std::vector<BehaviorNote>& notes) const {
  return read_summary(*state_, index, &runtime::PlanSummary::behavior_notes, notes);
}

Status Graph::get_numerical_notes_for_plan_at_index(int64_t index, std::vector<NumericalNote>& notes) const {
  return read_summary(*state_, index, &runtime::PlanSummary::numerical_notes, notes);
}

Status Graph::explain(std::string& text) const {
  return explain_plan_at_index(std::max<int64_t>(get_selected_plan_index(), 0), text);
}

Status Graph::explain_plan_at_index(int64_t index, std::string& text) const {
  return guarded(GRAPH_EXECUTION_FAILED, [&] { text = state_->plans_or_fail().explain(index); });
}

Graph& Graph::select_behavior_notes(const std::vector<BehaviorNote>& notes) {
  return filter_plans(this, {.is_required = true, .behavior_notes = notes});
}

Graph& Graph::select_numeric_notes(const std::vector<NumericalNote>& notes) {
  return filter_plans(this, {.is_required = true, .numerical_notes = notes});
}

Graph& Graph::deselect_behavior_notes(const std::vector<BehaviorNote>& notes) {
  return filter_plans(this, {.is_required = false, .behavior_notes = notes});
}

Graph& Graph::deselect_numeric_notes(const std::vector<NumericalNote>& notes) {
  return filter_plans(this, {.is_required = false, .numerical_notes = notes});
}

Graph& Graph::deselect_engines(const std::vector<std::string>& names) {
  state_->limits.barred_names = names;
  return *this;
}

Graph& Graph::deselect_workspace_greater_than(int64_t byte_size) {
  state_->limits.workspace_byte_size = byte_size;
  return *this;
}

Graph& Graph::deselect_shared_mem_greater_than(int64_t byte_size) {
  state_->limits.shared_memory_byte_size = byte_size;
  return *this;
}

Status Graph::get_engine_count(int64_t& count) const {
  return guarded(INVALID_VALUE, [&] {
    state_->plans_or_fail(INVALID_VALUE);
    count = runtime::Compilation::engine_count();
  });
}

Status Graph::get_knobs_for_engine(int64_t engine, std::vector<Knob>& knobs) const {
  return guarded(INVALID_VALUE, [&] {
    int64_t count = 0;
    api::rethrow(get_engine_count(count));
    require(engine >= 0 && engine < count, INVALID_VALUE, "there is no engine ", engine, "; the graph has ", count);
    knobs = {Knob(KnobType::KERNEL_CFG, runtime::Compilation::kernel_config_count() - 1, 0, 1)};
  });
}

Status Graph::create_execution_plan(int64_t engine, const KnobChoices& knobs) {
  return guarded(GRAPH_EXECUTION_PLAN_CREATION_FAILED, [&] {
    int64_t kernel_config = 0;
    for (const auto& [type, choice] : knobs) {
      require(type == KnobType::KERNEL_CFG, INVALID_VALUE, "engine ", engine, " has no knob ", type,
              ", only KERNEL_CFG");
      kernel_config = choice;
    }
    state_->plans_or_fail(INVALID_VALUE).add(engine, kernel_config);
  });
}

Status Graph::get_engine_and_knobs_at_index(int64_t index, int64_t& engine, KnobChoices& knobs) const {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    const runtime::PlanSummary summary = state_->plans_or_fail().summary(index);
    engine = summary.engine;
    knobs = {{KnobType::KERNEL_CFG, summary.kernel_config}};
  });
}

}  // namespace opgraph
