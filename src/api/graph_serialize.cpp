// Graph: its description as JSON, and its plan file.
#include <algorithm>
#include <cerrno>

#include "api/boundary.h"
#include "api/graph_state.h"
#include "api/handle.h"
#include "api/masks.h"
#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"
#include "format/description_json.h"

namespace opgraph {
namespace {

using api::guarded;
using enum ErrorCode;

void forget_shapes(ir::Graph& graph) {
  for (ir::Value& value : graph.values) {
    value.dims.clear();
    value.strides.clear();
  }
}

/// The JSON of as much as can be described, with the reason if that is not all.
std::string description_text(api::Declaration& declaration, bool has_shapes) {
  ir::Description description;
  std::string fault;
  const Status modified = guarded(INVALID_VALUE, [&] { run_score_modifiers(declaration); });
  if (modified.is_bad()) fault = "its score modifiers could not run: " + modified.err_msg;
  const Status translated = guarded(INVALID_VALUE, [&] { description = translate(declaration).description; });
  if (translated.is_bad()) fault = translated.err_msg;
  if (!has_shapes) forget_shapes(description.graph);
  return format::to_json(description, fault);
}

void load_plan(api::GraphState& state, const Handle& handle, std::string_view plan_file) {
  auto compilation = std::make_unique<runtime::Compilation>(plan_file, HandleAccess::device(handle));
  api::Declaration declaration = api::declare(compilation->description());
  for (const ir::ValueId id : api::packed_masks(compilation->description().graph)) {
    declaration.tensors[id]->set_data_type(DataType::BOOLEAN);
  }
  auto plans = std::make_shared<api::Plans>(std::move(compilation), declaration.tensors);
  plans->build(0, {});
  plans->selected().warm_up(HandleAccess::queue(handle));
  state.declaration = std::move(declaration);
  state.plans = std::move(plans);
}

/// Leaves in `errno` why the system refused the file, or 0 if it did not.
template <class Body>
Status on_file(ErrorCode otherwise, const std::string& path, const char* action, const Body& body) {
  int cause = 0;
  Status status = guarded(otherwise, [&] {
    try {
      body();
    } catch (const std::system_error& error) {
      cause = error.code().value();
      fail(INVALID_VALUE, "the plan file ", quote(path), " could not be ", action, ": ", error.code().message());
    }
  });
  errno = cause;
  return status;
}

}  // namespace

size_t Graph::key() const {
  return hash_bytes(description_text(state_->declaration, !state_->declaration.settings.is_dynamic_shape_enabled));
}

std::string Graph::print() const { return description_text(state_->declaration, true); }

std::ostream& operator<<(std::ostream& stream, const Graph& graph) { return stream << graph.print(); }

Status Graph::parse(const std::string& json) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT, [&] {
    state_->declaration = api::declare(format::description_from_json(json));
    state_->plans.reset();
  });
}

Status Graph::serialize(std::vector<uint8_t>& data) const {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    const std::string plan_file = state_->plans_or_fail().selected().serialize();
    data.assign(plan_file.begin(), plan_file.end());
  });
}

Status Graph::deserialize(const Handle& handle, const std::vector<uint8_t>& data) {
  return guarded(UNSUPPORTED_GRAPH_FORMAT,
                 [&] { load_plan(*state_, handle, {reinterpret_cast<const char*>(data.data()), data.size()}); });
}

Status Graph::save(const std::string& path) const {
  return on_file(GRAPH_EXECUTION_FAILED, path, "written",
                 [&] { replace_file(path, state_->plans_or_fail().selected().serialize(), FileKind::DOCUMENT); });
}

Status Graph::load(const Handle& handle, const std::string& path) {
  return on_file(UNSUPPORTED_GRAPH_FORMAT, path, "read",
                 [&] { load_plan(*state_, handle, read_file(path, kMostFileBytes)); });
}

}  // namespace opgraph
