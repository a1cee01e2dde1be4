#include "engines/simd/winograd.h"

#include <algorithm>

#include "engines/simd/contraction.h"
#include "engines/simd/panels.h"
#include "engines/simd/program.h"
#include "fusion/shape.h"

namespace opgraph::simd {
namespace {

using Coefficients = std::vector<std::vector<double>>;

/// The transforms make and take 4 by 4 planes. Each row's entries are of one magnitude, and one is positive.
constexpr int64_t kSide = 4;
constexpr int64_t kPlaneCount = kSide * kSide;
const Coefficients kInputTransform = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
const Coefficients kFilterTransform = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
const Coefficients kOutputTransform = {{1, 1, 1, 0}, {0, 1, -1, -1}};

/// Squares that go through the products together.
constexpr int64_t kMostSquares = 48;

/// A small matrix whose entries are arrays.
struct Grid {
  Array first;
  int64_t row_stride;
  int64_t col_stride;
};

/// Builds the loop `to = T from T'`.
class TransformLoop {
 public:
  TransformLoop(const Dims& extents, const Coefficients& t, const Grid& from, const Grid& to)
      : loop_{.extents = extents} {
    const auto in_size = std::ssize(t[0]);
    std::vector<std::vector<int>> in_cols(in_size);
    for (int64_t i = 0; i < in_size * in_size; ++i)
      in_cols[i % in_size].push_back(emit(entry(fusion::Opcode::LOAD, from, i / in_size, i % in_size)));
    for (int64_t row_idx = 0; row_idx < std::ssize(t); ++row_idx) {
      std::vector<int> row(in_size);
      for (int64_t i = 0; i < in_size; ++i) row[i] = combination(t[row_idx], in_cols[i]);
      for (int64_t col_idx = 0; col_idx < std::ssize(t); ++col_idx) {
        fusion::Instruction store = entry(fusion::Opcode::STORE, to, row_idx, col_idx);
        store.operands = {combination(t[col_idx], row)};
        emit(std::move(store));
      }
    }
  }

  const fusion::Loop& loop() const { return loop_; }

 private:
  fusion::Instruction entry(fusion::Opcode opcode, const Grid& grid, int64_t row_idx, int64_t col_idx) const {
    fusion::Instruction instruction = access(opcode, loop_.extents, grid.first);
    instruction.offset += row_idx * grid.row_stride + col_idx * grid.col_stride;
    return instruction;
  }

  int emit(fusion::Instruction instruction) {
    loop_.body.push_back(std::move(instruction));
    return static_cast<int>(loop_.body.size()) - 1;
  }

  int apply(PointwiseMode mode, int a, int b) {
    return emit({.opcode = fusion::Opcode::APPLY,
                 .operands = {a, b},
                 .axes = fusion::long_axes(loop_.extents),
                 .pointwise = mode});
  }

  int combination(const std::vector<double>& factors, const std::vector<int>& terms) {
    const size_t first = std::ranges::max_element(factors) - factors.begin();
    int sum = terms[first];
    for (size_t i = 0; i < terms.size(); ++i) {
      if (i != first && factors[i] != 0)
        sum = apply(factors[i] > 0 ? PointwiseMode::ADD : PointwiseMode::SUB, sum, terms[i]);
    }
    if (factors[first] == 1) return sum;
    return apply(PointwiseMode::MUL, sum,
                 emit({.opcode = fusion::Opcode::CONSTANT, .constant = Scalar::of(DataType::FLOAT, factors[first])}));
  }

  fusion::Loop loop_;
};

/// Over [N, rows of squares, columns of squares].
Tiling square_blocks(int64_t batch_size, int64_t height, int64_t width) {
  const Dims extents = {batch_size, ceil_div(height, 2), ceil_div(width, 2)};
  return {extents, consecutive_block(extents, kMostSquares, kProductRowSize)};
}

Dims appended(Dims dims, int64_t last) {
  dims.push_back(last);
  return dims;
}

class WinogradJob final : public Job {
 public:
  /// `filters` has a plane of panels for each of the products.
  WinogradJob(const Winograd& problem, const Array& filters)
      : x_argument_(problem.x.argument),
        filters_argument_(filters.argument),
        in_size_(problem.in_channel_size),
        out_dims_(problem.epilogue.extents),
        blocks_(square_blocks(out_dims_[0], out_dims_[1], out_dims_[2])) {
    const int64_t out_size = out_dims_[3];
    const Dims& block = blocks_.block;
    const double time = static_cast<double>(volume(out_dims_) * in_size_) * 4 / kProductsPerTime;
    work_ = {blocks_.count(), task_count_for(blocks_.count(), time) > 1 ? blocks_.count() : 1};
    Arena& arena = work_.thread_arena;
    epilogue_ =
        Epilogue(problem.epilogue, DataType::FLOAT, {block[0], 2 * block[1], 2 * block[2], out_size}, out_size, arena);
    const Grid inputs = add_planes(kInputs, in_size_, inputs_byte_off_);
    const Grid products = add_planes(kProducts, out_size, products_byte_off_);
    inputs_plane_stride_ = inputs.col_stride;
    products_plane_stride_ = products.col_stride;
    row_offs_ = offset_table({volume(block)}, {in_size_});

    const Dims& x = problem.x.strides;
    const int64_t x_off = problem.x.offset + problem.windows[0].in_begin * x[2] + problem.windows[1].in_begin * x[3];
    const Grid image = {{kImage, DataType::FLOAT, {x[0], 2 * x[2], 2 * x[3], x[1]}, x_off}, x[2], x[3]};
    const Dims& y = epilogue_.sums_strides();
    const Grid sums = {{kSums, DataType::FLOAT, {y[0], 2 * y[1], 2 * y[2], 1}}, y[1], y[2]};
    input_pass_ = transform_pass(in_size_, kInputTransform, image, inputs);
    output_pass_ = transform_pass(out_size, kOutputTransform, products, sums);
    frame_byte_off_ = arena.add(std::max(input_pass_.frame_byte_size(), output_pass_.frame_byte_size()));
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    work_.run(scratch, [&](const Task& task) {
      for (int64_t i = task.begin; i < task.end; ++i) run_block(blocks_.box(i), arguments, task);
    });
  }

 private:
  /// The arguments of the two passes.
  enum Buffer : int8_t { kImage, kInputs, kProducts, kSums };

  /// Planes are an odd number of cache lines apart, so that their entries fall into different sets.
  Grid add_planes(Buffer buffer, int64_t channel_size, int64_t& byte_off) {
    const Dims dims = appended(blocks_.block, channel_size);
    const int64_t plane_stride = (ceil_div(volume(dims), 16) | 1) * 16;
    byte_off = work_.thread_arena.add_floats(kPlaneCount * plane_stride);
    return {{buffer, DataType::FLOAT, row_major_strides(dims)}, kSide * plane_stride, plane_stride};
  }

  Pass transform_pass(int64_t channel_size, const Coefficients& t, const Grid& from, const Grid& to) const {
    const TransformLoop transform(appended(blocks_.extents, channel_size), t, from, to);
    return make_pass(transform.loop(), stores_of(transform.loop()), appended(blocks_.block, channel_size),
                     {kInputs, kProducts, kSums});
  }

  void run_block(Box box, Arguments arguments, const Task& task) const {
    auto* inputs_ptr = at<float>(task.scratch, inputs_byte_off_);
    auto* products_ptr = at<float>(task.scratch, products_byte_off_);
    void* const buffers[] = {arguments[x_argument_], inputs_ptr, products_ptr, epilogue_.sums(task)};
    const int64_t out_size = out_dims_[3];
    box.size[3] = in_size_;
    input_pass_.run(box, buffers, task.scratch + frame_byte_off_);
    for (int64_t i = 0; i < kPlaneCount; ++i) {
      const Panels filters = {DataType::FLOAT,
                              static_cast<float*>(arguments[filters_argument_]) + i * in_size_ * out_size, in_size_};
      multiply(products_ptr + i * products_plane_stride_, inputs_ptr + i * inputs_plane_stride_, filters,
               box.size[0] * box.size[1] * box.size[2]);
    }
    box.size[3] = out_size;
    output_pass_.run(box, buffers, task.scratch + frame_byte_off_);

    for (const size_t axis : {1, 2}) {
      box.begin[axis] *= 2;
      box.size[axis] = std::min(2 * box.size[axis], out_dims_[axis] - box.begin[axis]);
    }
    epilogue_.run(box, arguments, task);
  }

  /// A panel at a time, which then stays in the first-level cache.
  void multiply(float* c_ptr, const float* a_ptr, const Panels& b, int64_t row_size) const {
    for (int64_t col_idx = 0; col_idx < out_dims_[3]; col_idx += b.panel_size) {
      primitives().product(DataType::FLOAT)({.shape = {row_size, b.panel_size},
                                             .run_count = 1,
                                             .run_size = in_size_,
                                             .a_ptr = a_ptr,
                                             .a_row_offs = row_offs_.data(),
                                             .a_run_offs = row_offs_.data(),
                                             .a_depth_stride = 1,
                                             .b_ptr = b.from(0, col_idx).address(),
                                             .b_depth_stride = b.panel_size,
                                             .b_panel_stride = b.panel_stride(),
                                             .c_ptr = c_ptr + col_idx,
                                             .c_row_stride = out_dims_[3],
                                             .should_add = false});
    }
  }

  int x_argument_;
  int filters_argument_;
  int64_t in_size_;
  Dims out_dims_;
  Tiling blocks_;
  Work work_;
  Pass input_pass_;
  Pass output_pass_;
  Epilogue epilogue_;
  Dims row_offs_;
  int64_t inputs_plane_stride_ = 0;
  int64_t products_plane_stride_ = 0;
  int64_t inputs_byte_off_ = 0;
  int64_t products_byte_off_ = 0;
  int64_t frame_byte_off_ = 0;
};

}  // namespace

bool suits_winograd(const Windows& windows, int64_t out_channel_size) {
  const auto is_plain = [](const Window& window) {
    return window.tap_size == 3 && window.in_step == 1 && window.in_tap_step == 1 && window.out_step == 1;
  };
  return windows.size() == 2 && std::ranges::all_of(windows, is_plain) &&
         out_channel_size % primitives().panel_size(DataType::FLOAT) == 0;
}

Windows whole_squares(Windows windows) {
  for (Window& window : windows) window.out_size = round_up(window.out_size, 2);
  return windows;
}

double winograd_time(const Dims& out_dims, int64_t in_channel_size, const Device& device) {
  const Tiling blocks = square_blocks(out_dims[0], out_dims[2], out_dims[3]);
  const auto filter_size = static_cast<double>(kPlaneCount * in_channel_size * out_dims[1]);
  const auto square_count = static_cast<double>(volume(blocks.extents));
  const double efficiency = contraction_efficiency(DataType::FLOAT, volume(blocks.block), out_dims[1], in_channel_size);
  const double product_time = 2 * square_count * filter_size / efficiency / device.float_operations_per_time;
  // The planes are written and read, mostly in the cache. The filters are made from memory.
  const double moved_size =
      square_count * static_cast<double>(kPlaneCount * (in_channel_size + out_dims[1])) / 2 + 2 * filter_size;
  const double idleness =
      static_cast<double>(round_up(blocks.count(), device.core_count)) / static_cast<double>(blocks.count());
  return 3 * device.launch_time + product_time * idleness + moved_size * sizeof(float) / device.bytes_per_time;
}

void add_winograd(Sequence& sequence, const Winograd& problem) {
  const int64_t in_size = problem.in_channel_size;
  const int64_t out_size = problem.epilogue.extents[3];
  const int64_t panel_size = primitives().panel_size(DataType::FLOAT);
  const Dims panel_dims = {out_size / panel_size, in_size, panel_size};
  Array filters = sequence.add_temporary(DataType::FLOAT, {kPlaneCount * in_size * out_size}, {0});
  filters.strides = row_major_strides(panel_dims);

  const Dims& w = problem.w.strides;
  const Window& down = problem.windows[0];
  const Window& across = problem.windows[1];
  const Grid taps = {{problem.w.argument,
                      problem.w.type,
                      {panel_size * w[0], w[1], w[0]},
                      down.w_begin * w[2] + across.w_begin * w[3]},
                     down.w_tap_step * w[2],
                     across.w_tap_step * w[3]};
  const Grid planes = {filters, kSide * in_size * out_size, in_size * out_size};
  sequence.add(std::make_unique<Program>(TransformLoop(panel_dims, kFilterTransform, taps, planes).loop()));
  sequence.add(std::make_unique<WinogradJob>(problem, filters));
}

}  // namespace opgraph::simd
