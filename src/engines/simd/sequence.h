// The engine's one kind of kernel: jobs that run one after the other, each on all cores.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engines/simd/tiling.h"
#include "fusion/loop.h"
#include "plan/engine.h"

namespace opgraph::simd {

/// The addresses of a piece's arguments, and then of a sequence's temporaries.
using Arguments = std::span<void* const>;

class Job {
 public:
  virtual ~Job() = default;
  virtual int64_t scratch_byte_size() const = 0;
  virtual void run(Arguments arguments, std::byte* scratch) const = 0;
};

/// Elements in one of the arguments.
struct Array {
  int argument = -1;
  DataType type = DataType::NOT_SET;
  Dims strides = {};
  int64_t offset = 0;
};

Array array_of(const ir::Value& argument);
/// The LOAD or STORE of an array in a loop over `dims`.
fusion::Instruction access(fusion::Opcode opcode, const Dims& dims, const Array& array);

class Sequence final : public plan::Kernel {
 public:
  explicit Sequence(const ir::Graph& piece);

  /// Packed, with `order` going from its fastest axis to its slowest.
  Array add_temporary(DataType type, const Dims& dims, const Dims& order);
  void add(std::unique_ptr<const Job> job) { jobs_.push_back(std::move(job)); }
  /// Converts as it copies.
  void add_copy(const Dims& dims, const Array& from, const Array& to);
  void add_fill(const Dims& dims, const Array& to, Scalar value = {});
  /// An argument, or a temporary that holds a constant.
  Array add_input(const ir::Value& value);
  /// A new temporary that is a copy of `from`. An axis along which that repeats is not spread out.
  Array add_copy(Dims dims, const Array& from, DataType type, const Dims& order);

  int64_t scratch_byte_size() const override;
  void launch(const plan::Launch& launch) const override;

 private:
  size_t argument_count_;
  Arena temporaries_;
  Dims temporary_byte_offs_;
  std::vector<std::unique_ptr<const Job>> jobs_;
};

}  // namespace opgraph::simd
