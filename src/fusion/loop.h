// A fused loop, described for no device in particular.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace opgraph::fusion {

/// A set of a loop's axes: bit i stands for axis i.
using AxisSet = uint32_t;
constexpr bool has_axis(AxisSet axes, size_t axis) { return ((axes >> axis) & 1U) != 0; }

enum class Opcode {
  /// Element `offset + dot(index, strides)` of an argument. With two operands, the first is added to that position, and
  /// where the second is 0 nothing is read and the result is 0.
  LOAD,
  HOST_SCALAR,  ///< the one element of an argument in host memory
  CONSTANT,
  INDEX,    ///< `offset + dot(index, strides)`
  CONVERT,  ///< the operand, rounded to `element_type`
  APPLY,    ///< the formula of `pointwise`; its parameters are its last operands
  RANDOM,   ///< `random_uniform` of three INT64 operands: seed, offset, counter
  REDUCE,   ///< the operand, combined by `reduction` over `reduced_axes`
  STORE,    ///< rounds the operand to `element_type` and writes it, once for each index along `axes`
};

/// One step of the loop's body, in single-assignment form.
struct Instruction {
  Opcode opcode = Opcode::CONSTANT;
  /// Of the result in a register: FLOAT, DOUBLE, INT32 or INT64. The operands of APPLY and REDUCE have it too.
  DataType type = DataType::FLOAT;
  /// Of memory, or of a conversion. Except in a STORE, `type` is its arithmetic type.
  DataType element_type = DataType::NOT_SET;
  std::vector<int> operands = {};  ///< earlier instructions
  AxisSet axes = 0;                ///< along which the result may vary

  int argument = -1;      ///< LOAD, HOST_SCALAR, STORE: the position among the piece's arguments
  int64_t alignment = 1;  ///< of that argument's address, in bytes
  int64_t offset = 0;
  Dims strides = {};  ///< LOAD, INDEX, STORE: one for each of the loop's axes

  Scalar constant = {};
  PointwiseMode pointwise = PointwiseMode::NOT_SET;
  /// ADD, MUL, MIN or MAX, the last two keeping NaN. The other modes are written with these.
  ReductionMode reduction = ReductionMode::NOT_SET;
  AxisSet reduced_axes = 0;

  bool operator==(const Instruction&) const = default;
};

/// The body runs at every index within `extents`, none of which is 0.
///
/// A row is the indices that differ along `row_axes` alone. Only a reduction over exactly those axes may be combined
/// again with values that vary along them, so rows are independent of each other. Every other reduction is over all the
/// remaining axes (a column reduction) or over all axes (a total). What follows from one of those varies along no axis
/// that it reduced, and meets no other kind of reduction unless through a store of its own.
struct Loop {
  Dims extents;
  AxisSet row_axes = 0;  ///< empty if the loop has no reduction
  std::vector<Instruction> body;

  AxisSet all_axes() const { return (AxisSet{1} << extents.size()) - 1; }
  /// The number of indices along `axes`.
  int64_t size(AxisSet axes) const;
};

/// The loop that computes a piece made of loop ops, with the axes of the piece's values. Equal instructions are shared.
/// Declines any other piece.
Loop make_loop(const ir::Graph& piece);

/// The same loop with the fewest axes (at least one): those of size 1 go, the rest are ordered so that the last is the
/// fastest for most of the bytes moved, and neighbours that every instruction treats as one are merged.
Loop merge_axes(const Loop& loop);

/// Bytes that the loop must read and write.
double traffic(const Loop& loop);

}  // namespace opgraph::fusion
