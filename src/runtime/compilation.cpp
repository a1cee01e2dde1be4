#include "runtime/compilation.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <utility>

#include "core/log.h"
#include "format/plan_file.h"
#include "ops/lower.h"
#include "plan/explain.h"
#include "runtime/engines.h"
#include "runtime/kernel_cache.h"
#include "runtime/precedents.h"
#include "runtime/subject.h"
#include "runtime/timing.h"

namespace opgraph::runtime {
namespace {

using enum ErrorCode;

/// The ways of planning, in the order of their "engine" numbers.
constexpr std::array kModes = {HeurMode::A, HeurMode::OPENSOURCE, HeurMode::FALLBACK, HeurMode::B};
constexpr size_t kMostPlans = 8;

template <NamedEnum Note>
std::vector<Note> listed(plan::Notes<Note> notes) {
  std::vector<Note> list;
  for (size_t index = 0; index < split_list(enumerator_names(Note{})).size(); ++index) {
    if (notes.contains(static_cast<Note>(index))) list.push_back(static_cast<Note>(index));
  }
  return list;
}

bool is_current(const format::StoredKernel& kernel) {
  return std::ranges::any_of(engines(), [&](const plan::Engine* engine) {
    try {
      return kernel.engine.starts_with(engine->name()) && kernel.engine == engine_signature(*engine);
    } catch (const Error&) {
      return false;
    }
  });
}

}  // namespace

struct ListedPlan {
  plan::Plan plan;
  int64_t engine = 0;
  int64_t kernel_config = 0;
  std::mutex build_mutex;
  std::unique_ptr<Executable> executable;
  const Program* program = nullptr;  ///< the executable's

  /// A late refusal may have changed the plan.
  const plan::Plan& current() const { return program == nullptr ? plan : program->plan(); }
};

struct Compilation::State {
  std::shared_ptr<Subject> subject;
  std::vector<std::shared_ptr<ListedPlan>> entries;  ///< guarded, like the rest, by the subject's mutex
  std::array<std::vector<plan::Plan>, kModes.size()> ranked;

  plan::Planner& planner() const { return *subject->planner; }

  const std::vector<plan::Plan>& plans_of(size_t engine) {
    if (!ranked[engine].empty()) return ranked[engine];
    const HeurMode mode = kModes[engine];
    plan::Policy policy{.should_fuse_anchors = mode != HeurMode::FALLBACK,
                        .should_prefer_own = mode == HeurMode::FALLBACK || mode == HeurMode::OPENSOURCE};
    if (mode == HeurMode::B) policy.known_times = time_kernels(planner().rank(policy, kMostPlans));
    return ranked[engine] = rank_plans(*subject, policy, mode == HeurMode::FALLBACK ? 1 : kMostPlans);
  }

  void append(plan::Plan plan, size_t engine, size_t kernel_config) {
    ListedPlan& entry = *entries.emplace_back(std::make_shared<ListedPlan>());
    entry.plan = std::move(plan);
    entry.engine = static_cast<int64_t>(engine);
    entry.kernel_config = static_cast<int64_t>(kernel_config);
  }

  const std::shared_ptr<ListedPlan>& at(int64_t index) const {
    if (index < 0 || index >= std::ssize(entries)) {
      fail(GRAPH_EXECUTION_FAILED, "there is no plan ", index, "; the graph has ", entries.size());
    }
    return entries[index];
  }

  const Executable& build(int64_t index, const Artifacts& artifacts) const {
    std::unique_lock lock(subject->mutex);
    const std::shared_ptr<ListedPlan> entry = at(index);
    lock.unlock();

    const std::scoped_lock building(entry->build_mutex);
    if (entry->executable) return *entry->executable;
    auto built = std::make_unique<Executable::State>(
        subject, build_program(entry->plan, planner(), subject->mutex, subject->argument_uids, artifacts));
    lock.lock();
    entry->program = &built->program;
    entry->executable = std::make_unique<Executable>(std::move(built));
    if (is_logging(LogLevel::INFO))
      log_line(LogLevel::INFO, "built\n", plan::explain(entry->current(), planner().market()));
    return *entry->executable;
  }

  /// The stored choices where they still apply; otherwise the best plan that has no more notes than the stored one.
  plan::Plan replay(const format::PlanFile& file, Artifacts& artifacts) const {
    plan::Recipe recipe{file.rewrites, {.forbidden_notes = file.forbidden_notes}};
    const plan::Policy fresh = recipe.policy;
    if (file.device != device_signature(planner().target().device)) return planner().rank(fresh, 1).front();
    for (const format::StoredKernel& kernel : file.kernels) {
      if (!is_current(kernel)) continue;
      recipe.policy.known_times[kernel.id] = kernel.time;
      artifacts[kernel.id] = kernel.artifact;
    }
    try {
      return planner().plan(recipe);
    } catch (const Error&) {
      return planner().rank(fresh, 1).front();
    }
  }
};

Compilation::Compilation(ir::Description description, Device device) : state_(std::make_unique<State>()) {
  state_->subject = std::make_shared<Subject>(std::move(description), std::move(device));
}

Compilation::Compilation(std::string_view plan_file, Device device) : state_(std::make_unique<State>()) {
  format::PlanFile file = format::plan_from_json(plan_file);
  ops::infer(file.description);
  state_->subject = std::make_shared<Subject>(std::move(file.description), std::move(device));
  Artifacts artifacts;
  state_->append(state_->replay(file, artifacts), 0, 0);
  state_->build(0, artifacts);
}

Compilation::~Compilation() = default;

const ir::Description& Compilation::description() const { return state_->subject->description; }
const Device& Compilation::device() const { return state_->subject->device; }
const std::vector<int64_t>& Compilation::argument_uids() const { return state_->subject->argument_uids; }

void Compilation::add_plans(HeurMode mode) {
  const size_t engine = std::ranges::find(kModes, mode) - kModes.begin();
  require(engine < kModes.size(), INVALID_VALUE, "there is no heuristic mode ", static_cast<int>(mode));
  const std::scoped_lock lock(state_->subject->mutex);
  const std::vector<plan::Plan>& plans = state_->plans_of(engine);
  for (size_t config = 0; config < plans.size(); ++config) {
    const auto is_same = [&](const auto& entry) { return entry->plan.has_same_kernels(plans[config]); };
    if (std::ranges::none_of(state_->entries, is_same)) state_->append(plans[config], engine, config);
  }
}

int64_t Compilation::engine_count() { return kModes.size(); }
int64_t Compilation::kernel_config_count() { return kMostPlans + 1; }

void Compilation::add_plan(int64_t engine, int64_t kernel_config) {
  require(engine >= 0 && engine < engine_count(), INVALID_VALUE, "there is no engine ", engine, "; the graph has ",
          engine_count());
  require(kernel_config >= 0 && kernel_config < kernel_config_count(), INVALID_VALUE, "KERNEL_CFG is ", kernel_config,
          "; it runs from 0 to ", kernel_config_count() - 1);
  const std::scoped_lock lock(state_->subject->mutex);
  const std::vector<plan::Plan>& plans = state_->plans_of(engine);
  state_->append(plans[std::min<size_t>(kernel_config, plans.size() - 1)], engine, kernel_config);
}

int64_t Compilation::plan_count() const {
  const std::scoped_lock lock(state_->subject->mutex);
  return std::ssize(state_->entries);
}

plan::Plan Compilation::plan(int64_t index) const {
  const std::scoped_lock lock(state_->subject->mutex);
  return state_->at(index)->current();
}

PlanSummary Compilation::summary(int64_t index) const {
  const std::scoped_lock lock(state_->subject->mutex);
  const ListedPlan& entry = *state_->at(index);
  const plan::Plan& plan = entry.current();
  PlanSummary summary{.time = plan.time(),
                      .numerical_notes = listed(plan.numerical_notes()),
                      .engine = entry.engine,
                      .kernel_config = entry.kernel_config};
  plan::Notes<BehaviorNote> behavior;
  if (device().is_cuda()) behavior.insert(BehaviorNote::SUPPORTS_CUDA_GRAPH_NATIVE_API);
  std::vector<std::string> names;
  for (const plan::Step& step : plan.steps) {
    behavior.merge(step.bid.offer.behavior_notes);
    summary.shared_memory_byte_size = std::max(summary.shared_memory_byte_size, step.bid.offer.shared_memory_byte_size);
    if (std::ranges::count(names, step.bid.engine->name()) == 0) names.emplace_back(step.bid.engine->name());
  }
  summary.behavior_notes = listed(behavior);
  summary.name = concat("eng", entry.engine, "_k", static_cast<int>(KnobType::KERNEL_CFG), '=', entry.kernel_config,
                        names.empty() ? "" : "_", join(names, "+"));
  return summary;
}

std::string Compilation::explain(int64_t index) const {
  const PlanSummary head = summary(index);
  const std::scoped_lock lock(state_->subject->mutex);
  const ListedPlan& entry = *state_->at(index);
  const size_t count = entry.current().steps.size();
  return concat("plan ", head.name, " on ", device().label(), ": ", count, count == 1 ? " kernel, " : " kernels, ",
                fixed(head.time, 1), " us\n", plan::explain(entry.current(), state_->planner().market()), "workspace: ",
                entry.program == nullptr ? "known once the plan is built"
                                         : concat(entry.program->workspace_byte_size(), " bytes"),
                '\n');
}

void Compilation::reorder(std::span<const int64_t> indices) {
  const std::scoped_lock lock(state_->subject->mutex);
  std::vector<std::shared_ptr<ListedPlan>> kept;
  for (const int64_t index : indices) kept.push_back(state_->at(index));
  state_->entries = std::move(kept);
}

const Executable& Compilation::build(int64_t index) { return state_->build(index, {}); }

const Executable* Compilation::built(int64_t index) const {
  const std::scoped_lock lock(state_->subject->mutex);
  return index >= 0 && index < std::ssize(state_->entries) ? state_->entries[index]->executable.get() : nullptr;
}

}  // namespace opgraph::runtime
