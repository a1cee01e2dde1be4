#include "engines/simd/contraction.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/parallel.h"
#include "engines/simd/panels.h"

namespace opgraph::simd {
namespace {

constexpr int64_t kMostDepthSize = 512;
/// Sums in a tile. If B must be packed anew for each tile, a tall one spreads that cost.
constexpr int64_t kSmallTileSize = 16 * 1024;
constexpr int64_t kTallTileRowSize = 768;
constexpr int64_t kLeastColSize = 64;
/// With no more rows than this, packing B would cost more than it saves.
constexpr int64_t kFewRows = 12;
constexpr int64_t kMostColSize = 1024;

/// A packed block of B takes a quarter of the second-level cache.
int64_t packed_byte_size() {
  static const int64_t size = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 4, 128 * 1024, 512 * 1024);
  return size;
}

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
  explicit ContractionJob(Contraction contraction)
      : type_(contraction.type),
        batch_rank_(contraction.batch_rank),
        col_axis_(contraction.epilogue.extents.size() - 1) {
    merge_depth(contraction);
    a_ = take_runs(contraction.a, contraction.depth);
    b_ = take_runs(contraction.b, contraction.depth);
    depth_.extents = {static_cast<int64_t>(a_.run_offs.size()), contraction.depth.back()};
    const Dims& extents = contraction.epilogue.extents;
    method_ = choose_method(extents);
    const Dims block = choose_block(extents);

    cols_ = rows_ = {extents, extents};
    for (size_t axis = 0; axis <= col_axis_; ++axis) (is_row(axis) ? rows_ : cols_).block[axis] = block[axis];
    work_.item_count = cols_.count() * rows_.count();
    work_.task_count = task_count_for(work_.item_count, time(extents));
    if (work_.task_count > 1 && depth_.count() > 1) work_.task_count = work_.item_count;

    const int64_t col_capacity = round_up(block.back(), primitives().panel_size(type_));
    Arena& arena = work_.thread_arena;
    epilogue_ = Epilogue(std::move(contraction.epilogue), type_, block, col_capacity, arena);
    row_offs_byte_off_ = arena.add(volume(block) / block.back() * int64_t{sizeof(int64_t)});
    if (method_ != Method::DOTS) packed_byte_off_ = arena.add(byte_size(type_, volume(depth_.block) * col_capacity));
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    const auto body = [&](const Task& task) { run_task(task, arguments); };
    work_.run(scratch, std::cref(body));
  }

 private:
  enum class Method {
    PACKED,
    STREAMED,  ///< B has adjacent columns, and is read where it lies
    DOTS,      ///< B has a contiguous depth, and is read where it lies
  };

  struct Operand : Array {
    Dims run_offs;
    int64_t depth_stride = 0;
  };

  /// Leaves the operand with the strides of the epilogue's axes alone.
  Operand take_runs(Array array, const Dims& depth) const {
    const int64_t depth_stride = array.strides.back();
    Dims run_offs =
        offset_table({depth.begin(), depth.end() - 1}, {array.strides.begin() + col_axis_ + 1, array.strides.end()});
    array.strides.resize(col_axis_ + 1);
    return {std::move(array), std::move(run_offs), depth_stride};
  }

  bool is_row(size_t axis) const { return axis >= batch_rank_ && axis < col_axis_; }
  int64_t row_size(const Dims& extents) const { return volume({extents.begin() + batch_rank_, extents.end() - 1}); }

  /// Of one core. Reading B is as slow as multiplying it by a few rows.
  double time(const Dims& extents) const {
    const double share = std::max(1.0, 8.0 / static_cast<double>(row_size(extents)));
    return share * static_cast<double>(volume(extents)) * static_cast<double>(volume(depth_.extents) + 16) /
           kProductsPerTime;
  }

  Method choose_method(const Dims& extents) const {
    const bool has_few_rows = row_size(extents) <= kFewRows;
    if (depth_.extents[0] != 1 || depth_.extents[1] == 0) return Method::PACKED;
    const bool has_dots = type_ == DataType::FLOAT && a_.depth_stride == 1 && b_.depth_stride == 1 &&
                          primitives().dots(b_.type) != nullptr;
    if (has_dots && (has_few_rows || extents.back() <= 4)) return Method::DOTS;
    return has_few_rows && b_.type == type_ && b_.strides.back() == 1 ? Method::STREAMED : Method::PACKED;
  }

  /// Also cuts the depth.
  Dims choose_block(const Dims& extents) {
    const int64_t run_count = std::max<int64_t>(depth_.extents[0], 1);
    const int64_t run_size = std::max<int64_t>(depth_.extents[1], 1);
    const int64_t most_depth = method_ == Method::PACKED ? kMostDepthSize
                               : method_ == Method::DOTS ? run_size
                                                         : kStreamedDepthSize;
    depth_.block = {even_part(run_count, most_depth / run_size), even_part(run_size, most_depth, 16)};

    const int64_t panel_size = primitives().panel_size(type_);
    int64_t most_cols = kMostColSize;
    if (method_ == Method::PACKED)
      most_cols = std::min(most_cols, packed_byte_size() / byte_size(type_, volume(depth_.block)));
    int64_t most_rows = depth_.count() > 1
                            ? kTallTileRowSize
                            : std::max<int64_t>(kSmallTileSize / std::min(most_cols, extents.back()), 48);

    const int64_t wanted_count = task_count_for(INT64_MAX, time(extents));
    for (;;) {
      Dims block = consecutive_block({extents.begin() + batch_rank_, extents.end() - 1}, most_rows, kProductRowSize);
      block.insert(block.begin(), batch_rank_, 1);
      block.push_back(even_part(extents.back(), most_cols, panel_size));
      // Narrow tiles come first, since they pack nothing twice.
      const bool can_narrow = block.back() > std::max(panel_size, kLeastColSize);
      if (Tiling{extents, block}.count() >= wanted_count || (!can_narrow && row_size(block) <= 8 * kProductRowSize))
        return block;
      if (can_narrow) {
        most_cols = std::max(block.back() / 2, kLeastColSize);
      } else {
        most_rows = row_size(block) / 2 + kProductRowSize;
      }
    }
  }

  /// Tiles that share their columns follow one another, so that a block of B may serve for several.
  Box tile_at(int64_t index, int64_t row_tile_count) const {
    Box tile = cols_.box(index / row_tile_count);
    const Box rows = rows_.box(index % row_tile_count);
    for (size_t axis = batch_rank_; axis < col_axis_; ++axis) {
      tile.begin[axis] = rows.begin[axis];
      tile.size[axis] = rows.size[axis];
    }
    return tile;
  }

  /// Only the slowest of a tile's row axes can be cut short, so its rows are consecutive among the sums.
  int64_t* list_rows(const Box& tile, size_t axis, int64_t a_off, int64_t* a_row_offs) const {
    if (axis == col_axis_) return *a_row_offs = a_off, a_row_offs + 1;
    for (int64_t i = 0; i < tile.size[axis]; ++i)
      a_row_offs = list_rows(tile, axis + 1, a_off + i * a_.strides[axis], a_row_offs);
    return a_row_offs;
  }

  void run_task(const Task& task, Arguments arguments) const {
    const int64_t row_tile_count = rows_.count();
    auto* a_row_offs = at<int64_t>(task.scratch, row_offs_byte_off_);
    for (int64_t tile_idx = task.begin; tile_idx < task.end; ++tile_idx) {
      const Box tile = tile_at(tile_idx, row_tile_count);
      const int64_t* end = list_rows(tile, batch_rank_, a_.offset + dot(tile.begin, a_.strides), a_row_offs);
      const Product whole = {.shape = {end - a_row_offs, tile.size[col_axis_]},
                             .a_ptr = arguments[a_.argument],
                             .a_row_offs = a_row_offs,
                             .a_depth_stride = a_.depth_stride,
                             .c_ptr = epilogue_.sums(task),
                             .c_row_stride = epilogue_.sums_strides()[col_axis_ - 1]};
      const View b = {b_.type, arguments[b_.argument], b_.offset + dot(tile.begin, b_.strides), b_.depth_stride,
                      b_.strides.back()};
      if (method_ == Method::DOTS) {
        take_dots(whole, b);
      } else {
        const bool is_packed = depth_.count() == 1 && tile_idx > task.begin && tile_idx % row_tile_count > 0;
        multiply(whole, b, task.scratch + packed_byte_off_, is_packed);
      }
      epilogue_.run(tile, arguments, task);
    }
  }

  void take_dots(const Product& whole, const View& b) const {
    primitives().dots(b.type)({whole.shape, depth_.extents[1], static_cast<const float*>(whole.a_ptr), whole.a_row_offs,
                               b.address(), b.col_stride, static_cast<float*>(whole.c_ptr), whole.c_row_stride});
  }

  void multiply(Product product, const View& b, void* packed_ptr, bool is_packed) const {
    const void* a_ptr = product.a_ptr;
    const int64_t col_size = product.shape.col_size;
    const bool is_streamed =
        method_ == Method::STREAMED && byte_size(type_, col_size) % primitives().vector_byte_size() == 0;
    const int64_t block_count = depth_.count();
    if (block_count == 0) fill({type_, product.c_ptr, 0, product.c_row_stride}, {type_, 0}, product.shape);
    for (int64_t block_idx = 0; block_idx < block_count; ++block_idx) {
      const Box depth = depth_.box(block_idx);
      product.run_count = depth.size[0];
      product.run_size = depth.size[1];
      product.a_ptr = static_cast<const std::byte*>(a_ptr) + byte_size(type_, depth.begin[1] * a_.depth_stride);
      product.a_run_offs = &a_.run_offs[depth.begin[0]];
      product.should_add = block_idx > 0;
      const Panels panels = {type_, packed_ptr, product.run_count * product.run_size};
      if (!is_streamed && !is_packed) pack(panels, b.from(depth.begin[1], 0), depth, col_size);
      product.b_ptr = is_streamed ? b.from(depth.begin[1], 0).address() : packed_ptr;
      product.b_depth_stride = is_streamed ? b.row_stride : panels.panel_size;
      product.b_panel_stride = is_streamed ? panels.panel_size : panels.panel_stride();
      primitives().product(type_)(product);
    }
  }

  void pack(const Panels& panels, const View& b, const Box& depth, int64_t col_size) const {
    for (int64_t i = 0; i < depth.size[0]; ++i) {
      View run = b;
      run.offset += b_.run_offs[depth.begin[0] + i];
      panels.put(i * depth.size[1], 0, run, {depth.size[1], col_size});
    }
    panels.end_at(col_size);
  }

  DataType type_;
  size_t batch_rank_;
  size_t col_axis_;
  Operand a_;
  Operand b_;
  Method method_;
  Tiling depth_;  ///< of the runs, and of the elements in a run
  Tiling cols_;   ///< of the batches and columns
  Tiling rows_;
  Work work_;
  Epilogue epilogue_;
  int64_t row_offs_byte_off_ = 0;
  int64_t packed_byte_off_ = 0;
};

}  // namespace

std::unique_ptr<const Job> make_job(Contraction contraction) {
  return std::make_unique<ContractionJob>(std::move(contraction));
}

double contraction_efficiency(DataType type, int64_t row_size, int64_t col_size, int64_t depth_size) {
  const auto share = [](int64_t useful, int64_t all) { return static_cast<double>(useful) / static_cast<double>(all); };
  const int64_t lane_count = primitives().vector_byte_size() / byte_size(type);
  const double peak = (is_float(type) ? 1 : 0.4) * (primitives().vector_byte_size() > 16 ? 1 : 0.3);
  return peak * share(col_size, round_up(col_size, lane_count)) * share(row_size, row_size + 4) *
         share(depth_size, depth_size + 8);
}

}  // namespace opgraph::simd
