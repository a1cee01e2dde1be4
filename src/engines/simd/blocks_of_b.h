// The right-hand side of a contraction, cut into blocks and packed.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "core/parallel.h"
#include "engines/simd/blocking.h"
#include "engines/simd/panels.h"

namespace opgraph::simd {

/// An operand whose strides are those of the epilogue's axes alone.
struct RunOperand : Array {
  Dims run_offs;
  int64_t depth_stride;

  RunOperand(const Array& array, const Dims& depth) : Array(array), depth_stride(array.strides.back()) {
    run_offs = offset_table({depth.begin(), depth.end() - 1}, {strides.end() - std::ssize(depth), strides.end()});
    strides.resize(strides.size() - depth.size());
  }
};

/// The parts of B that one product takes, numbered by their columns and then by their depth. As a job, it packs them
/// all, one after another.
class BlocksOfB final : public Job {
 public:
  BlocksOfB(const Contraction& contraction, const Blocking& blocking)
      : type_(contraction.type), b_(contraction.b, contraction.depth), cols_(blocking.cols), depth_(blocking.depth) {}

  int64_t count() const { return cols_.count() * depth_.count(); }
  bool is_packed() const { return packed_argument_ >= 0; }

  /// From now on the blocks are read from a packed copy.
  void keep_packed(Sequence& sequence) {
    packed_offs_ = {0};
    for (int64_t block_idx = 0; block_idx < count(); ++block_idx) {
      const auto [depth, corner, col_size] = block(block_idx, nullptr);
      const int64_t col_capacity = round_up(col_size, primitives().panel_size(type_));
      packed_offs_.push_back(packed_offs_.back() + depth.size[0] * depth.size[1] * col_capacity);
    }
    sequence.add_derived(b_, type_, {packed_offs_.back()}, {0}, [&](const Array& packed) {
      packed_argument_ = packed.argument;
      return std::make_unique<BlocksOfB>(*this);
    });
  }

  int64_t scratch_byte_size() const override { return 0; }

  void run(Arguments arguments, std::byte* /*scratch*/) const override {
    parallel_for(count(), [&](int64_t block_idx, int /*thread_idx*/) {
      pack(block_idx, arguments, packed(block_idx, arguments).address());
    });
  }

  /// With the depth down its rows.
  View unpacked(int64_t block_idx, Arguments arguments) const {
    return block(block_idx, arguments[b_.argument]).corner;
  }

  View packed(int64_t block_idx, Arguments arguments) const {
    return {type_, arguments[packed_argument_], packed_offs_[block_idx]};
  }

  void pack(int64_t block_idx, Arguments arguments, void* packed_ptr) const {
    const auto [depth, corner, col_size] = block(block_idx, arguments[b_.argument]);
    const Panels panels = {type_, packed_ptr, depth.size[0] * depth.size[1]};
    for (int64_t i = 0; i < depth.size[0]; ++i) {
      View run = corner;
      run.offset += b_.run_offs[depth.begin[0] + i];
      panels.put(i * depth.size[1], 0, run, {depth.size[1], col_size});
    }
    panels.end_at(col_size);
  }

  void forecast(int64_t block_idx, Arguments arguments, Forecaster& forecaster) const {
    if (is_packed())
      return forecaster.add(packed(block_idx, arguments), {1, packed_offs_[block_idx + 1] - packed_offs_[block_idx]});
    auto [depth, corner, col_size] = block(block_idx, arguments[b_.argument]);
    const auto [first, last] = std::ranges::minmax(std::span(b_.run_offs).subspan(depth.begin[0], depth.size[0]));
    corner.offset += first;
    if (last - first == (depth.size[0] - 1) * depth.size[1] * b_.depth_stride)
      forecaster.add(corner, {depth.size[0] * depth.size[1], col_size});
  }

 private:
  struct Block {
    Box depth;
    View corner;  ///< before the offset of a run is added
    int64_t col_size;
  };

  Block block(int64_t block_idx, void* b_ptr) const {
    const Box cols = cols_.box(block_idx / depth_.count());
    const Box depth = depth_.box(block_idx % depth_.count());
    const View b = {b_.type, b_ptr, b_.offset + dot(cols.begin, b_.strides), b_.depth_stride, b_.strides.back()};
    return {depth, b.from(depth.begin[1], 0), cols.size[b_.strides.size() - 1]};
  }

  DataType type_;
  RunOperand b_;
  Tiling cols_;
  Tiling depth_;
  int packed_argument_ = -1;
  Dims packed_offs_;
};

}  // namespace opgraph::simd
