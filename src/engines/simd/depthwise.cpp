#include "engines/simd/depthwise.h"

#include <algorithm>
#include <utility>

namespace opgraph::simd {
namespace {

constexpr int64_t kDepthwiseTileSize = 8192;
constexpr int64_t kMostChannelSize = 256;

/// A tile is part of one line of the output. Padding is never materialised: taps that fall on it are left out.
class DepthwiseJob final : public Job {
 public:
  explicit DepthwiseJob(Depthwise depthwise) : problem_(std::move(depthwise)), line_axis_(problem_.windows.size()) {
    const Dims& extents = problem_.epilogue.extents;
    tiles_ = {extents, Dims(extents.size(), 1)};
    const int64_t channel_size = tiles_.block.back() = even_part(extents.back(), kMostChannelSize, 16);
    tiles_.block[line_axis_] = even_part(extents[line_axis_], kDepthwiseTileSize / channel_size, 8);

    if (line_axis_ > 1) ahead_off_ = problem_.windows[line_axis_ - 2].in_step * problem_.x.strides[line_axis_];
    int64_t tap_count = 1;
    for (const Window& window : problem_.windows) tap_count *= window.tap_size;
    const double time =
        static_cast<double>(volume(extents) * tap_count) * 2 / kProductsPerTime + arithmetic_time(problem_.epilogue);
    work_ = {tiles_.count(), task_count_for(tiles_.count(), time)};
    epilogue_ = Epilogue(problem_.epilogue, DataType::FLOAT, tiles_.block, channel_size, work_.thread_arena,
                         Epilogue::Fetching::OWN);
    x_offs_byte_off_ = work_.thread_arena.add(tap_count * int64_t{sizeof(int64_t)});
    w_offs_byte_off_ = work_.thread_arena.add(tap_count * int64_t{sizeof(int64_t)});
  }

  int64_t scratch_byte_size() const override { return work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    const auto body = [&](const Task& task) {
      for (int64_t tile_idx = task.begin; tile_idx < task.end; ++tile_idx)
        run_tile(tiles_.box(tile_idx), arguments, task);
    };
    work_.run(scratch, std::cref(body));
  }

 private:
  struct TapList {
    int64_t* x_offs;
    int64_t* w_offs;
    int64_t count = 0;
  };

  /// Appends the taps of one output that lie within X, going through the windows from `i` on.
  void list_taps(const Position& output, size_t i, int64_t x_off, int64_t w_off, TapList& list) const {
    if (i == problem_.windows.size()) {
      list.x_offs[list.count] = x_off;
      list.w_offs[list.count++] = w_off;
      return;
    }
    const Window& window = problem_.windows[i];
    for (int64_t tap_idx = 0; tap_idx < window.tap_size; ++tap_idx) {
      const int64_t x_idx = window.in_begin + output[i + 1] * window.in_step + tap_idx * window.in_tap_step;
      if (x_idx < 0 || x_idx >= problem_.x_dims[i + 2]) continue;
      list_taps(output, i + 1, x_off + x_idx * problem_.x.strides[i + 2],
                w_off + (window.w_begin + tap_idx * window.w_tap_step) * problem_.w.strides[i + 2], list);
    }
  }

  /// How many outputs of a line, from this one on, are known to have the same taps.
  int64_t alike_count(int64_t out_idx) const {
    const Window& window = problem_.windows.back();
    const int64_t first = window.in_begin + out_idx * window.in_step;
    const int64_t room = problem_.x_dims.back() - 1 - first - (window.tap_size - 1) * window.in_tap_step;
    return first < 0 || room < 0 ? 1 : room / window.in_step + 1;
  }

  void run_tile(const Box& tile, Arguments arguments, const Task& task) const {
    const int64_t channel_idx = tile.begin[line_axis_ + 1];
    const int64_t sums_row_stride = epilogue_.sums_strides()[line_axis_];
    Position output = tile.begin;
    for (int64_t done = 0; done < tile.size[line_axis_];) {
      output[line_axis_] = tile.begin[line_axis_] + done;
      TapList list = {at<int64_t>(task.scratch, x_offs_byte_off_), at<int64_t>(task.scratch, w_offs_byte_off_)};
      list_taps(output, 0, output[0] * problem_.x.strides[0] + channel_idx, channel_idx, list);
      const int64_t count = std::min(alike_count(output[line_axis_]), tile.size[line_axis_] - done);
      primitives().sum_taps({.shape = {count, tile.size[line_axis_ + 1]},
                             .tap_count = list.count,
                             .x_ptr = static_cast<const float*>(arguments[problem_.x.argument]),
                             .x_offs = list.x_offs,
                             .x_row_stride = problem_.windows.back().in_step * problem_.x.strides.back(),
                             .w_ptr = static_cast<const float*>(arguments[problem_.w.argument]),
                             .w_offs = list.w_offs,
                             .c_ptr = static_cast<float*>(epilogue_.sums(task)) + done * sums_row_stride,
                             .c_row_stride = sums_row_stride,
                             .ahead_off = list.count == 0 ? 0 : list.x_offs[list.count - 1] + ahead_off_});
      done += count;
    }
    epilogue_.run(tile, arguments, task);
  }

  Depthwise problem_;
  size_t line_axis_;
  int64_t ahead_off_ = 0;  ///< to the next line
  Tiling tiles_;
  Work work_;
  Epilogue epilogue_;
  int64_t x_offs_byte_off_ = 0;
  int64_t w_offs_byte_off_ = 0;
};

}  // namespace

std::unique_ptr<const Job> make_job(Depthwise depthwise) {
  return std::make_unique<DepthwiseJob>(std::move(depthwise));
}

}  // namespace opgraph::simd
