#include "engines/simd/pass.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "engines/simd/random_stream.h"

namespace opgraph::simd {
namespace {

constexpr size_t kMostTiles = 6;

class Sweep {
 public:
  Sweep(const Pass& pass, const Box& box, void* const* arguments, std::byte* frame)
      : pass_(pass), box_(box), bindings_(at<Binding>(frame, pass.tiles_byte_size)) {
    for (size_t i = 0; i < pass.slots.size(); ++i) {
      const Slot& slot = pass.slots[i];
      Binding& binding = bindings_[i];
      if (slot.home == Slot::Home::FRAME) {
        binding = {frame + slot.byte_off, 0, 0, 0};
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

  void run_tile(Shape shape) {
    for (const Step& step : pass_.steps) {
      const uint64_t axes = step.axes;
      if (!is_first_ && (axes & moved_) == 0) continue;
      run_step(step, {(axes >> pass_.row_axis & 1) != 0 ? shape.row_size : 1,
                      (axes >> pass_.col_axis & 1) != 0 ? shape.col_size : 1});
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
      case Step::Kind::CHAIN:
        return run_chain(step, shape);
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

  Tile tile(int slot_idx) const {
    const View slot = view(slot_idx);
    return {static_cast<std::byte*>(slot.base) + slot.offset * pass_.slots[slot_idx].element_byte_size, slot.row_stride,
            slot.col_stride};
  }

  Tile bytes_of(const Prefetch& prefetch, Shape shape) const {
    const Slot& slot = pass_.slots[prefetch.slot];
    // Of a tile that is adjacent down its columns, row i fetches the line of every 16th column from the i-th on.
    const int64_t col_byte_stride = slot.col_stride * slot.element_byte_size;
    if (slot.col_stride != 1) return {tile(prefetch.slot).ptr, col_byte_stride, col_byte_stride};
    const int step = static_cast<int>(slot.element_byte_size) / prefetch.part_count;
    return {static_cast<std::byte*>(tile(prefetch.slot).ptr) + prefetch.part_idx * shape.col_size * step,
            slot.row_stride * slot.element_byte_size, step};
  }

  void call(const Step& step, Shape shape) const {
    Tile tiles[kMostTiles];
    const std::span used(tiles, step.slots.size());
    std::ranges::transform(step.slots, tiles, [&](int slot_idx) { return tile(slot_idx); });
    if (shape.row_size > 1 && join_rows(used, shape)) shape = {1, shape.row_size * shape.col_size};
    if (step.prefetches.empty()) return step.function(tiles, shape, nullptr);
    const Ahead ahead = {bytes_of(step.prefetches.front(), shape), bytes_of(step.prefetches.back(), shape)};
    step.function(tiles, shape, &ahead);
  }

  void run_chain(const Step& step, Shape shape) const {
    Tile tiles[kMostLinks];
    Tile* end = std::ranges::transform(step.slots, tiles, [&](int slot_idx) { return tile(slot_idx); }).out;
    if (shape.row_size > 1 && join_rows({tiles, end}, shape)) shape = {1, shape.row_size * shape.col_size};
    // From the back, the tiles make room for those of the prefetches.
    for (size_t i = step.links.size(), left = step.prefetches.size(); left > 0;) {
      --i;
      tiles[i] = step.links[i].kind == Link::FETCH ? bytes_of(step.prefetches[--left], shape) : *--end;
    }
    primitives().run_chain({shape, static_cast<int>(step.links.size()), step.links.data(), tiles});
  }

  /// Whether the rows follow one another in every tile. If so the tiles are restated as one long row.
  static bool join_rows(std::span<Tile> tiles, Shape shape) {
    for (const Tile& tile : tiles) {
      if (shape.col_size == 1 ? tile.row_stride > 1 : tile.row_stride != tile.col_stride * shape.col_size) return false;
    }
    for (Tile& tile : tiles) tile.col_stride = shape.col_size == 1 ? tile.row_stride : tile.col_stride;
    return true;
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

  /// `to` and `from` have one type, `shifts` are INT64 and `guards` INT32.
  static void gather(const View& to, const View& from, const View& shifts, const View& guards, Shape shape) {
    const int bits = bit_size(to.type);
    const auto gather_row = bits == 32   ? gather_words<uint32_t>
                            : bits == 16 ? gather_words<uint16_t>
                            : bits == 8  ? gather_words<uint8_t>
                            : bits == 64 ? gather_words<uint64_t>
                                         : gather_bits;
    for (int64_t i = 0; i < shape.row_size; ++i) {
      gather_row(to.from(i, 0), from.from(i, 0), shifts.from(i, 0), guards.from(i, 0), shape.col_size);
    }
  }

  template <class Word>
  static void gather_words(View to, View from, View shifts, View guards, int64_t count) {
    Word* to_ptr = &element<Word>(to, 0, 0);
    const auto source = [&](int64_t i) {
      return static_cast<const Word*>(from.base) + (from.from(0, i).offset + element<int64_t>(shifts, 0, i));
    };
    if (guards.col_stride == 0 && element<int32_t>(guards, 0, 0) == 0) {
      std::fill_n(to_ptr, count, 0);
      return;
    }
    if (shifts.col_stride == 0 && guards.col_stride == 0 && from.col_stride == 1) {
      std::memcpy(to_ptr, source(0), count * sizeof(Word));
      return;
    }
    for (int64_t i = 0; i < count; ++i) to_ptr[i] = element<int32_t>(guards, 0, i) != 0 ? *source(i) : 0;
  }

  static void gather_bits(View to, View from, View shifts, View guards, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t from_off = from.from(0, i).offset + element<int64_t>(shifts, 0, i);
      const uint64_t bits = element<int32_t>(guards, 0, i) != 0 ? load_bits(from.type, from.base, from_off) : 0;
      store_bits(to.type, to.base, to.offset + i, bits);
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
