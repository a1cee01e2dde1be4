// Graph: its settings and tensors.
#include "graph/graph.h"

#include <algorithm>

#include "api/boundary.h"
#include "api/graph_state.h"

namespace opgraph {
namespace {

template <class Member, class T>
Graph& assign(Graph* graph, Member& member, T&& value) {
  member = std::forward<T>(value);
  return *graph;
}

}  // namespace

Graph::Graph() : state_(std::make_unique<api::GraphState>()) {}
Graph::Graph(Graph&& other) noexcept : Graph() { state_.swap(other.state_); }
Graph::Graph(const Graph& other) : state_(std::make_unique<api::GraphState>(*other.state_)) {}
Graph::~Graph() = default;

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

Graph& Graph::operator=(Graph&& other) noexcept {
  Graph taken(std::move(other));
  state_.swap(taken.state_);
  return *this;
}

Graph& Graph::set_name(const std::string& name) { return assign(this, state_->declaration.settings.name, name); }
Graph& Graph::set_io_data_type(DataType type) { return assign(this, state_->declaration.settings.io_type, type); }
Graph& Graph::set_sm_count(int32_t count) { return assign(this, state_->declaration.settings.sm_count, count); }
Graph& Graph::set_sm_version(int32_t version) { return assign(this, state_->sm_version, version); }

Graph& Graph::set_intermediate_data_type(DataType type) {
  return assign(this, state_->declaration.settings.intermediate_type, type);
}

Graph& Graph::set_compute_data_type(DataType type) {
  return assign(this, state_->declaration.settings.compute_type, type);
}

Graph& Graph::set_dynamic_shape_enabled(bool is_enabled) {
  return assign(this, state_->declaration.settings.is_dynamic_shape_enabled, is_enabled);
}

Graph& Graph::set_override_shape_enabled(bool is_enabled) {
  return assign(this, state_->declaration.settings.is_override_shape_enabled, is_enabled);
}

Graph& Graph::set_engines(const std::string& filter) {
  return assign(this, state_->declaration.settings.engines, filter);
}

Graph& Graph::set_allow_tf32(bool is_allowed) {
  return assign(this, state_->declaration.settings.should_allow_tf32, is_allowed);
}

Graph& Graph::set_kernel_cache(std::shared_ptr<KernelCache> cache) {
  return assign(this, state_->kernel_cache, std::move(cache));
}

Graph& Graph::set_device_properties(std::shared_ptr<const DeviceProperties> properties) {
  return assign(this, state_->device_properties, std::move(properties));
}

std::string Graph::get_name() const { return state_->declaration.settings.name; }
DataType Graph::get_io_data_type() const { return state_->declaration.settings.io_type; }
DataType Graph::get_intermediate_data_type() const { return state_->declaration.settings.intermediate_type; }
DataType Graph::get_compute_data_type() const { return state_->declaration.settings.compute_type; }

TensorPtr Graph::tensor(const Tensor& attributes) {
  return state_->declaration.tensors.emplace_back(std::make_shared<Tensor>(attributes));
}

TensorPtr Graph::tensor(const Number& scalar, ScalarType scalar_type) { return tensor(Tensor(scalar, scalar_type)); }

TensorPtr Graph::tensor_like(const TensorPtr& other, const std::string& name) {
  return other ? tensor(Tensor(*other).clear_uid().set_name(name)) : nullptr;
}

std::vector<TensorPtr> Graph::tensors() const {
  std::vector<TensorPtr> all;
  const Status status = api::guarded(ErrorCode::INVALID_VALUE, [&] { all = translate(state_->declaration).tensors; });
  return status.is_good() ? all : state_->declaration.tensors;
}

Status Graph::query_tensor_attributes_of_uid(int64_t uid, Tensor& attributes) const {
  const std::vector<TensorPtr> all = tensors();
  const auto found = std::ranges::find_if(all, [&](const TensorPtr& t) { return t->has_uid() && t->get_uid() == uid; });
  if (found == all.end()) return {ErrorCode::INVALID_VALUE, concat("the graph has no tensor with uid ", uid)};
  attributes = **found;
  return {};
}

}  // namespace opgraph
