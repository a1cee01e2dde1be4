#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "engines/simd/families.h"
#include "engines/simd/view.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

constexpr int64_t kScatterChunkSize = 512;
constexpr double kUpdatesPerTime = 500;

template <class T>
T combined(ScatterMode mode, T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (mode) {
    case ScatterMode::ADD:
      return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
    case ScatterMode::MUL:
      return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
    case ScatterMode::MIN:
      return std::isnan(old) || old < update ? old : update;
    case ScatterMode::MAX:
      return std::isnan(old) || old > update ? old : update;
    default:
      return update;
  }
}

/// Puts the updates into a Y of an arithmetic type. One thread has all the updates that differ along the axis alone, so
/// they land in order.
class ScatterJob final : public Job {
 public:
  ScatterJob(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, Array y)
      : axis_(node.get<size_t>("axis")),
        mode_(node.get<ScatterMode>("mode")),
        y_axis_size_(piece[node.outputs[0]].dims[axis_]),
        y_(std::move(y)),
        y_axis_stride_(std::exchange(y_.strides[axis_], 0)),
        index_(sequence.add_input(piece[node.input("INDEX")])),
        updates_(sequence.add_input(piece[node.input("UPDATES")])) {
    const Dims& dims = piece[node.input("UPDATES")].dims;
    col_axis_ = axis_;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] > 1 && (dims[col_axis_] == 1 || updates_.strides[axis] < updates_.strides[col_axis_]))
        col_axis_ = axis;
    }
    lines_ = {dims, Dims(dims.size(), 1)};
    lines_.block[col_axis_] = std::min(dims[col_axis_], kScatterChunkSize);
    lines_.block[axis_] = dims[axis_];
    work_ = {lines_.count(), task_count_for(lines_.count(), static_cast<double>(volume(dims)) / kUpdatesPerTime)};
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    work_.run(scratch, [&](const Task& task) {
      for (int64_t i = task.begin; i < task.end; ++i) {
        const Box box = lines_.box(i);
        Position position = box.begin;
        for (; position[axis_] < box.size[axis_]; position[axis_] += col_axis_ == axis_ ? kScatterChunkSize : 1) {
          const int64_t count =
              std::min(box.begin[col_axis_] + box.size[col_axis_] - position[col_axis_], kScatterChunkSize);
          with_arithmetic_type(y_.type, [&]<class T>(T) { put<T>(arguments, position, count); });
        }
      }
    });
  }

 private:
  /// Of `count` updates along the column axis.
  template <class T>
  void put(Arguments arguments, const Position& position, int64_t count) const {
    const auto read = [&](const Array& array, DataType type, void* to_ptr) {
      const View from = {array.type, arguments[array.argument], dot(position, array.strides), 0,
                         array.strides[col_axis_]};
      transfer({type, to_ptr}, from, {1, count});
    };
    int64_t indices[kScatterChunkSize];
    T updates[kScatterChunkSize];
    read(index_, DataType::INT64, indices);
    read(updates_, y_.type, updates);
    T* y_ptr = static_cast<T*>(arguments[y_.argument]) + dot(position, y_.strides);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = indices[i] + (indices[i] < 0 ? y_axis_size_ : 0);
      if (index < 0 || index >= y_axis_size_) continue;
      T& y = y_ptr[index * y_axis_stride_ + i * y_.strides[col_axis_]];
      y = combined(mode_, y, updates[i]);
    }
  }

  size_t axis_;
  size_t col_axis_;
  ScatterMode mode_;
  int64_t y_axis_size_;
  Array y_;  ///< with no stride along the axis
  int64_t y_axis_stride_;
  Array index_;
  Array updates_;
  Tiling lines_;
  Work work_;
};

}  // namespace

plan::Offer offer_scatter(const ir::Graph& piece, const ir::Node& node, const Device& device) {
  decline_unless(piece.nodes.size() == 1, node.label(), " takes in no other node");

  const double update_time = static_cast<double>(volume(piece[node.input("UPDATES")].dims)) / kUpdatesPerTime;
  return {.label = "scatter", .time = plan::estimate(piece, device) + update_time / device.core_count};
}

void add_scatter(Sequence& sequence, const ir::Graph& piece, const ir::Node& node) {
  const ir::Value& y = piece[node.outputs[0]];
  const bool is_direct = y.type == node.compute_type;
  const Array target = is_direct ? array_of(y) : sequence.add_temporary(node.compute_type, y.dims, order_of(y.strides));
  sequence.add_copy(y.dims, sequence.add_input(piece[node.input("X")]), target);
  sequence.add(std::make_unique<ScatterJob>(sequence, piece, node, target));
  if (!is_direct) sequence.add_copy(y.dims, target, array_of(y));
}

}  // namespace opgraph::simd
