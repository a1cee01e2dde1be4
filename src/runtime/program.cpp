#include "runtime/program.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/collectives.h"

namespace opgraph::runtime {
namespace {

/// A kernel with more arguments than this costs an allocation on each launch.
constexpr size_t kUsualArgumentCount = 64;

std::byte* aligned(void* workspace) {
  const auto address_bits = static_cast<int64_t>(reinterpret_cast<uintptr_t>(workspace));
  return static_cast<std::byte*>(workspace) + (-address_bits & (plan::kWorkspaceAlignment - 1));
}

}  // namespace

Program::Program(plan::Plan plan, std::vector<std::shared_ptr<const plan::Kernel>> kernels,
                 std::span<const int64_t> uids)
    : plan_(std::move(plan)), arguments_(uids.size()) {
  const plan::Placement& placement = *plan_.placement;
  const auto position = [&](const ir::Value& value) -> size_t {
    return value.is_argument() && value.uid ? std::ranges::lower_bound(uids, *value.uid) - uids.begin() : kWorkspace;
  };
  for (ir::ValueId id = 0; id < std::ssize(placement.graph.values); ++id) {
    const ir::Value& value = placement.graph[id];
    if (position(value) == kWorkspace) continue;
    const bool is_output = placement.uses.producer[id] != ir::kNone;
    arguments_[position(value)] = {id, value.byte_extent(), value.alignment, is_output,
                                   value.storage == ir::Storage::HOST};
    if (is_output) outputs_.push_back(position(value));
  }

  for (size_t index = 0; index < kernels.size(); ++index) {
    const std::vector<ir::NodeId>& nodes = plan_.steps[index].nodes;
    const ir::Boundary boundary = ir::boundary_of(placement.graph, placement.uses, nodes);
    Step& step = steps_.emplace_back(Step{std::move(kernels[index]), {}, boundary.input_count});
    step.is_collective = placement.graph.nodes[nodes.front()].is(ir::OpClass::COLLECTIVE);
    if (step.is_collective) collectives_.push_back(nodes.front());
    step.addresses.reserve(boundary.origins.size());
    for (const ir::ValueId id : boundary.origins) {
      const plan::Home home = placement.homes[id];
      const size_t argument = position(placement.graph[home.owner]);
      step.addresses.push_back({argument, byte_size(placement.graph[id].type, home.offset), id});
      if (argument == kWorkspace) continue;
      arguments_[argument].first_step = std::min(arguments_[argument].first_step, index);
      arguments_[argument].last_step = index;
    }
  }
  lay_out_workspace();
}

void Program::lay_out_workspace() {
  const plan::Placement& placement = *plan_.placement;
  std::vector<plan::Lease> leases;  // each step's scratch, then the intermediates
  for (size_t index = 0; index < steps_.size(); ++index) {
    leases.push_back({steps_[index].kernel->scratch_byte_size(), index, index});
  }
  std::unordered_map<ir::ValueId, size_t> lease_of;
  for (size_t index = 0; index < steps_.size(); ++index) {
    for (const Address& address : steps_[index].addresses) {
      if (address.argument != kWorkspace) continue;
      const ir::ValueId owner = placement.homes[address.value].owner;
      const auto [entry, is_new] = lease_of.try_emplace(owner, leases.size());
      if (is_new) leases.push_back({placement.graph[owner].byte_extent(), index, index});
      leases[entry->second].last_step = index;
    }
  }

  const plan::MemoryPlan memory = plan::plan_memory(leases);
  workspace_byte_size_ = memory.byte_size == 0 ? 0 : memory.byte_size + plan::kWorkspaceAlignment;
  for (size_t i = 0; i < leases.size(); ++i) tenants_.push_back({ir::kNone, leases[i], memory.byte_offsets[i]});
  for (const auto& [owner, lease] : lease_of) tenants_[lease].value = owner;
  for (size_t index = 0; index < steps_.size(); ++index) {
    steps_[index].scratch_byte_offset = memory.byte_offsets[index];
    for (Address& address : steps_[index].addresses) {
      if (address.argument != kWorkspace) continue;
      address.byte_offset += memory.byte_offsets[lease_of[placement.homes[address.value].owner]];
    }
  }
}

bool Program::may_share(size_t input, size_t output) const {
  const size_t last_read = arguments_[input].last_step;
  const size_t first_write = arguments_[output].first_step;
  if (last_read < first_write || arguments_[input].first_step == SIZE_MAX) return true;
  if (last_read > first_write || !plan_.steps[last_read].bid.offer.is_in_place_safe) return false;

  // The kernel must see the buffer in one way alone.
  const ir::Graph& graph = plan_.placement->graph;
  const Address* first = nullptr;
  return std::ranges::all_of(steps_[last_read].addresses, [&](const Address& address) {
    if (address.argument != input && address.argument != output) return true;
    if (first == nullptr) first = &address;
    const ir::Value& a = graph[first->value];
    const ir::Value& b = graph[address.value];
    return address.byte_offset == first->byte_offset && a.dims == b.dims && a.strides == b.strides &&
           bit_size(a.type) == bit_size(b.type);
  });
}

void Program::check_collectives(const Queue& queue) const {
  for (const ir::NodeId id : collectives_) check_group(plan_.placement->graph.nodes[id], queue);
}

void Program::load() const {
  for (const Step& step : steps_) step.kernel->load();
}

void Program::lend_to(void* cuda_graph) const {
  std::call_once(loan_->once, [&] {
    const auto resources = std::make_shared<std::vector<std::shared_ptr<const void>>>(1, prepared_memory_);
    for (const Step& step : steps_) resources->push_back(step.kernel);
    loan_->retain = platform(plan_.target.device.kind).make_retainer(resources);
  });
  loan_->retain(cuda_graph);
}

Program Program::prepared(std::span<void* const> constants, const Queue& queue) const {
  const plan::Placement& placement = *plan_.placement;
  Program result = *this;
  std::unordered_map<ir::ValueId, int64_t> byte_offsets;  // of the intermediates that are kept
  int64_t kept_byte_size = 0;
  const auto is_known = [&](const Address& address) {
    if (address.argument == kWorkspace) return byte_offsets.contains(placement.homes[address.value].owner);
    return constants[address.argument] != nullptr && !arguments_[address.argument].is_output;
  };
  const auto can_be_kept = [&](const Address& address) {
    return address.argument == kWorkspace && placement.homes[address.value].owner == address.value;
  };

  for (Step& step : result.steps_) {
    const auto results = std::span(step.addresses).subspan(step.input_count);
    step.is_prepared = !step.is_collective &&
                       std::ranges::all_of(std::span(step.addresses).first(step.input_count), is_known) &&
                       std::ranges::all_of(results, can_be_kept);
    for (const Address& address : step.is_prepared ? results : results.first(0)) {
      byte_offsets[address.value] = kept_byte_size;
      kept_byte_size += round_up(placement.graph[address.value].byte_extent(), plan::kWorkspaceAlignment);
    }
    for (Address& address : step.addresses) {
      if (address.argument != kWorkspace || !is_known(address)) continue;
      const plan::Home home = placement.homes[address.value];
      address.argument = kPrepared;
      address.byte_offset = byte_offsets[home.owner] + byte_size(placement.graph[address.value].type, home.offset);
    }
  }

  result.prepared_memory_ = lasting_memory(queue, kept_byte_size);
  result.loan_ = std::make_shared<Loan>();
  const Allocation workspace(queue, workspace_byte_size_);
  result.launch_steps(true, constants, workspace.data(), queue);
  result.prepare_kernels(constants, workspace.data(), queue.stream);
  synchronize(queue);
  return result;
}

void Program::prepare_kernels(std::span<void* const> constants, void* workspace, void* stream) {
  const auto resolve = [&](const Address& address) -> void* {
    if (address.argument == kWorkspace) return nullptr;
    void* const start = address.argument == kPrepared ? prepared_memory_.get() : constants[address.argument];
    return start == nullptr ? nullptr : static_cast<std::byte*>(start) + address.byte_offset;
  };
  for (Step& step : steps_) {
    if (step.is_prepared) continue;
    std::vector<void*> pointers(step.addresses.size());
    std::ranges::transform(step.addresses, pointers.begin(), resolve);
    auto kernel = step.kernel->prepared({pointers, aligned(workspace) + step.scratch_byte_offset, stream});
    if (kernel != nullptr) step.kernel = std::move(kernel);
  }
}

void Program::launch_steps(bool are_prepared, std::span<void* const> arguments, void* workspace, const Queue& queue,
                           const Observer* observer) const {
  std::byte* const base = aligned(workspace);
  const auto resolve = [&](const Address& address) -> void* {
    if (address.argument == kWorkspace) return base + address.byte_offset;
    void* const start = address.argument == kPrepared ? prepared_memory_.get() : arguments[address.argument];
    return static_cast<std::byte*>(start) + address.byte_offset;
  };

  std::array<void*, kUsualArgumentCount> few;  // filled before use, and this path is hot
  std::vector<void*> many;
  for (const Step& step : steps_) {
    if (step.is_prepared != are_prepared) continue;
    const size_t count = step.addresses.size();
    if (count > few.size()) many.resize(count);
    const std::span<void*> pointers(count > few.size() ? many.data() : few.data(), count);
    std::ranges::transform(step.addresses, pointers.begin(), resolve);
    const plan::Launch launch{pointers, base + step.scratch_byte_offset, queue.stream, queue.group};
    if (observer == nullptr) {
      step.kernel->launch(launch);
    } else {
      (*observer)(*this, &step - steps_.data(), launch);
    }
  }
}

}  // namespace opgraph::runtime
