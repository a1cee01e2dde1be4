#include "api/plans.h"

#include <algorithm>

#include "api/boundary.h"
#include "api/tensor.h"
#include "core/log.h"
#include "core/progress.h"
#include "ops/lower.h"

namespace opgraph::api {
namespace {

constexpr ErrorCode kNotCreated = ErrorCode::GRAPH_EXECUTION_PLAN_CREATION_FAILED;

bool is_tiled(const ir::Value& value) { return value.reordering == TensorReordering::F8_128x4; }

/// Tiled scales are padded along the axis that their node takes as blocked, so only the lowered graph has their size.
Argument describe_argument(const ir::Value& value, const ir::Graph& lowered, const TensorPtr& tensor, bool is_output) {
  return {.uid = *value.uid,
          .tensor = tensor,
          .storage_type = value.type,
          .is_output = is_output,
          .is_on_host = value.storage == ir::Storage::HOST,
          .byte_size = is_tiled(value) ? lowered[lowered.find_uid(*value.uid)].byte_extent()
                                       : value.byte_extent() * value.vector_count,
          .is_size_exempt = is_tiled(value) || value.ragged_offset != ir::kNone || value.type == DataType::BIT};
}

template <class Note>
void check_notes(const std::string& plan_name, const std::vector<Note>& held, const std::vector<Note>& listed,
                 bool is_required) {
  for (const Note note : listed) {
    const bool is_held = std::ranges::find(held, note) != held.end();
    require(is_held == is_required, kNotCreated, "plan ", plan_name, " is barred because it ",
            is_held ? "has" : "lacks", " the note ", note);
  }
}

}  // namespace

Plans::Plans(std::unique_ptr<runtime::Compilation> compilation, const std::vector<TensorPtr>& tensors)
    : compilation_(std::move(compilation)), tensors_(tensors), plans_(compilation_->plan_count()) {
  const ir::Graph& graph = compilation_->description().graph;
  const ir::Uses uses(graph);
  const ir::Graph lowered =
      std::ranges::any_of(graph.values, is_tiled) ? ops::lower(compilation_->description()) : ir::Graph();
  for (const ir::ValueId id : graph.arguments()) {
    if (graph[id].uid && std::ranges::binary_search(compilation_->argument_uids(), *graph[id].uid)) {
      arguments_.push_back(describe_argument(graph[id], lowered, tensors[id], uses.producer[id] != ir::kNone));
    }
  }
}

bool Plans::is_outdated(const Declaration& declaration) const {
  const auto& [settings, graph] = compilation_->description();
  ir::Settings current = declaration.settings;
  current.name = settings.name;
  const auto is_still = [](const TensorPtr& tensor, const ir::Value& value) {
    return TensorAccess::is_still(*tensor, value);
  };
  return current != settings || declaration.nodes.size() != graph.nodes.size() ||
         !std::ranges::equal(tensors_, graph.values, is_still);
}

void Plans::add(HeurMode mode) {
  compilation_->add_plans(mode);
  while (count() < compilation_->plan_count()) plans_.emplace_back();
}

void Plans::add(int64_t engine, int64_t kernel_config) {
  compilation_->add_plan(engine, kernel_config);
  while (count() < compilation_->plan_count()) plans_.emplace_back();
}

void Plans::filter(const NoteFilter& filter) {
  for (Plan& plan : plans_) plan.filters.push_back(filter);
}

runtime::PlanSummary Plans::summary(int64_t index) const {
  check_index(index);
  return compilation_->summary(index);
}

std::string Plans::explain(int64_t index) const {
  check_index(index);
  return compilation_->explain(index);
}

int64_t Plans::first_supported(const Limits& limits) {
  require(count() > 0, kNotCreated, "the graph has no plans: call create_execution_plans first");
  std::string reasons;
  for (int64_t index = 0; index < count(); ++index) {
    const Status status = guarded(kNotCreated, [&] { compile(index, limits); });
    if (status.is_good()) return index;
    reasons += concat("\n  ", status.err_msg);
  }
  fail(kNotCreated, "no plan of the graph can be built:", reasons);
}

void Plans::build(int64_t index, const Limits& limits) {
  check_index(index);
  plans_[index].executable = &compile(index, limits);
  selected_ = index;
}

void Plans::build_all(const Limits& limits) {
  const int64_t first = first_supported(limits);
  Progress progress("building plans", count() - first - 1);
  for (int64_t index = first + 1; index < count(); ++index, progress.advance()) {
    const Status status = guarded(kNotCreated, [&] { build(index, limits); });
    if (status.is_bad()) log_line(LogLevel::INFO, status.err_msg);
  }
  build(first, limits);
}

void Plans::rank_by_time(const runtime::Call& call) {
  std::vector<std::pair<double, int64_t>> times;
  Status failure;
  Progress progress("timing plans", plans_.size());
  for (int64_t index = 0; index < count(); ++index, progress.advance()) {
    if (!is_built(index)) continue;
    failure =
        guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] { times.emplace_back(built(index).measure(call), index); });
  }
  if (times.empty()) rethrow(failure);
  std::ranges::sort(times);

  std::vector<int64_t> order(times.size());
  std::ranges::transform(times, order.begin(), [](const auto& timed) { return timed.second; });
  compilation_->reorder(order);
  plans_ = std::deque<Plan>(order.size());
  for (int64_t index = 0; index < count(); ++index) plans_[index].executable = compilation_->built(index);
  selected_ = 0;
}

const runtime::Executable& Plans::built(int64_t index) const {
  check_index(index);
  const runtime::Executable* executable = plans_[index].executable;
  if (executable == nullptr) fail(ErrorCode::GRAPH_EXECUTION_FAILED, "plan ", index, " has not been built");
  return *executable;
}

const runtime::Executable& Plans::selected() const {
  const int64_t index = selected_;
  if (index < 0) fail(ErrorCode::GRAPH_EXECUTION_FAILED, "no plan has been built: call build_plans first");
  return built(index);
}

void Plans::check_index(int64_t index) const {
  if (index < 0 || index >= count()) {
    fail(ErrorCode::GRAPH_EXECUTION_FAILED, "there is no plan ", index, ": the graph has ", count());
  }
}

void Plans::check_filters(int64_t index, const Limits& limits) const {
  const runtime::PlanSummary plan = compilation_->summary(index);
  for (const NoteFilter& filter : plans_[index].filters) {
    check_notes(plan.name, plan.behavior_notes, filter.behavior_notes, filter.is_required);
    check_notes(plan.name, plan.numerical_notes, filter.numerical_notes, filter.is_required);
  }
  for (const std::string& name : limits.barred_names) {
    require(plan.name.find(name) == std::string::npos, kNotCreated, "plan ", plan.name, " is barred by the name ",
            quote(name));
  }
  require(plan.shared_memory_byte_size <= limits.shared_memory_byte_size, kNotCreated, "plan ", plan.name, " needs ",
          plan.shared_memory_byte_size, " bytes of shared memory, but the limit is ", limits.shared_memory_byte_size);
}

const runtime::Executable& Plans::compile(int64_t index, const Limits& limits) {
  check_filters(index, limits);
  const runtime::Executable& executable = compilation_->build(index);
  check_filters(index, limits);  // a late refusal changes a plan's kernels, and with them its notes
  if (executable.workspace_byte_size() > limits.workspace_byte_size) {
    fail(kNotCreated, "plan ", summary(index).name, " needs ", executable.workspace_byte_size(),
         " bytes of workspace, but the limit is ", limits.workspace_byte_size);
  }
  return executable;
}

}  // namespace opgraph::api
