#include "engines/simd/winograd.h"

#include <algorithm>
#include <array>

#include "engines/simd/contraction.h"
#include "engines/simd/panels.h"
#include "engines/simd/program.h"
#include "fusion/shape.h"

namespace opgraph::simd {
namespace {

using Coefficients = std::array<double, 3>;

/// The transforms make and take 4 by 4 planes.
constexpr int64_t kSide = 4;
constexpr int64_t kPlaneCount = kSide * kSide;
/// Each row's entries are of one magnitude, and one is positive.
constexpr std::array<Coefficients, kSide> kFilterTransform = {
    {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};

/// Squares that go through the products together, and the output channels for which they do.
constexpr int64_t kMostSquares = 56;
constexpr int64_t kMostChannels = 64;

/// A small matrix whose entries are arrays.
struct Grid {
  Array first;
  int64_t row_stride;
  int64_t col_stride;
};

/// Builds the loop `to = T from T'`, where T is the filters' transform.
class TransformLoop {
 public:
  TransformLoop(const Dims& extents, const Grid& from, const Grid& to) : loop_{.extents = extents} {
    std::array<Terms, 3> in_cols;
    for (int i = 0; i < 9; ++i) in_cols[i % 3][i / 3] = emit(entry(fusion::Opcode::LOAD, from, i / 3, i % 3));
    for (int64_t row_idx = 0; row_idx < kSide; ++row_idx) {
      Terms row;
      for (int i = 0; i < 3; ++i) row[i] = combination(kFilterTransform[row_idx], in_cols[i]);
      for (int64_t col_idx = 0; col_idx < kSide; ++col_idx) {
        fusion::Instruction store = entry(fusion::Opcode::STORE, to, row_idx, col_idx);
        store.operands = {combination(kFilterTransform[col_idx], row)};
        emit(std::move(store));
      }
    }
  }

  const fusion::Loop& loop() const { return loop_; }

 private:
  using Terms = std::array<int, 3>;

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

  int combination(const Coefficients& factors, const Terms& terms) {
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

/// Over [N, rows of squares, columns of squares, output channels].
Tiling square_blocks(int64_t batch_size, int64_t height, int64_t width, int64_t channel_size) {
  Tiling blocks = {{batch_size, ceil_div(height, 2), ceil_div(width, 2)}, {}};
  blocks.block = consecutive_block(blocks.extents, kMostSquares, kProductRowSize);
  blocks.extents.push_back(channel_size);
  blocks.block.push_back(std::min(channel_size, kMostChannels));
  return blocks;
}

/// Calls `visit(square_idx, batch_idx, row_idx, col_idx)` for each square of a block, counting from its corner.
template <class Visit>
void for_each_square(const Box& box, Visit visit) {
  int64_t square_idx = 0;
  for (int64_t batch_idx = 0; batch_idx < box.size[0]; ++batch_idx) {
    for (int64_t row_idx = 0; row_idx < box.size[1]; ++row_idx) {
      for (int64_t col_idx = 0; col_idx < box.size[2]; ++col_idx) visit(square_idx++, batch_idx, row_idx, col_idx);
    }
  }
}

class WinogradJob final : public Job {
 public:
  /// `filters` has, for each panel of output channels, a panel for each plane.
  WinogradJob(const Winograd& problem, const Array& filters)
      : x_(problem.x),
        x_dims_(problem.x_dims),
        windows_(problem.windows),
        filters_argument_(filters.argument),
        out_dims_(problem.epilogue.extents),
        blocks_(square_blocks(out_dims_[0], out_dims_[1], out_dims_[2], out_dims_[3])),
        padding_(x_dims_[1]) {
    const Dims& block = blocks_.block;
    const double time = static_cast<double>(volume(out_dims_) * x_dims_[1]) * 4 / kProductsPerTime;
    work_ = {blocks_.count(), task_count_for(blocks_.count(), time) > 1 ? blocks_.count() : 1};
    epilogue_ = Epilogue(problem.epilogue, DataType::FLOAT, {block[0], 2 * block[1], 2 * block[2], block[3]}, block[3],
                         work_.thread_arena, Epilogue::Fetching::FORECAST);
    const int64_t square_count = volume(block) / block[3];
    inputs_ = add_planes(square_count * x_dims_[1]);
    products_ = add_planes(square_count * block[3]);
    row_offs_ = offset_table({square_count}, {x_dims_[1]});
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    work_.run(scratch, [&](const Task& task) {
      for (int64_t i = task.begin; i < task.end; ++i) {
        const Box box = blocks_.box(i);
        const bool has_inputs = box.begin[3] > 0 && (i > task.begin || task.follows_previous);
        if (!has_inputs) transform_inputs(box, arguments, task);
        multiply(box, arguments, task);
        transform_outputs(box, task);
        epilogue_.run(pixels_of(box), arguments, task);
      }
    });
  }

 private:
  /// In a thread's scratch. Each has a row of channels for each square.
  struct Planes {
    int64_t byte_off = 0;
    int64_t stride = 0;

    float* plane(const Task& task, int64_t plane_idx) const {
      return at<float>(task.scratch, byte_off) + plane_idx * stride;
    }
  };

  /// Planes are an odd number of cache lines apart, so that their entries fall into different sets.
  Planes add_planes(int64_t plane_size) {
    const int64_t stride = (ceil_div(plane_size, 16) | 1) * 16;
    return {work_.thread_arena.add_floats(kPlaneCount * stride), stride};
  }

  Box pixels_of(Box box) const {
    for (const size_t axis : {1, 2}) {
      box.begin[axis] *= 2;
      box.size[axis] = std::min(2 * box.size[axis], out_dims_[axis] - box.begin[axis]);
    }
    return box;
  }

  void transform_inputs(const Box& box, Arguments arguments, const Task& task) const {
    const float* x_ptr = static_cast<const float*>(arguments[x_.argument]) + x_.offset + box.begin[0] * x_.strides[0];
    for_each_square(box, [&](int64_t square_idx, int64_t batch_idx, int64_t row_idx, int64_t col_idx) {
      const float* x_ptrs[kPlaneCount];
      for (int64_t i = 0; i < kPlaneCount; ++i) {
        const int64_t y = windows_[0].in_begin + 2 * (box.begin[1] + row_idx) + i / kSide;
        const int64_t x = windows_[1].in_begin + 2 * (box.begin[2] + col_idx) + i % kSide;
        const bool is_inside = y >= 0 && y < x_dims_[2] && x >= 0 && x < x_dims_[3];
        x_ptrs[i] =
            is_inside ? x_ptr + batch_idx * x_.strides[0] + y * x_.strides[2] + x * x_.strides[3] : padding_.data();
      }
      primitives().transform_inputs(x_ptrs, inputs_.plane(task, 0) + row_offs_[square_idx], inputs_.stride, x_dims_[1]);
    });
  }

  /// The filters are read in order, and round again for the next squares.
  void multiply(const Box& box, Arguments arguments, const Task& task) const {
    const int64_t panel_size = primitives().panel_size(DataType::FLOAT);
    const int64_t panel_count = out_dims_[3] / panel_size * kPlaneCount;
    const Panels filters = {DataType::FLOAT, arguments[filters_argument_], x_dims_[1]};
    const Shape shape = {box.size[0] * box.size[1] * box.size[2], panel_size};
    const int64_t product_count = box.size[3] / panel_size * kPlaneCount;
    for (int64_t i = 0; i < product_count; ++i) {
      const int64_t panel_idx = box.begin[3] / panel_size * kPlaneCount + i;
      Forecaster forecaster;
      forecaster.add(filters.from(0, (panel_idx + 1) % panel_count * panel_size), {x_dims_[1], panel_size});
      if (i + 1 == product_count) epilogue_.forecast(pixels_of(box), arguments, forecaster);
      Forecast forecast = forecaster.during(DataType::FLOAT, shape, x_dims_[1]);
      primitives().product(DataType::FLOAT)(
          {.shape = shape,
           .run_count = 1,
           .run_size = x_dims_[1],
           .a_ptr = inputs_.plane(task, i % kPlaneCount),
           .a_row_offs = row_offs_.data(),
           .a_run_offs = row_offs_.data(),
           .a_depth_stride = 1,
           .b_ptr = filters.from(0, panel_idx * panel_size).address(),
           .b_depth_stride = panel_size,
           .b_panel_stride = filters.panel_stride(),
           .c_ptr = products_.plane(task, i % kPlaneCount) + i / kPlaneCount * panel_size,
           .c_row_stride = blocks_.block[3],
           .should_add = false,
           .forecast = &forecast});
    }
  }

  void transform_outputs(const Box& box, const Task& task) const {
    const Dims& y = epilogue_.sums_strides();
    for_each_square(box, [&](int64_t square_idx, int64_t batch_idx, int64_t row_idx, int64_t col_idx) {
      float* y_ptr =
          static_cast<float*>(epilogue_.sums(task)) + batch_idx * y[0] + 2 * (row_idx * y[1] + col_idx * y[2]);
      primitives().transform_outputs(products_.plane(task, 0) + square_idx * blocks_.block[3], products_.stride,
                                     {y_ptr, y[1], y[2]}, box.size[3]);
    });
  }

  Array x_;
  Dims x_dims_;
  Windows windows_;
  int filters_argument_;
  Dims out_dims_;
  Tiling blocks_;
  std::vector<float> padding_;  ///< a pixel of zeros
  Work work_;
  Epilogue epilogue_;
  Planes inputs_;
  Planes products_;
  Dims row_offs_;
};

}  // namespace

bool suits_winograd(const Windows& windows, int64_t out_channel_size) {
  const auto is_plain = [](const Window& window) {
    return window.tap_size == 3 && window.in_step == 1 && window.in_tap_step == 1 && window.out_step == 1;
  };
  return windows.size() == 2 && std::ranges::all_of(windows, is_plain) &&
         out_channel_size % primitives().panel_size(DataType::FLOAT) == 0;
}

double winograd_time(const Dims& out_dims, int64_t in_channel_size, const Device& device) {
  const Tiling blocks = square_blocks(out_dims[0], out_dims[2], out_dims[3], out_dims[1]);
  const auto filter_size = static_cast<double>(kPlaneCount * in_channel_size * out_dims[1]);
  const double square_count = static_cast<double>(volume(blocks.extents)) / static_cast<double>(out_dims[1]);
  const double efficiency =
      contraction_efficiency(DataType::FLOAT, volume(blocks.block) / blocks.block[3], out_dims[1], in_channel_size);
  const double product_time = 2 * square_count * filter_size / efficiency / device.float_operations_per_time;
  // The planes are written and read, mostly in the cache. The filters are made from memory.
  const double moved_size =
      square_count * static_cast<double>(kPlaneCount * (in_channel_size + out_dims[1])) / 2 + 2 * filter_size;
  const double idleness =
      static_cast<double>(round_up(blocks.count(), device.core_count)) / static_cast<double>(blocks.count());
  return 3 * device.launch_time + product_time * idleness + moved_size * sizeof(float) / device.bytes_per_time;
}

void add_winograd(Sequence& sequence, const Winograd& problem) {
  const int64_t in_size = problem.x_dims[1];
  const int64_t out_size = problem.epilogue.extents[3];
  const int64_t panel_size = primitives().panel_size(DataType::FLOAT);
  const Dims panel_dims = {out_size / panel_size, in_size, panel_size};
  const Dims& w = problem.w.strides;
  const Window& down = problem.windows[0];
  const Window& across = problem.windows[1];
  const Grid taps = {{problem.w.argument,
                      problem.w.type,
                      {panel_size * w[0], w[1], w[0]},
                      down.w_begin * w[2] + across.w_begin * w[3]},
                     down.w_tap_step * w[2],
                     across.w_tap_step * w[3]};
  const int64_t plane_stride = in_size * panel_size;
  const Array filters =
      sequence.add_derived(problem.w, DataType::FLOAT, {kPlaneCount * in_size * out_size}, {0}, [&](Array to) {
        to.strides = {kPlaneCount * plane_stride, panel_size, 1};
        return std::make_unique<Program>(
            TransformLoop(panel_dims, taps, {to, kSide * plane_stride, plane_stride}).loop());
      });
  sequence.add(std::make_unique<WinogradJob>(problem, filters));
}

}  // namespace opgraph::simd
