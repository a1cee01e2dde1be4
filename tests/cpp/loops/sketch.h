// Placed pieces written by hand, and their comparison with the reference engine.
#pragma once

#include <string>

#include "ir/piece.h"
#include "ops/builder.h"
#include "plan/engine.h"

namespace opgraph::testing {

/// Strides that are not given are row-major.
class Sketch : public ops::Builder {
 public:
  explicit Sketch(ir::Graph& graph) : Builder(graph) {}

  ValueId input(DataType type, const Dims& dims, Dims strides = {}, int64_t alignment = 16);
  ValueId host_scalar(DataType type, size_t rank);
  ValueId number(double number, size_t rank) { return constant(Scalar::of(compute_type(), number), Dims(rank, 1)); }
  void output(ValueId result, DataType type, Dims strides = {}, int64_t alignment = 16);
  /// Makes the result of the last node an argument itself.
  void expose(ValueId id, Dims strides = {}, int64_t alignment = 16);

  ir::Piece piece();
};

/// Inputs, and the reference engine's outputs for them.
class Expectation {
 public:
  enum class Data {
    ORDINARY,
    OFFSET,    ///< far from zero, so that a careless variance cancels
    MASKED,    ///< with runs of minus infinity
    ANY_BITS,  ///< infinities, NaN and subnormal numbers among them; the results must then be exact
  };

  Expectation(const ir::Piece& piece, Data data);

  /// Runs a kernel on junk scratch, and describes the first wrong element or guard byte. Empty if there is none.
  std::string check(const plan::Kernel& kernel, DeviceKind device_kind) const;

 private:
  using Bytes = std::vector<uint8_t>;

  std::vector<Bytes> run(const plan::Kernel& kernel, DeviceKind device_kind) const;
  std::string compare(size_t argument, const Bytes& actual) const;

  ir::Piece piece_;
  Data data_;
  std::vector<Bytes> initial_;  ///< each argument between guard bytes
  std::vector<Bytes> expected_;
};

}  // namespace opgraph::testing
