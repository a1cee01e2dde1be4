#include "engines/simd/pass.h"

#include <algorithm>
#include <cstring>

#include "engines/simd/random_stream.h"

namespace opgraph::simd {
namespace {

constexpr size_t kMostTiles = 6;

class Sweep {
 public:
  Sweep(const Pass& pass, const Box& box, void* const* arguments, std::byte* frame)
      : pass_(pass), box_(box), bindings_(at<Binding>(frame, 0)) {
    for (size_t i = 0; i < pass.slots.size(); ++i) {
      const Slot& slot = pass.slots[i];
      Binding& binding = bindings_[i];
      if (slot.home == Slot::Home::FRAME) {
        binding = {frame + pass.tiles_byte_off + slot.byte_off, 0, 0, 0};
      } else if (slot.home == Slot::Home::CONSTANT) {
        binding = {reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&slot.bits)), 0, 0, 0};
      } else {
        binding = {slot.home == Slot::Home::NONE ? nullptr : static_cast<std::byte*>(arguments[slot.argument]),
                   slot.offset + (slot.home == Slot::Home::LOCAL ? 0 : dot(box.begin, slot.strides)), slot.row_stride,
                   slot.col_stride};
      }
    }
  }

  /// Visits the outer axes from `depth` on.
  void visit(size_t depth) {
    if (depth == pass_.outer_axes.size()) return visit_plane();
    const size_t axis = pass_.outer_axes[depth];
    for (int64_t i = 1; i < box_.size[axis]; ++i) {
      visit(depth + 1);
      move(axis, 1);
    }
    visit(depth + 1);
    if (box_.size[axis] > 1) move(axis, 1 - box_.size[axis]);
  }

 private:
  void move(size_t axis, int64_t distance) {
    for (size_t i = 0; i < pass_.slots.size(); ++i) {
      if (!pass_.slots[i].strides.empty()) bindings_[i].offset += distance * pass_.slots[i].strides[axis];
    }
    moved_ |= uint64_t{1} << axis;
  }

  void visit_plane() {
    const auto size = [&](size_t axis) { return axis == kMaxRank ? 1 : box_.size[axis]; };
    const Shape plane = {size(pass_.row_axis), size(pass_.col_axis)};
    for (row_idx_ = 0; row_idx_ < plane.row_size; row_idx_ += pass_.tile.row_size) {
      if (plane.row_size > pass_.tile.row_size) moved_ |= uint64_t{1} << pass_.row_axis;
      for (col_idx_ = 0; col_idx_ < plane.col_size; col_idx_ += pass_.tile.col_size) {
        if (plane.col_size > pass_.tile.col_size) moved_ |= uint64_t{1} << pass_.col_axis;
        run_tile({std::min(pass_.tile.row_size, plane.row_size - row_idx_),
                  std::min(pass_.tile.col_size, plane.col_size - col_idx_)});
      }
    }
  }

  void run_tile(Shape tile) {
    for (const Step& step : pass_.steps) {
      const uint64_t axes = step.axes;
      if (!is_first_ && (axes & moved_) == 0) continue;
      run_step(step, {(axes >> pass_.row_axis & 1) != 0 ? tile.row_size : 1,
                      (axes >> pass_.col_axis & 1) != 0 ? tile.col_size : 1});
    }
    is_first_ = false;
    moved_ = 0;
  }

  View view(int slot_idx) const {
    const Slot& slot = pass_.slots[slot_idx];
    const Binding& binding = bindings_[slot_idx];
    return {slot.type, binding.base, binding.offset + row_idx_ * binding.row_step + col_idx_ * binding.col_step,
            slot.row_stride, slot.col_stride};
  }

  void run_step(const Step& step, Shape shape) const {
    const auto operand = [&](size_t i) { return view(step.slots[i]); };
    switch (step.kind) {
      case Step::Kind::FUNCTION:
        return call(step, shape);
      case Step::Kind::TRANSFER:
        return transfer(operand(0), operand(1), shape);
      case Step::Kind::INDEX:
        return write_positions(operand(0), operand(1), shape);
      case Step::Kind::GATHER:
        return gather(operand(0), operand(1), operand(2), operand(3), shape);
      case Step::Kind::RANDOM:
        return draw(operand(0), operand(1), operand(2), operand(3), shape);
    }
  }

  /// A tile whose rows follow one another in every operand is passed as one long row.
  void call(const Step& step, Shape shape) const {
    Tile tiles[kMostTiles];
    const size_t count = step.slots.size();
    bool is_one_row = shape.row_size > 1;
    for (size_t i = 0; i < count; ++i) {
      const View slot = view(step.slots[i]);
      tiles[i] = {static_cast<std::byte*>(slot.base) + slot.offset * pass_.slots[step.slots[i]].element_byte_size,
                  slot.row_stride, slot.col_stride};
      is_one_row &= shape.col_size == 1 ? slot.row_stride <= 1 : slot.row_stride == slot.col_stride * shape.col_size;
    }
    if (!is_one_row) return step.function(tiles, shape);
    for (size_t i = 0; i < count && shape.col_size == 1; ++i) tiles[i].col_stride = tiles[i].row_stride;
    step.function(tiles, {1, shape.row_size * shape.col_size});
  }

  template <class T>
  static T& element(const View& view, int64_t row_idx, int64_t col_idx) {
    return static_cast<T*>(view.base)[view.from(row_idx, col_idx).offset];
  }

  static void write_positions(const View& to, const View& positions, Shape shape) {
    with_arithmetic_type(to.type, [=]<class T>(T) {
      for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
        T* to_ptr = &element<T>(to, row_idx, 0);
        for (int64_t i = 0; i < shape.col_size; ++i) to_ptr[i] = static_cast<T>(positions.from(row_idx, i).offset);
      }
    });
  }

  /// `shifts` are INT64 and `guards` BOOLEAN. Each run of columns with one shift and guard is moved at once.
  static void gather(const View& to, const View& from, const View& shifts, const View& guards, Shape shape) {
    const bool is_word = to.type == from.type && bit_size(to.type) == 32;
    for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
      const auto shift = [&](int64_t col_idx) { return element<int64_t>(shifts, row_idx, col_idx); };
      const auto guard = [&](int64_t col_idx) { return element<uint8_t>(guards, row_idx, col_idx) != 0; };
      for (int64_t begin = 0, end = 0; begin < shape.col_size; begin = end) {
        end = shifts.col_stride == 0 && guards.col_stride == 0 ? shape.col_size : begin + 1;
        while (end < shape.col_size && shift(end) == shift(begin) && guard(end) == guard(begin)) ++end;
        View source = from.from(row_idx, begin);
        source.offset += shift(begin);
        if (!guard(begin)) {
          fill(to.from(row_idx, begin), {to.type, 0}, {1, end - begin});
        } else if (is_word && end == begin + 1) {
          std::memcpy(&element<float>(to, row_idx, begin), &element<float>(source, 0, 0), sizeof(float));
        } else {
          transfer(to.from(row_idx, begin), source, {1, end - begin});
        }
      }
    }
  }

  static void draw(const View& to, const View& seeds, const View& offsets, const View& counters, Shape shape) {
    RandomStream stream;
    for (int64_t row_idx = 0; row_idx < shape.row_size; ++row_idx) {
      for (int64_t i = 0; i < shape.col_size; ++i) {
        element<float>(to, row_idx, i) =
            stream.uniform(element<int64_t>(seeds, row_idx, i), element<int64_t>(offsets, row_idx, i),
                           element<int64_t>(counters, row_idx, i));
      }
    }
  }

  const Pass& pass_;
  const Box& box_;
  Binding* bindings_;
  int64_t row_idx_ = 0;
  int64_t col_idx_ = 0;
  bool is_first_ = true;
  uint64_t moved_ = 0;  ///< the axes along which this tile differs from the one before
};

}  // namespace

void Pass::run(const Box& box, void* const* arguments, std::byte* frame) const {
  Sweep(*this, box, arguments, frame).visit(0);
}

}  // namespace opgraph::simd
