#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

using fusion::AxisSet;
using fusion::has_axis;
using fusion::Instruction;
using fusion::Opcode;

/// Elements in a tile. The few that are in use at once fit in the first-level cache.
constexpr int64_t kTileSize = 2048;
/// The same for a pass that keeps no tile, whose cost for each is then all that counts.
constexpr int64_t kLargeTileSize = 16 * 1024;
/// Fewer columns than this waste most of a vector.
constexpr int64_t kShortColSize = 6;

bool is_constant(const Instruction& instruction, double value) {
  return instruction.opcode == Opcode::CONSTANT && instruction.constant.as_double() == value;
}

std::optional<Link::Kind> link_of(const Instruction& instruction) {
  if (instruction.opcode == Opcode::REDUCE)
    return instruction.reduction == ReductionMode::ADD ? std::optional(Link::SUM) : std::nullopt;
  switch (instruction.pointwise) {
    case PointwiseMode::ADD:
      return Link::ADD;
    case PointwiseMode::SUB:
      return Link::SUB;
    case PointwiseMode::MUL:
      return Link::MUL;
    case PointwiseMode::DIV:
      return Link::DIV;
    case PointwiseMode::SQRT:
      return Link::SQRT;
    case PointwiseMode::MAX:
      return Link::MAX;
    default:
      return std::nullopt;
  }
}

class PassBuilder {
 public:
  PassBuilder(const fusion::Loop& loop, const std::vector<int>& sinks, const std::vector<int>& local_arguments)
      : body_(loop.body),
        local_arguments_(local_arguments),
        users_(body_.size()),
        slots_(body_.size(), -1),
        is_live_(body_.size()) {
    for (const int sink : sinks) {
      is_live_[sink] = true;
      pass_.axes |= domain_of(body_[sink]);
    }
    for (int id = static_cast<int>(body_.size()) - 1; id >= 0; --id) {
      if (!is_live_[id]) continue;
      simplify(body_[id]);
      for (const int operand : body_[id].operands) {
        is_live_[operand] = true;
        users_[operand].push_back(id);
      }
    }
  }

  Pass build(const Dims& block, int64_t tile_size) && {
    choose_tile(block, tile_size);
    for (int id = 0; id < static_cast<int>(body_.size()); ++id) {
      if (is_live_[id] && slots_[id] < 0) slots_[id] = compute(id, body_[id]);
    }
    // No step depends on one with more axes.
    std::stable_partition(pass_.steps.begin(), pass_.steps.end(),
                          [&](const Step& step) { return step.axes != pass_.axes; });
    place_tiles();
    join_light_steps(pass_);
    return std::move(pass_);
  }

 private:
  void simplify(Instruction& instruction) const {
    const std::vector<int>& operands = instruction.operands;
    if (instruction.pointwise == PointwiseMode::RELU_FWD && is_constant(body_[operands[2]], INFINITY) &&
        is_constant(body_[operands[3]], 0)) {
      instruction.pointwise = PointwiseMode::MAX;
      instruction.operands.resize(2);
    } else if (instruction.pointwise == PointwiseMode::POW && is_constant(body_[operands[1]], 2)) {
      instruction.pointwise = PointwiseMode::MUL;
      instruction.operands[1] = operands[0];
    }
  }

  void choose_tile(const Dims& block, int64_t tile_size) {
    std::vector<size_t>& axes = pass_.outer_axes;
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (has_axis(pass_.axes, axis) && block[axis] > 1) axes.push_back(axis);
    }
    const auto take = [&](size_t axis) { return std::erase(axes, axis), axis; };
    if (axes.empty()) return;
    const size_t last = axes.back();
    const size_t before = axes[std::max<size_t>(axes.size(), 2) - 2];
    pass_.col_axis = take(block[last] < kShortColSize && block[before] > 4 * block[last] ? before : last);

    int64_t least_row_size = 1;
    for (size_t id = 0; id < body_.size() && least_row_size == 1; ++id) {
      const size_t axis = is_live_[id] ? crossing_axis(body_[id], pass_.col_axis) : kMaxRank;
      if (std::ranges::count(axes, axis) == 0) continue;
      pass_.row_axis = take(axis);
      least_row_size = std::min(block[axis], kCrossingRowSize);
    }
    if (pass_.row_axis == kMaxRank && !axes.empty()) pass_.row_axis = take(axes.back());
    // A tile may be a little over size, if that saves cutting the rows.
    const int64_t most_col_size = tile_size / least_row_size;
    const int64_t col_size = block[pass_.col_axis];
    pass_.tile.col_size = col_size <= most_col_size * 5 / 4 ? col_size : even_part(col_size, most_col_size, 16);
    if (pass_.row_axis == kMaxRank) return;
    const int64_t most_row_size = std::max(least_row_size, tile_size / pass_.tile.col_size);
    pass_.tile.row_size = even_part(block[pass_.row_axis], most_row_size, least_row_size);
  }

  static bool moves(AxisSet axes, size_t axis) { return axis != kMaxRank && has_axis(axes, axis); }

  int add(Slot slot) {
    slot.element_byte_size = byte_size(slot.type);
    pass_.slots.push_back(std::move(slot));
    return static_cast<int>(pass_.slots.size()) - 1;
  }

  int frame_slot(DataType type, AxisSet axes) {
    const bool has_cols = moves(axes, pass_.col_axis);
    const int64_t row_stride = !moves(axes, pass_.row_axis) ? 0 : has_cols ? pass_.tile.col_size : 1;
    return add({.type = type, .row_stride = row_stride, .col_stride = has_cols ? 1 : 0});
  }

  int memory_slot(const Instruction& access) {
    const auto stride = [&](size_t axis) { return axis < access.strides.size() ? access.strides[axis] : 0; };
    const bool is_local = std::ranges::count(local_arguments_, access.argument) > 0;
    return add({.home = access.argument < 0 ? Slot::Home::NONE
                        : is_local          ? Slot::Home::LOCAL
                                            : Slot::Home::ARGUMENT,
                .type = access.element_type,
                .row_stride = stride(pass_.row_axis),
                .col_stride = stride(pass_.col_axis),
                .argument = access.argument,
                .offset = access.offset,
                .strides = access.strides});
  }

  /// Whether a tile function can work on the slot where it lies.
  bool is_direct(int slot, DataType type) const {
    return pass_.slots[slot].type == type && pass_.slots[slot].col_stride <= 1;
  }

  /// Adds a step, and returns its result.
  int emit(Step::Kind kind, AxisSet axes, std::vector<int> slots, TileFunction function = nullptr,
           std::optional<Link::Kind> link = std::nullopt) {
    Step& step = pass_.steps.emplace_back(Step{kind, axes, std::move(slots), function});
    if (link && std::ranges::all_of(step.slots, [&](int slot) { return is_direct(slot, DataType::FLOAT); }))
      step.links = {{*link}};
    return step.slots[0];
  }

  int converted(int slot, DataType type, AxisSet axes) {
    if (is_direct(slot, type)) return slot;
    const int result = emit(Step::Kind::TRANSFER, axes, {frame_slot(type, axes), slot});
    const bool is_transposition = pass_.slots[slot].type == type && pass_.slots[slot].row_stride == 1;
    if (is_transposition && type == DataType::FLOAT && pass_.tile.row_size % kCrossingRowSize == 0)
      pass_.steps.back().links = {{Link::LOAD}};
    return result;
  }

  int operand_as(int id, DataType type) { return converted(slots_[id], type, body_[id].axes); }

  /// The result of a function goes straight to where it is stored, if that spares a copy.
  int result_slot(int id) {
    const Instruction& value = body_[id];
    for (const int user : users_[id]) {
      if (body_[user].opcode != Opcode::STORE || body_[user].axes != value.axes) continue;
      const int slot = memory_slot(body_[user]);
      if (is_direct(slot, value.type)) return slots_[user] = slot;
      pass_.slots.pop_back();
    }
    return frame_slot(value.type, value.axes);
  }

  int call(int id, int result, TileFunction function) {
    std::vector<int> slots = {result};
    for (const int operand : body_[id].operands) slots.push_back(slots_[operand]);
    return emit(Step::Kind::FUNCTION, domain_of(body_[id]), std::move(slots), function, link_of(body_[id]));
  }

  int compute(int id, const Instruction& value) {
    using enum DataType;
    const std::vector<int>& operands = value.operands;
    switch (value.opcode) {
      case Opcode::CONSTANT:
        return add(
            {.home = Slot::Home::CONSTANT, .type = value.type, .bits = value.constant.converted_to(value.type).bits});
      case Opcode::HOST_SCALAR:
      case Opcode::LOAD:
        if (operands.empty()) return converted(memory_slot(value), value.type, value.axes);
        return converted(emit(Step::Kind::GATHER, value.axes,
                              {frame_slot(value.element_type, value.axes), memory_slot(value),
                               operand_as(operands[0], INT64), operand_as(operands[1], INT32)}),
                         value.type, value.axes);
      case Opcode::INDEX:
        return emit(Step::Kind::INDEX, value.axes, {frame_slot(value.type, value.axes), memory_slot(value)});
      case Opcode::CONVERT:
        return converted(operand_as(operands[0], value.element_type), value.type, value.axes);
      case Opcode::APPLY:
        return call(id, result_slot(id), primitives().formula(value.type, value.pointwise));
      case Opcode::RANDOM:
        return emit(Step::Kind::RANDOM, value.axes,
                    {frame_slot(FLOAT, value.axes), slots_[operands[0]], slots_[operands[1]], slots_[operands[2]]});
      case Opcode::REDUCE:
        return call(id, memory_slot(value), primitives().reduction(value.type, value.reduction));
      case Opcode::STORE:
        break;
    }
    return emit(Step::Kind::TRANSFER, value.axes, {memory_slot(value), slots_[operands[0]]}, nullptr, Link::STORE);
  }

  /// A tile that is computed anew at every move gives up its memory after its last use. The others keep theirs.
  void place_tiles() {
    std::vector<size_t> last_use(pass_.slots.size());
    for (size_t i = 0; i < pass_.steps.size(); ++i) {
      for (const int slot : pass_.steps[i].slots) last_use[slot] = i;
    }
    Arena tiles;
    std::vector<int> holders;  // the latest slot in each place that can be reused
    for (size_t i = 0; i < pass_.steps.size(); ++i) {
      const Step& step = pass_.steps[i];
      Slot& result = pass_.slots[step.slots[0]];
      if (result.home != Slot::Home::FRAME) continue;
      const bool is_transient = step.axes == pass_.axes;
      const auto vacant = std::ranges::find_if(holders, [&](int holder) {
        const bool is_dead = last_use[holder] < i || (last_use[holder] == i && step.kind == Step::Kind::FUNCTION);
        return is_transient && is_dead && pass_.slots[holder].element_byte_size == result.element_byte_size;
      });
      if (vacant != holders.end()) {
        result.byte_off = pass_.slots[std::exchange(*vacant, step.slots[0])].byte_off;
        continue;
      }
      const int64_t count =
          1 + (pass_.tile.row_size - 1) * result.row_stride + (pass_.tile.col_size - 1) * result.col_stride;
      result.byte_off = tiles.add(count * result.element_byte_size);
      if (is_transient) holders.push_back(step.slots[0]);
    }
    pass_.tiles_byte_size = tiles.byte_size();
  }

  std::vector<Instruction> body_;
  const std::vector<int>& local_arguments_;
  std::vector<std::vector<int>> users_;  ///< once for each use
  std::vector<int> slots_;               ///< for each instruction that has been translated, its result
  std::vector<bool> is_live_;
  Pass pass_;
};

/// Whether the pass is one step, which uses no tile of the frame and would go in the same order with larger tiles.
bool is_one_sweep(const Pass& pass, const Dims& block) {
  if (pass.steps.size() != 1) return false;
  const Step& step = pass.steps[0];
  const auto is_tiled = [&](int slot) {
    if (pass.slots[slot].col_stride <= 1) return pass.slots[slot].home == Slot::Home::FRAME;
    return step.kind != Step::Kind::CHAIN || pass.tile.col_size < block[pass.col_axis];
  };
  return (step.kind == Step::Kind::CHAIN || step.kind == Step::Kind::FUNCTION) &&
         std::ranges::none_of(step.slots, is_tiled);
}

}  // namespace

Pass make_pass(const fusion::Loop& loop, const std::vector<int>& sinks, const Dims& block,
               const std::vector<int>& local_arguments) {
  Pass pass = PassBuilder(loop, sinks, local_arguments).build(block, kTileSize);
  if (!is_one_sweep(pass, block)) return pass;
  pass = PassBuilder(loop, sinks, local_arguments).build(block, kLargeTileSize);
  if (is_one_sweep(pass, block)) pass.tiles_byte_size = 0;
  return pass;
}

std::vector<int> stores_of(const fusion::Loop& loop) {
  std::vector<int> stores;
  for (int id = 0; id < std::ssize(loop.body); ++id) {
    if (loop.body[id].opcode == Opcode::STORE) stores.push_back(id);
  }
  return stores;
}

size_t crossing_axis(const Instruction& access, size_t col_axis) {
  if (access.argument < 0 || access.strides.empty() || access.strides[col_axis] <= 1) return kMaxRank;
  const auto found = std::ranges::find(access.strides, 1);
  return found == access.strides.end() ? kMaxRank : found - access.strides.begin();
}

}  // namespace opgraph::simd
