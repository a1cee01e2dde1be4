#include "engines/simd/sequence.h"

#include <algorithm>

#include "engines/simd/program.h"
#include "fusion/shape.h"

namespace opgraph::simd {
namespace {

std::unique_ptr<const Job> storing(const fusion::Instruction& value, const Dims& dims, const Array& to) {
  fusion::Instruction store = access(fusion::Opcode::STORE, dims, to);
  store.type = value.type;
  store.operands = {0};
  return std::make_unique<Program>(fusion::Loop{.extents = dims, .body = {value, store}});
}

}  // namespace

Array array_of(const ir::Value& argument) { return {static_cast<int>(*argument.uid), argument.type, argument.strides}; }

fusion::Instruction access(fusion::Opcode opcode, const Dims& dims, const Array& array) {
  return {.opcode = opcode,
          .type = arithmetic_type(array.type),
          .element_type = array.type,
          .axes = fusion::long_axes(dims),
          .argument = array.argument,
          .offset = array.offset,
          .strides = array.strides};
}

std::unique_ptr<const Job> copying(const Dims& dims, const Array& from, const Array& to) {
  return storing(access(fusion::Opcode::LOAD, dims, from), dims, to);
}

Sequence::Sequence(ir::Graph piece, Recipe recipe, Arguments constants)
    : piece_(std::move(piece)),
      recipe_(std::move(recipe)),
      argument_count_(piece_.arguments().size()),
      constant_ptrs_(constants.begin(), constants.end()) {
  constant_ptrs_.resize(argument_count_);
  recipe_(*this, piece_);
  constant_ptrs_.clear();
}

Sequence::Memory Sequence::allocate(int64_t byte_size) {
  return std::make_unique_for_overwrite<Line[]>(ceil_div(byte_size, kCacheLineByteSize));
}

Array Sequence::add_temporary(DataType type, const Dims& dims, const Dims& order) {
  temporaries_.push_back({arena_.add(byte_size(type, volume(dims)))});
  constant_ptrs_.push_back(nullptr);
  return {static_cast<int>(constant_ptrs_.size()) - 1, type, packed_strides(dims, order)};
}

Array Sequence::add_derived(const Array& source, DataType type, const Dims& dims, const Dims& order,
                            const JobMaker& make_job) {
  if (!is_constant(source)) {
    Array derived = add_temporary(type, dims, order);
    add(make_job(derived));
    return derived;
  }
  temporaries_.push_back({.kept = allocate(byte_size(type, volume(dims)))});
  constant_ptrs_.push_back(temporaries_.back().kept.get());
  Array derived = {static_cast<int>(constant_ptrs_.size()) - 1, type, packed_strides(dims, order)};
  const auto job = make_job(derived);
  job->run(constant_ptrs_, reinterpret_cast<std::byte*>(allocate(job->scratch_byte_size()).get()));
  return derived;
}

void Sequence::add_fill(const Dims& dims, const Array& to, Scalar value) {
  const DataType type = arithmetic_type(to.type);
  add(storing({.opcode = fusion::Opcode::CONSTANT, .type = type, .constant = value.converted_to(type)}, dims, to));
}

Array Sequence::add_input(const ir::Value& value) {
  if (!value.is_constant()) return array_of(value);
  Array element = add_temporary(value.type, {1}, {0});
  add_fill({1}, element, value.constant);
  element.strides = Dims(value.rank());
  return element;
}

Array Sequence::add_copy(Dims dims, const Array& from, DataType type, const Dims& order) {
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = from.strides[axis] == 0 ? 1 : dims[axis];
  Array copy = add_derived(from, type, dims, order, [&](const Array& to) { return copying(dims, from, to); });
  for (size_t axis = 0; axis < dims.size(); ++axis) copy.strides[axis] = dims[axis] == 1 ? 0 : copy.strides[axis];
  return copy;
}

// The scratch holds the temporaries, then the table of addresses, then the scratch of whichever job is running.
int64_t Sequence::scratch_byte_size() const {
  int64_t most = 0;
  for (const auto& job : jobs_) most = std::max(most, job->scratch_byte_size());
  Arena arena = arena_;
  arena.add_table(argument_count_ + temporaries_.size());
  return arena.byte_size() + most;
}

void Sequence::launch(const plan::Launch& launch) const {
  auto* scratch = static_cast<std::byte*>(launch.scratch);
  const size_t count = argument_count_ + temporaries_.size();
  Arena arena = arena_;
  void** table = at<void*>(scratch, arena.add_table(count));
  std::ranges::transform(temporaries_, std::copy_n(launch.arguments.begin(), argument_count_, table),
                         [&](const Temporary& temporary) -> void* {
                           if (temporary.kept != nullptr) return temporary.kept.get();
                           return scratch + temporary.scratch_byte_off;
                         });
  for (const auto& job : jobs_) job->run({table, count}, scratch + arena.byte_size());
}

std::shared_ptr<const plan::Kernel> Sequence::prepared(const plan::Launch& constants) const {
  auto sequence = std::make_shared<const Sequence>(piece_, recipe_, constants.arguments);
  const bool keeps_something =
      std::ranges::any_of(sequence->temporaries_, [](const Temporary& temporary) { return temporary.kept != nullptr; });
  return keeps_something && sequence->scratch_byte_size() <= scratch_byte_size() ? sequence : nullptr;
}

}  // namespace opgraph::simd
