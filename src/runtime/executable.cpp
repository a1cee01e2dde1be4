#include <algorithm>
#include <optional>
#include <utility>

#include "core/log.h"
#include "format/plan_file.h"
#include "plan/explain.h"
#include "runtime/collectives.h"
#include "runtime/kernel_cache.h"
#include "runtime/platform.h"
#include "runtime/precedents.h"
#include "runtime/reshaping.h"
#include "runtime/subject.h"

namespace opgraph::runtime {
namespace {

using enum ErrorCode;

bool is_aligned(const void* pointer, int64_t alignment) {
  return (reinterpret_cast<uintptr_t>(pointer) & static_cast<uintptr_t>(alignment - 1)) == 0;
}

void check_device(const Device& planned, const Queue& queue) {
  if (queue.kind == planned.kind && (!planned.is_cuda() || queue.device_index == planned.index)) return;
  const Device given{.kind = queue.kind, .index = queue.device_index};
  fail(INVALID_CUDA_DEVICE, "the graph was built for ", planned.label(), " but the handle is for ", given.label());
}

/// The declared shapes are the hint for tuning: shapes near them keep the cuts of the plan that was chosen for them.
plan::Plan plan_variant(const Executable::State& state, const Subject& subject) {
  const plan::Plan& declared = state.program.plan();
  plan::Policy policy = declared.recipe.policy;
  policy.forbidden_notes = absent_notes(declared);
  policy.rank = 0;
  policy.extra_surcharge = 0;
  if (subject.planner->target().is_dynamic) policy.known_times.clear();
  if (declared.target.is_dynamic && are_about_as_large(state.subject->description.graph, subject.description.graph)) {
    std::unique_lock lock(state.subject->mutex);
    if (!state.precedent) state.precedent.emplace(declared, *state.subject->planner);
    lock.unlock();
    if (auto followed = state.precedent->follow(*subject.planner, policy)) return std::move(*followed);
  }
  return std::move(rank_plans(subject, policy, 1).front());
}

/// A program for other shapes, and for arguments that are aligned to their elements alone.
std::shared_ptr<const Program> variant(const Executable::State& state, std::span<const ShapeOverride> overrides,
                                       const std::vector<int64_t>& misaligned_uids) {
  std::string key = concat(misaligned_uids);
  for (const ShapeOverride& shape : overrides) key += concat(shape.uid, shape.dims, shape.strides);
  if (auto known = state.variants.find(key)) return known;

  ir::Description description = with_shapes(state.subject->description, overrides);
  for (const int64_t uid : misaligned_uids) {
    ir::Value& value = description.graph[description.graph.find_uid(uid)];
    value.alignment = byte_size(value.type);
  }
  if (!overrides.empty()) description.settings.is_override_shape_enabled = true;
  const Subject subject(std::move(description), state.subject->device);
  auto program = std::make_shared<const Program>(
      build_program(plan_variant(state, subject), *subject.planner, subject.mutex, subject.argument_uids));
  if (is_logging(LogLevel::INFO)) {
    log_line(LogLevel::INFO, "built for other shapes or alignments\n",
             plan::explain(program->plan(), subject.planner->market()));
  }
  state.variants.insert(std::move(key), program);
  return program;
}

/// A call that has been checked, with the program that suits its buffers.
class Binding {
 public:
  Binding(const Executable::State& state, const Call& call)
      : call_(call), program_(state.prepared ? &*state.prepared : &state.program) {
    check_device(state.subject->device, call.queue);
    program_->check_collectives(call.queue);
    if (call.arguments.size() != program_->arguments().size()) {
      fail(INVALID_VARIANT_PACK, call.arguments.size(), " buffers are given; the graph has ",
           program_->arguments().size());
    }
    if (!call.overrides.empty()) choose(variant(state, call.overrides, {}));
    if (const std::vector<int64_t> uids = check_addresses(state); !uids.empty())
      choose(variant(state, call.overrides, uids));

    granted_byte_size_ = state.program.workspace_byte_size();
    if (call.workspace == nullptr && granted_byte_size_ > 0 && variant_ == nullptr) {
      fail(INVALID_VARIANT_PACK, "the workspace is null; the plan needs ", granted_byte_size_, " bytes");
    }
    find_shared_inputs();
  }

  const Program& program() const { return *program_; }

  /// What does not fit in the caller's workspace comes from stream-ordered memory.
  void run(void* stream) const {
    const Queue queue{call_.queue.kind, call_.queue.device_index, stream, call_.queue.group};
    if (void* const graph = platform(queue.kind).capturing_graph(stream)) program_->lend_to(graph);
    std::optional<Allocation> larger;
    const int64_t needed = program_->workspace_byte_size();
    if (needed > (call_.workspace == nullptr ? 0 : granted_byte_size_)) larger.emplace(queue, needed);
    void* const workspace = larger ? larger->data() : call_.workspace;
    if (shared_inputs_.empty()) {
      program_->run(call_.arguments, workspace, queue, call_.observer);
      return;
    }
    std::vector<void*> arguments(call_.arguments.begin(), call_.arguments.end());
    std::vector<Allocation> copies;
    for (const size_t input : shared_inputs_) {
      const int64_t size = program_->arguments()[input].byte_extent;
      copy_bytes(queue, copies.emplace_back(queue, size).data(), arguments[input], size);
      arguments[input] = copies.back().data();
    }
    program_->run(arguments, workspace, queue, call_.observer);
  }

 private:
  void choose(std::shared_ptr<const Program> program) {
    variant_ = std::move(program);
    program_ = variant_.get();
  }

  const ir::Graph& graph() const { return program_->plan().placement->graph; }

  /// Returns the uids of the arguments that are less aligned than the program assumes.
  std::vector<int64_t> check_addresses(const Executable::State& state) const {
    std::vector<int64_t> misaligned;
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      const Program::Argument& argument = program_->arguments()[i];
      const void* pointer = call_.arguments[i];
      if (argument.byte_extent == 0 || (pointer != nullptr && is_aligned(pointer, argument.alignment))) continue;
      require(pointer != nullptr, INVALID_VARIANT_PACK, "the buffer of tensor ", graph().label(argument.value),
              " is null");
      const int64_t element_byte_size = byte_size(graph()[argument.value].type);
      if (!is_aligned(pointer, element_byte_size)) {
        fail(INVALID_VARIANT_PACK, "the buffer of tensor ", graph().label(argument.value), " is not aligned to the ",
             element_byte_size, " bytes of one element");
      }
      if (!argument.is_on_host) misaligned.push_back(state.subject->argument_uids[i]);
    }
    return misaligned;
  }

  /// The inputs that must be read from a copy, because an output in the same buffer is written too soon.
  void find_shared_inputs() {
    const std::vector<Program::Argument>& arguments = program_->arguments();
    for (const size_t output : program_->outputs()) {
      for (size_t input = 0; input < arguments.size(); ++input) {
        if (call_.arguments[input] != call_.arguments[output] || arguments[input].is_output) continue;
        if (arguments[input].byte_extent == 0 || program_->may_share(input, output)) continue;
        if (graph()[arguments[input].value].is_ragged) {
          fail(INVALID_VARIANT_PACK, "output ", graph().label(arguments[output].value),
               " has the buffer of the ragged input ", graph().label(arguments[input].value),
               "; it needs one of its own");
        }
        if (std::ranges::count(shared_inputs_, input) == 0) shared_inputs_.push_back(input);
      }
    }
  }

  const Call& call_;
  const Program* program_;
  std::shared_ptr<const Program> variant_;
  int64_t granted_byte_size_ = 0;
  std::vector<size_t> shared_inputs_;
};

}  // namespace

Executable::Executable(std::unique_ptr<State> state) : state_(std::move(state)) {}
Executable::~Executable() = default;

const Program& Executable::program() const { return state_->program; }

int64_t Executable::workspace_byte_size() const { return state_->program.workspace_byte_size(); }

int64_t Executable::workspace_byte_size(std::span<const ShapeOverride> overrides) const {
  // A call cannot tell which of the two sizes the caller has asked for, so it relies on the plain one being there.
  return overrides.empty() ? workspace_byte_size()
                           : std::max(workspace_byte_size(), variant(*state_, overrides, {})->workspace_byte_size());
}

void Executable::execute(const Call& call) const {
  const Binding binding(*state_, call);
  const DeviceScope scope(call.queue);
  binding.run(call.queue.stream);
}

double Executable::measure(const Call& call) const {
  Call alone = call;
  alone.queue = rehearsal(call.queue);
  const Binding binding(*state_, alone);
  return DeviceScope(call.queue)->measure(call.queue.stream, [&](void* stream) { binding.run(stream); });
}

void Executable::populate_cuda_graph(const Call& call, void* cuda_graph) const {
  require(cuda_graph != nullptr, INVALID_VALUE, "the CUDA graph is null");
  const Binding binding(*state_, call);
  DeviceScope(call.queue)->populate_graph(cuda_graph, [&](void* stream) { binding.run(stream); });
}

void Executable::update_cuda_graph(const Call& call, void* cuda_graph) const {
  require(cuda_graph != nullptr, INVALID_VALUE, "the CUDA graph is null");
  // NCCL ties a kernel's work list to the graph that captured it, so its parameters cannot move to another.
  require(!state_->program.has_collectives(), INVALID_VALUE,
          "the CUDA graph cannot be updated: the plan has collectives; populate a new graph");
  const Binding binding(*state_, call);
  const DeviceScope scope(call.queue);
  scope->update_graph(cuda_graph, [&](void* stream) { binding.run(stream); });
  binding.program().lend_to(cuda_graph);
}

void Executable::prepare(const Queue& queue, std::span<void* const> constants) const {
  check_device(state_->subject->device, queue);
  const Program& program = state_->program;
  expect(constants.size() == program.arguments().size(), "prepare needs an entry for each argument");
  for (size_t i = 0; i < constants.size(); ++i) {
    const Program::Argument& argument = program.arguments()[i];
    const std::string tensor = program.plan().placement->graph.label(argument.value);
    require(constants[i] == nullptr || !argument.is_output, INVALID_VARIANT_PACK, "tensor ", tensor,
            " is an output; only inputs can be constant");
    require(argument.is_on_host || is_aligned(constants[i], argument.alignment), INVALID_VARIANT_PACK,
            "the buffer of tensor ", tensor, " is not aligned to the declared ", argument.alignment, " bytes");
  }
  const DeviceScope scope(queue);
  require(scope->capturing_graph(queue.stream) == nullptr, INVALID_VALUE,
          "the handle's stream is being captured, and prepare must wait for its work; call it before the capture");
  state_->prepared = program.prepared(constants, queue);
}

void Executable::warm_up(const Queue& queue) const {
  check_device(state_->subject->device, queue);
  const DeviceScope scope(queue);
  state_->program.load();
}

std::string Executable::serialize() const {
  const plan::Plan& plan = state_->program.plan();
  format::PlanFile file{
      state_->subject->description, device_signature(plan.target.device), plan.recipe.rewrites, absent_notes(plan), {}};
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const plan::Bid& bid = plan.steps[index].bid;
    if (std::ranges::count(file.kernels, bid.id, &format::StoredKernel::id) > 0) continue;
    file.kernels.push_back(
        {bid.id, engine_signature(*bid.engine), bid.offer.time, state_->program.kernel(index).artifact()});
  }
  return format::to_json(file);
}

}  // namespace opgraph::runtime
