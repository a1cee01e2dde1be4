#include "engines/onednn/kernel.h"

#include <algorithm>
#include <new>
#include <optional>
#include <span>
#include <utility>

#include "core/error.h"
#include "core/fork_guard.h"
#include "engines/onednn/library.h"
#include "engines/onednn/problem.h"
#include "ops/ops.h"

namespace opgraph::onednn {
namespace {

constexpr int64_t kScratchAlignment = 256;

std::shared_ptr<void> allocate(int64_t byte_size) {
  constexpr std::align_val_t kAlignment{kScratchAlignment};
  return {operator new(byte_size, kAlignment), [](void* ptr) { operator delete(ptr, kAlignment); }};
}

Layout wanted_layout(const Operand& operand) {
  return {operand.type, operand.dims, operand.order.empty() ? Dims() : packed_strides(operand.dims, operand.order)};
}

/// oneDNN wants a real stride on an axis of size 1.
Layout given_layout(const Operand& operand) {
  if (operand.is_in_order()) return wanted_layout(operand);
  Dims strides = operand.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (operand.dims[axis] == 1) strides[axis] = 2 * extent(operand.dims, operand.strides);
  }
  return {operand.type, operand.dims, strides};
}

Attributes attributes_of(const Problem& problem) {
  const auto post_ops = own(dnnl_post_ops_destroy, "making post-ops", dnnl_post_ops_create);
  for (const auto& [algorithm, operand] : problem.post_ops) {
    check(dnnl_post_ops_append_binary(post_ops.get(), algorithm, wanted_layout(operand).get()), "adding a post-op");
  }
  Attributes attributes = make_attributes();
  check(dnnl_primitive_attr_set_post_ops(attributes.get(), post_ops.get()), "setting post-ops");
  return attributes;
}

Descriptor describe(const Problem& problem) {
  const ir::Node& node = *problem.anchor;
  const Layout source = wanted_layout(problem.source);
  const Layout weights = wanted_layout(problem.weights);
  const Layout destination = wanted_layout(problem.destination);
  const std::optional<Layout> bias = problem.bias ? std::optional(wanted_layout(*problem.bias)) : std::nullopt;
  if (node.is(ops::kMatmul))
    return describe_matmul(source, weights, bias ? &*bias : nullptr, destination, attributes_of(problem));

  Geometry geometry = {node.get<Dims>("stride"), node.get<Dims>("dilation"), node.get<Dims>("pre_padding"),
                       node.get<Dims>("post_padding")};
  for (int64_t& dilation : geometry.dilations) --dilation;
  if (node.is(ops::kConvDgrad)) return describe_dgrad(source, weights, destination, geometry);
  if (node.is(ops::kConvWgrad)) return describe_wgrad(source, weights, destination, geometry);
  return describe_fprop(source, weights, bias ? &*bias : nullptr, destination, geometry, attributes_of(problem));
}

class PrimitiveKernel final : public plan::Kernel {
 public:
  /// `constants` is empty, or has an entry for each argument, which is null unless that one is constant.
  PrimitiveKernel(ir::Graph piece, std::span<void* const> constants) : piece_(std::move(piece)) {
    Problem problem = make_problem(piece_);
    void* const constant_weights = constants.empty() ? nullptr : constants[problem.weights.argument];
    if (constant_weights != nullptr) problem.weights.order.clear();
    const Descriptor descriptor = describe(problem);
    const char* name = nullptr;
    check(dnnl_primitive_desc_query(descriptor.get(), dnnl_query_impl_info_str, 0, static_cast<void*>(&name)),
          "naming a kernel");
    decline_unless(!std::string_view(name).starts_with("ref"),
                   "oneDNN has only its reference kernel for these operands");

    const bool is_dgrad = problem.anchor->is(ops::kConvDgrad);
    const bool is_wgrad = problem.anchor->is(ops::kConvWgrad);
    std::vector<Binding> bindings;
    const auto bind = [&](int role, const Operand& operand, bool is_output = false) {
      bindings.push_back(connect({role, Layout(descriptor.get(), role)}, operand, is_output));
    };
    bind(is_dgrad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, problem.source, is_dgrad);
    if (constant_weights != nullptr) {
      bindings.push_back(
          keep({DNNL_ARG_WEIGHTS, Layout(descriptor.get(), DNNL_ARG_WEIGHTS)}, problem.weights, constants));
    } else {
      bind(is_wgrad ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, problem.weights, is_wgrad);
    }
    bind(is_dgrad || is_wgrad ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST, problem.destination, !is_dgrad && !is_wgrad);
    if (problem.bias) bind(DNNL_ARG_BIAS, *problem.bias);
    for (int i = 0; i < std::ssize(problem.post_ops); ++i) {
      bind(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1, problem.post_ops[i].operand);
    }
    before_.push_back(make_call(descriptor, std::move(bindings)));
  }

  int64_t scratch_byte_size() const override { return scratch_byte_size_; }

  void launch(const plan::Launch& launch) const override {
    with_threads([&] {
      for (const std::vector<Call>* calls : {&before_, &after_}) {
        for (const Call& call : *calls) run(call, launch);
      }
    });
  }

  std::shared_ptr<const Kernel> prepared(const plan::Launch& constants) const override {
    if (constants.arguments[make_problem(piece_).weights.argument] == nullptr) return nullptr;
    std::shared_ptr<const Kernel> kernel;
    const ForkGuard guard;
    with_threads([&] { kernel = std::make_shared<PrimitiveKernel>(piece_, constants.arguments); });
    return kernel->scratch_byte_size() <= scratch_byte_size_ ? kernel : nullptr;
  }

 private:
  /// An argument of the piece, memory that is kept, or else a part of the scratch, in one role of a primitive.
  struct Binding {
    int role;
    Layout layout;
    int argument = -1;
    int64_t scratch_byte_off = 0;
    std::shared_ptr<void> kept = nullptr;
  };

  struct Call {
    std::shared_ptr<dnnl_primitive> primitive;
    std::vector<Binding> bindings;
  };

  Binding in_scratch(Binding binding) {
    binding.scratch_byte_off = scratch_byte_size_;
    scratch_byte_size_ += round_up(binding.layout.byte_size(), kScratchAlignment);
    return binding;
  }

  Call make_call(const Descriptor& descriptor, std::vector<Binding> bindings) {
    const Layout scratchpad(descriptor.get(), DNNL_ARG_SCRATCHPAD);
    if (scratchpad.byte_size() > 0) bindings.push_back(in_scratch({DNNL_ARG_SCRATCHPAD, scratchpad}));
    return {own(dnnl_primitive_destroy, "making a kernel",
                [&](auto* out) { return dnnl_primitive_create(out, descriptor.get()); }),
            std::move(bindings)};
  }

  /// Gives a binding the operand itself, or a copy in its layout.
  Binding connect(Binding binding, const Operand& operand, bool is_output) {
    Binding given = {binding.role, given_layout(operand), operand.argument};
    if (given.layout == binding.layout) return given;
    binding = in_scratch(std::move(binding));
    Binding from = is_output ? binding : given;
    Binding to = is_output ? given : binding;
    from.role = DNNL_ARG_FROM;
    to.role = DNNL_ARG_TO;
    (is_output ? after_ : before_).push_back(make_call(describe_reorder(from.layout, to.layout), {from, to}));
    return binding;
  }

  /// Gives a binding a copy of a constant in its layout, made now.
  Binding keep(Binding binding, const Operand& operand, std::span<void* const> constants) {
    Binding given = {DNNL_ARG_FROM, given_layout(operand), operand.argument};
    if (given.layout == binding.layout) return connect(std::move(binding), operand, false);
    binding.kept = allocate(binding.layout.byte_size());
    Binding copy = binding;
    copy.role = DNNL_ARG_TO;
    const int64_t kernels_byte_size = std::exchange(scratch_byte_size_, 0);
    const Call reorder = make_call(describe_reorder(given.layout, copy.layout), {given, copy});
    run(reorder, {constants, allocate(std::exchange(scratch_byte_size_, kernels_byte_size)).get()});
    return binding;
  }

  static void run(const Call& call, const plan::Launch& launch) {
    std::vector<std::shared_ptr<dnnl_memory>> memories;
    std::vector<dnnl_exec_arg_t> arguments;
    for (const Binding& binding : call.bindings) {
      void* address = binding.kept != nullptr ? binding.kept.get()
                      : binding.argument >= 0 ? launch.arguments[binding.argument]
                                              : static_cast<std::byte*>(launch.scratch) + binding.scratch_byte_off;
      memories.push_back(own(dnnl_memory_destroy, "binding a tensor",
                             [&](auto* out) { return dnnl_memory_create(out, binding.layout.get(), cpu(), address); }));
      arguments.push_back({binding.role, memories.back().get()});
    }
    const auto stream = own(dnnl_stream_destroy, "making a stream",
                            [](auto* out) { return dnnl_stream_create(out, cpu(), dnnl_stream_default_flags); });
    check(dnnl_primitive_execute(call.primitive.get(), stream.get(), static_cast<int>(arguments.size()),
                                 arguments.data()),
          "running a kernel");
    check(dnnl_stream_wait(stream.get()), "running a kernel");
  }

  ir::Graph piece_;
  std::vector<Call> before_;  ///< the reorders of inputs, then the operation
  std::vector<Call> after_;
  int64_t scratch_byte_size_ = 0;
};

}  // namespace

std::shared_ptr<const plan::Kernel> make_kernel(const ir::Graph& piece) {
  std::shared_ptr<const plan::Kernel> kernel;
  const ForkGuard guard;  // oneDNN locks its cache of primitives
  with_threads([&] { kernel = std::make_shared<PrimitiveKernel>(piece, std::span<void* const>()); });
  return kernel;
}

}  // namespace opgraph::onednn
