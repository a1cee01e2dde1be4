#include "engines/simd/contraction.h"

#include <algorithm>
#include <utility>

#include "engines/simd/blocks_of_b.h"

namespace opgraph::simd {
namespace {

/// With more rows than this, packing a constant B as the product goes takes too little time to be worth a copy of it.
constexpr int64_t kMostRowsForKeeping = 512;

/// Drops the depth's axes of size 1 and joins those that both operands treat as one. The last that is left, the run,
/// has no negative stride.
void merge_depth(Contraction& contraction) {
  const size_t rank = contraction.epilogue.extents.size();
  const Dims a_strides = contraction.a.strides;
  const Dims b_strides = contraction.b.strides;
  Dims& a = contraction.a.strides;
  Dims& b = contraction.b.strides;
  a.resize(rank);
  b.resize(rank);
  Dims merged;
  const auto append = [&](int64_t size, int64_t a_stride, int64_t b_stride) {
    if (!merged.empty() && a.back() == size * a_stride && b.back() == size * b_stride) {
      size *= merged.back();
      for (Dims* list : {&merged, &a, &b}) list->pop_back();
    }
    merged.push_back(size);
    a.push_back(a_stride);
    b.push_back(b_stride);
  };
  for (size_t i = 0; i < contraction.depth.size(); ++i) {
    if (contraction.depth[i] != 1) append(contraction.depth[i], a_strides[rank + i], b_strides[rank + i]);
  }
  if (merged.empty() || b.back() < 0) append(1, 1, 1);
  contraction.depth = std::move(merged);
}

class ContractionJob final : public Job {
 public:
  ContractionJob(Contraction contraction, Blocking blocking, BlocksOfB b)
      : type_(contraction.type),
        batch_rank_(contraction.batch_rank),
        col_axis_(contraction.epilogue.extents.size() - 1),
        a_(contraction.a, contraction.depth),
        b_(std::move(b)),
        blocking_(std::move(blocking)),
        row_tile_count_(blocking_.rows.count()),
        depth_count_(blocking_.depth.count()),
        work_{blocking_.tile_count(), blocking_.is_worth_threads ? blocking_.tile_count() : 1} {
    const Dims& block = blocking_.block;
    const int64_t col_capacity = round_up(block.back(), primitives().panel_size(type_));
    Arena& arena = work_.thread_arena;
    epilogue_ = Epilogue(std::move(contraction.epilogue), type_, block, col_capacity, arena,
                         blocking_.method == Method::PACKED ? Epilogue::Fetching::FORECAST : Epilogue::Fetching::OWN);
    row_offs_byte_off_ = arena.add(volume(block) / block.back() * int64_t{sizeof(int64_t)});
    if (blocking_.method != Method::DOTS && !b_.is_packed())
      packed_byte_off_ = arena.add(byte_size(type_, volume(blocking_.depth.block) * col_capacity));
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    const auto body = [&](const Task& task) {
      for (int64_t tile_idx = task.begin; tile_idx < task.end; ++tile_idx) run_tile(tile_idx, task, arguments);
    };
    work_.run(scratch, std::cref(body));
  }

 private:
  using Method = Blocking::Method;

  /// Tiles that share their columns follow one another, so that a block of B may serve for several.
  Box tile_at(int64_t tile_idx) const {
    Box tile = blocking_.cols.box(tile_idx / row_tile_count_);
    const Box rows = blocking_.rows.box(tile_idx % row_tile_count_);
    for (size_t axis = batch_rank_; axis < col_axis_; ++axis) {
      tile.begin[axis] = rows.begin[axis];
      tile.size[axis] = rows.size[axis];
    }
    return tile;
  }

  int64_t first_block_of(int64_t tile_idx) const { return tile_idx / row_tile_count_ * depth_count_; }

  /// Only the slowest of a tile's row axes can be cut short, so its rows are consecutive among the sums.
  int64_t* list_rows(const Box& tile, size_t axis, int64_t a_off, int64_t* a_row_offs) const {
    if (axis == col_axis_) return *a_row_offs = a_off, a_row_offs + 1;
    for (int64_t i = 0; i < tile.size[axis]; ++i)
      a_row_offs = list_rows(tile, axis + 1, a_off + i * a_.strides[axis], a_row_offs);
    return a_row_offs;
  }

  void run_tile(int64_t tile_idx, const Task& task, Arguments arguments) const {
    const Box tile = tile_at(tile_idx);
    auto* a_row_offs = at<int64_t>(task.scratch, row_offs_byte_off_);
    const int64_t* end = list_rows(tile, batch_rank_, a_.offset + dot(tile.begin, a_.strides), a_row_offs);
    const Product whole = {.shape = {end - a_row_offs, tile.size[col_axis_]},
                           .a_ptr = arguments[a_.argument],
                           .a_row_offs = a_row_offs,
                           .a_depth_stride = a_.depth_stride,
                           .c_ptr = epilogue_.sums(task),
                           .c_row_stride = epilogue_.sums_strides()[col_axis_ - 1]};
    const bool has_whole_vectors = byte_size(type_, whole.shape.col_size) % primitives().vector_byte_size() == 0;
    if (depth_count_ == 0) {
      fill({type_, whole.c_ptr, 0, whole.c_row_stride}, {type_, 0}, whole.shape);
    } else if (blocking_.method == Method::DOTS) {
      take_dots(whole, b_.unpacked(first_block_of(tile_idx), arguments));
    } else if (blocking_.method == Method::STREAMED && has_whole_vectors) {
      multiply_streamed(whole, b_.unpacked(first_block_of(tile_idx), arguments));
    } else {
      multiply_packed(whole, tile_idx, tile, task, arguments);
    }
    epilogue_.run(tile, arguments, task);
  }

  /// The product over one block of the depth, but for its B.
  Product part_of(Product product, const Box& depth) const {
    product.run_count = depth.size[0];
    product.run_size = depth.size[1];
    product.a_ptr = static_cast<const std::byte*>(product.a_ptr) + byte_size(type_, depth.begin[1] * a_.depth_stride);
    product.a_run_offs = &a_.run_offs[depth.begin[0]];
    product.should_add = depth.begin[0] + depth.begin[1] > 0;
    return product;
  }

  void take_dots(const Product& whole, const View& b) const {
    primitives().dots(b.type)({whole.shape, blocking_.depth.extents[1], static_cast<const float*>(whole.a_ptr),
                               whole.a_row_offs, b.address(), b.col_stride, static_cast<float*>(whole.c_ptr),
                               whole.c_row_stride});
  }

  void multiply_streamed(const Product& whole, const View& b) const {
    for (int64_t depth_idx = 0; depth_idx < depth_count_; ++depth_idx) {
      const Box depth = blocking_.depth.box(depth_idx);
      Product product = part_of(whole, depth);
      product.b_ptr = b.from(depth.begin[1], 0).address();
      product.b_depth_stride = b.row_stride;
      product.b_panel_stride = primitives().panel_size(type_);
      primitives().product(type_)(product);
    }
  }

  /// The next tile is nearly always this thread's too, so its first block is forecast.
  void multiply_packed(const Product& whole, int64_t tile_idx, const Box& tile, const Task& task,
                       Arguments arguments) const {
    const bool follows_in_column = (tile_idx > task.begin || task.follows_previous) && tile_idx % row_tile_count_ > 0;
    for (int64_t depth_idx = 0; depth_idx < depth_count_; ++depth_idx) {
      const int64_t block_idx = first_block_of(tile_idx) + depth_idx;
      void* packed_ptr = b_.is_packed() ? b_.packed(block_idx, arguments).address() : task.scratch + packed_byte_off_;
      if (!b_.is_packed() && !(follows_in_column && depth_count_ == 1)) b_.pack(block_idx, arguments, packed_ptr);

      Product product = part_of(whole, blocking_.depth.box(depth_idx));
      const Panels panels = {type_, packed_ptr, product.run_count * product.run_size};
      const bool is_last = depth_idx + 1 == depth_count_;
      const int64_t next_idx = is_last ? first_block_of(tile_idx + 1) : block_idx + 1;
      Forecaster forecaster;
      if (next_idx != block_idx && next_idx < b_.count()) b_.forecast(next_idx, arguments, forecaster);
      if (is_last) epilogue_.forecast(tile, arguments, forecaster);
      Forecast forecast = forecaster.during(type_, product.shape, panels.depth_size);

      product.b_ptr = packed_ptr;
      product.b_depth_stride = panels.panel_size;
      product.b_panel_stride = panels.panel_stride();
      product.forecast = &forecast;
      primitives().product(type_)(product);
    }
  }

  DataType type_;
  size_t batch_rank_;
  size_t col_axis_;
  RunOperand a_;
  BlocksOfB b_;
  Blocking blocking_;
  int64_t row_tile_count_;
  int64_t depth_count_;
  Work work_;
  Epilogue epilogue_;
  int64_t row_offs_byte_off_ = 0;
  int64_t packed_byte_off_ = 0;
};

/// Whether to keep a packed copy of a constant B. That of a narrow type would be several times its size.
bool is_worth_keeping(const Contraction& contraction, const Blocking& blocking) {
  if (blocking.method != Blocking::Method::PACKED || blocking.depth.count() == 0) return false;
  const Dims& extents = contraction.epilogue.extents;
  const Array& b = contraction.b;
  const bool is_slow_to_pack = b.strides.back() > 1 && b.strides[extents.size() - 1] > 1;
  const int64_t row_size = volume({extents.begin() + static_cast<int64_t>(contraction.batch_rank), extents.end() - 1});
  return is_slow_to_pack || (b.type == contraction.type && row_size <= kMostRowsForKeeping);
}

}  // namespace

void add_contraction(Sequence& sequence, Contraction contraction) {
  merge_depth(contraction);
  Blocking blocking = choose_blocking(contraction);
  BlocksOfB b(contraction, blocking);
  if (sequence.is_constant(contraction.b) && is_worth_keeping(contraction, blocking)) b.keep_packed(sequence);
  sequence.add(std::make_unique<ContractionJob>(std::move(contraction), std::move(blocking), std::move(b)));
}

double contraction_efficiency(DataType type, int64_t row_size, int64_t col_size, int64_t depth_size) {
  const auto share = [](int64_t useful, int64_t all) { return static_cast<double>(useful) / static_cast<double>(all); };
  const int64_t lane_count = primitives().vector_byte_size() / byte_size(type);
  const double peak = (is_float(type) ? 1 : 0.4) * (primitives().vector_byte_size() > 16 ? 1 : 0.3);
  return peak * share(col_size, round_up(col_size, lane_count)) * share(row_size, row_size + 4) *
         share(depth_size, depth_size + 8);
}

}  // namespace opgraph::simd
