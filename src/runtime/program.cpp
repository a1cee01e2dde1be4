#include "runtime/program.h"

#include <algorithm>
#include <array>
#include <utility>

#include "plan/memory_planner.h"

namespace opgraph::runtime {
namespace {

/// A kernel with more arguments than this costs an allocation on each launch.
constexpr size_t kUsualArgumentCount = 64;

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
    Step& step = steps_.emplace_back(Step{std::move(kernels[index]), {}});
    for (const ir::ValueId id : plan_.piece(plan_.steps[index]).origins) {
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

void Program::load() const {
  for (const Step& step : steps_) step.kernel->load();
}

void Program::run(std::span<void* const> arguments, void* workspace, void* stream) const {
  const auto misalignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(workspace) % plan::kWorkspaceAlignment);
  std::byte* const base =
      static_cast<std::byte*>(workspace) + (misalignment == 0 ? 0 : plan::kWorkspaceAlignment - misalignment);

  std::array<void*, kUsualArgumentCount> few;  // NOLINT(*-member-init): filled before use, and this path is hot
  std::vector<void*> many;
  for (const Step& step : steps_) {
    if (step.addresses.size() > few.size()) many.resize(step.addresses.size());
    const std::span<void*> pointers(step.addresses.size() > few.size() ? many.data() : few.data(),
                                    step.addresses.size());
    for (size_t i = 0; i < pointers.size(); ++i) {
      const Address& address = step.addresses[i];
      std::byte* const start =
          address.argument == kWorkspace ? base : static_cast<std::byte*>(arguments[address.argument]);
      pointers[i] = start + address.byte_offset;
    }
    step.kernel->launch({pointers, base + step.scratch_byte_offset, stream});
  }
}

}  // namespace opgraph::runtime
