#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "fusion/loop.h"
#include "fusion/shape.h"
#include "ops/ops.h"
#include "ops/pointwise.h"

namespace opgraph::fusion {
namespace {

using enum PointwiseMode;

AxisSet moving_axes(const Dims& strides) {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) axes |= strides[axis] != 0 ? 1U << axis : 0;
  return axes;
}

/// Drops the instructions that no store depends on.
void sweep(std::vector<Instruction>& body) {
  std::vector<bool> is_live(body.size());
  for (size_t i = body.size(); i-- > 0;) {
    if (body[i].opcode == Opcode::STORE) is_live[i] = true;
    for (const int operand : body[i].operands) is_live[operand] = is_live[operand] || is_live[i];
  }
  std::vector<int> renamed(body.size());
  std::vector<Instruction> kept;
  for (size_t i = 0; i < body.size(); ++i) {
    if (!is_live[i]) continue;
    renamed[i] = static_cast<int>(kept.size());
    for (int& operand : body[i].operands) operand = renamed[operand];
    kept.push_back(std::move(body[i]));
  }
  body = std::move(kept);
}

/// Translates a piece's nodes, one by one, into instructions.
class Translator {
 public:
  Translator(const ir::Graph& piece, Shape shape)
      : piece_(piece), loop_{std::move(shape.extents), shape.row_axes, {}}, registers_(piece.values.size(), -1) {}

  Loop translate() && {
    for (const ir::Node& node : piece_.nodes) define(node.outputs[0], compute(node));
    sweep(loop_.body);
    return std::move(loop_);
  }

 private:
  const Instruction& at(int id) const { return loop_.body[id]; }

  int emit(Instruction instruction) {
    instruction.axes |= moving_axes(instruction.strides);
    if (instruction.opcode != Opcode::STORE) {
      for (const int operand : instruction.operands) instruction.axes |= at(operand).axes & ~instruction.reduced_axes;
    }
    const auto found = std::ranges::find(loop_.body, instruction);
    if (found != loop_.body.end()) return static_cast<int>(found - loop_.body.begin());
    loop_.body.push_back(std::move(instruction));
    return static_cast<int>(loop_.body.size() - 1);
  }

  int constant(Scalar scalar) {
    const DataType type = arithmetic_type(scalar.type);
    return emit(
        {.opcode = Opcode::CONSTANT, .type = type, .element_type = type, .constant = scalar.converted_to(type)});
  }

  int constant_like(int id, double number) { return constant(Scalar::of(at(id).type, number)); }

  int convert(int id, DataType element_type) {
    if (at(id).type == element_type || at(id).element_type == element_type) return id;
    if (at(id).opcode == Opcode::CONSTANT) return constant(at(id).constant.converted_to(element_type));
    return emit({.opcode = Opcode::CONVERT,
                 .type = arithmetic_type(element_type),
                 .element_type = element_type,
                 .operands = {id}});
  }

  int apply(PointwiseMode mode, std::vector<int> operands) {
    const DataType type = at(operands[0]).type;
    return emit({.opcode = Opcode::APPLY, .type = type, .operands = std::move(operands), .pointwise = mode});
  }

  /// The position along `axis` of a value with `dims`, plus `offset`.
  int index(const Dims& dims, size_t axis, int64_t offset = 0) {
    const DataType type = dims[axis] > std::numeric_limits<int32_t>::max() ? DataType::INT64 : DataType::INT32;
    if (dims[axis] == 1) return constant(Scalar::of_integer(type, offset));
    Dims strides(dims.size(), 0);
    strides[axis] = 1;
    return emit({.opcode = Opcode::INDEX, .type = type, .offset = offset, .strides = std::move(strides)});
  }

  static Instruction access(Opcode opcode, const ir::Value& value) {
    Instruction instruction{.opcode = opcode,
                            .type = arithmetic_type(value.type),
                            .element_type = value.type,
                            .argument = static_cast<int>(value.uid.value_or(-1)),
                            .alignment = value.alignment};
    if (opcode == Opcode::HOST_SCALAR) return instruction;
    instruction.strides = broadcast_strides(value.dims, value.strides);
    return instruction;
  }

  int read(ir::ValueId id) {
    if (registers_[id] >= 0) return registers_[id];
    const ir::Value& value = piece_[id];
    if (value.is_constant()) return constant(value.constant.converted_to(value.type));
    return emit(access(value.storage == ir::Storage::HOST ? Opcode::HOST_SCALAR : Opcode::LOAD, value));
  }

  std::vector<int> read_operands(const ir::Node& node) {
    std::vector<int> operands;
    for (const ir::ValueId id : ir::connected(node.inputs)) operands.push_back(convert(read(id), node.compute_type));
    return operands;
  }

  void define(ir::ValueId id, int result) {
    const ir::Value& value = piece_[id];
    const bool keeps_precision = value.is_virtual() && may_keep_precision(value.type) && is_float(at(result).type);
    registers_[id] = keeps_precision ? result : convert(result, value.type);
    if (!value.is_argument()) return;
    Instruction store = access(Opcode::STORE, value);
    store.type = at(result).type;
    store.operands = {result};
    store.axes = long_axes(value.dims);
    emit(std::move(store));
  }

  int compute(const ir::Node& node) {
    if (node.is(ops::kPointwise)) return pointwise(node);
    if (node.is(ops::kReduction)) return reduction(node);
    if (node.is(ops::kGather)) return gather(node);
    if (node.is(ops::kPad)) return pad(node);
    expect(node.is(ops::kRandom), node.label(), " has no form in a loop");
    return emit({.opcode = Opcode::RANDOM, .type = DataType::FLOAT, .operands = read_operands(node)});
  }

  int pointwise(const ir::Node& node) {
    const auto mode = node.get<PointwiseMode>("mode");
    if (mode == IDENTITY) return read(node.inputs[0]);
    if (mode == GEN_INDEX) return index(piece_[node.outputs[0]].dims, node.get<size_t>("axis"));
    std::vector<int> operands = read_operands(node);
    for (const double parameter : ops::formula_parameters(node)) {
      operands.push_back(constant_like(operands[0], parameter));
    }
    return apply(mode, std::move(operands));
  }

  int reduction(const ir::Node& node) {
    const AxisSet axes = long_axes(piece_[node.inputs[0]].dims) & ~long_axes(piece_[node.outputs[0]].dims);
    const auto reduce = [&](ReductionMode mode, int id) {
      if (axes == 0) return id;
      return emit(
          {.opcode = Opcode::REDUCE, .type = at(id).type, .operands = {id}, .reduction = mode, .reduced_axes = axes});
    };
    const int x = read_operands(node)[0];
    switch (const auto mode = node.get<ReductionMode>("mode")) {
      case ReductionMode::AMAX:
        return reduce(ReductionMode::MAX, apply(ABS, {x}));
      case ReductionMode::AVG:
        return apply(DIV, {reduce(ReductionMode::ADD, x), constant_like(x, static_cast<double>(loop_.size(axes)))});
      case ReductionMode::NORM1:
        return reduce(ReductionMode::ADD, apply(ABS, {x}));
      case ReductionMode::NORM2:
        return apply(SQRT, {reduce(ReductionMode::ADD, apply(MUL, {x, x}))});
      case ReductionMode::MUL_NO_ZEROS:
        return reduce(ReductionMode::MUL, apply(BINARY_SELECT, {x, constant_like(x, 1), x}));
      default:
        return reduce(mode, x);
    }
  }

  int gather(const ir::Node& node) {
    const ir::Value& x = piece_[node.input("X")];
    const auto axis = node.get<size_t>("axis");
    const DataType offset_type = std::max(extent(x.dims, x.strides), x.dims[axis]) > std::numeric_limits<int32_t>::max()
                                     ? DataType::INT64
                                     : DataType::INT32;
    // The conversion saturates, so an index that does not fit is still out of range.
    int position = convert(read(node.input("INDEX")), offset_type);
    const auto number = [&](int64_t value) { return constant(Scalar::of_integer(offset_type, value)); };
    position = apply(MIN, {position, number(x.dims[axis] - 1)});
    position = apply(ADD, {position, apply(MUL, {apply(CMP_LT, {position, number(0)}), number(x.dims[axis])})});
    position = apply(MAX, {position, number(0)});

    Instruction load = access(Opcode::LOAD, x);
    load.operands = {apply(MUL, {position, number(std::exchange(load.strides[axis], 0))}), number(1)};
    return emit(std::move(load));
  }

  int pad(const ir::Node& node) {
    const ir::Value& x = piece_[node.input("X")];
    const Dims& padded = piece_[node.outputs[0]].dims;
    const auto pre = node.get<Dims>("pre_padding");
    Instruction load = access(Opcode::LOAD, x);
    int is_inside = -1;
    const auto also = [&](int condition) {
      condition = convert(condition, DataType::INT32);
      is_inside = is_inside < 0 ? condition : apply(LOGICAL_AND, {is_inside, condition});
    };
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (padded[axis] == x.dims[axis]) continue;
      const int position = index(padded, axis, -pre[axis]);
      if (pre[axis] > 0) also(apply(CMP_GE, {position, constant_like(position, 0)}));
      if (pre[axis] + x.dims[axis] < padded[axis]) {
        also(apply(CMP_LT, {position, constant_like(position, static_cast<double>(x.dims[axis]))}));
      }
      load.offset -= pre[axis] * load.strides[axis];
    }
    if (is_inside < 0) return emit(std::move(load));
    load.operands = {constant_like(is_inside, 0), is_inside};
    const int element = emit(std::move(load));
    const Scalar fill = Scalar::of(at(element).type, node.get_or("value", 0.0));
    if (fill.bits == 0) return element;
    return apply(BINARY_SELECT, {element, constant(fill), convert(is_inside, at(element).type)});
  }

  const ir::Graph& piece_;
  Loop loop_;
  std::vector<int> registers_;  ///< for each value made so far, the instruction that its readers see
};

}  // namespace

Loop make_loop(const ir::Graph& piece) {
  std::vector<ir::NodeId> nodes(piece.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  std::optional<Shape> shape = loop_shape(piece, nodes);
  if (!shape) decline("the nodes do not make one loop");
  return Translator(piece, std::move(*shape)).translate();
}

}  // namespace opgraph::fusion
