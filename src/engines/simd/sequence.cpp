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

Sequence::Sequence(const ir::Graph& piece) : argument_count_(piece.arguments().size()) {}

Array Sequence::add_temporary(DataType type, const Dims& dims, const Dims& order) {
  const auto argument = static_cast<int>(argument_count_ + temporary_byte_offs_.size());
  temporary_byte_offs_.push_back(temporaries_.add(byte_size(type, volume(dims))));
  return {argument, type, packed_strides(dims, order)};
}

void Sequence::add_copy(const Dims& dims, const Array& from, const Array& to) {
  add(storing(access(fusion::Opcode::LOAD, dims, from), dims, to));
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
  Array copy = add_temporary(type, dims, order);
  for (size_t axis = 0; axis < dims.size(); ++axis) copy.strides[axis] = dims[axis] == 1 ? 0 : copy.strides[axis];
  add_copy(dims, from, copy);
  return copy;
}

// The scratch holds the temporaries, then the table of addresses, then the scratch of whichever job is running.
int64_t Sequence::scratch_byte_size() const {
  int64_t most = 0;
  for (const auto& job : jobs_) most = std::max(most, job->scratch_byte_size());
  Arena arena = temporaries_;
  arena.add_table(argument_count_ + temporary_byte_offs_.size());
  return arena.byte_size() + most;
}

void Sequence::launch(const plan::Launch& launch) const {
  auto* scratch = static_cast<std::byte*>(launch.scratch);
  const size_t count = argument_count_ + temporary_byte_offs_.size();
  Arena arena = temporaries_;
  void** table = at<void*>(scratch, arena.add_table(count));
  std::ranges::transform(temporary_byte_offs_, std::copy_n(launch.arguments.begin(), argument_count_, table),
                         [&](int64_t byte_off) { return scratch + byte_off; });
  for (const auto& job : jobs_) job->run({table, count}, scratch + arena.byte_size());
}

}  // namespace opgraph::simd
