// The engine's one kind of kernel: jobs that run one after the other, each on all cores.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engines/simd/primitives.h"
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

/// Converts as it copies.
std::unique_ptr<const Job> copying(const Dims& dims, const Array& from, const Array& to);

class Sequence final : public plan::Kernel {
 public:
  /// Adds the jobs of a piece.
  using Recipe = std::function<void(Sequence&, const ir::Graph&)>;
  using JobMaker = std::function<std::unique_ptr<const Job>(const Array& to)>;

  /// `constants` is empty, or has an entry for each argument, which is null unless that one is constant.
  Sequence(ir::Graph piece, Recipe recipe, Arguments constants = {});

  /// Packed, with `order` going from its fastest axis to its slowest.
  Array add_temporary(DataType type, const Dims& dims, const Dims& order);
  /// A temporary that a job fills from `source` alone. If that is constant, the job runs now and its result is kept.
  Array add_derived(const Array& source, DataType type, const Dims& dims, const Dims& order, const JobMaker& make_job);
  bool is_constant(const Array& array) const { return constant_ptrs_[array.argument] != nullptr; }

  void add(std::unique_ptr<const Job> job) { jobs_.push_back(std::move(job)); }
  void add_copy(const Dims& dims, const Array& from, const Array& to) { add(copying(dims, from, to)); }
  void add_fill(const Dims& dims, const Array& to, Scalar value = {});
  /// An argument, or a temporary that holds a constant.
  Array add_input(const ir::Value& value);
  /// A new temporary that is a copy of `from`. An axis along which that repeats is not spread out.
  Array add_copy(Dims dims, const Array& from, DataType type, const Dims& order);

  int64_t scratch_byte_size() const override;
  void launch(const plan::Launch& launch) const override;
  std::shared_ptr<const Kernel> prepared(const plan::Launch& constants) const override;

 private:
  struct alignas(kCacheLineByteSize) Line {
    std::byte bytes[kCacheLineByteSize];
  };
  using Memory = std::unique_ptr<Line[]>;

  struct Temporary {
    int64_t scratch_byte_off = 0;
    Memory kept = nullptr;  ///< in place of the scratch
  };

  static Memory allocate(int64_t byte_size);

  ir::Graph piece_;
  Recipe recipe_;
  size_t argument_count_;
  std::vector<void*> constant_ptrs_;  ///< for each argument and temporary, while the recipe runs
  Arena arena_;
  std::vector<Temporary> temporaries_;
  std::vector<std::unique_ptr<const Job>> jobs_;
};

}  // namespace opgraph::simd
