#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "core/error.h"
#include "engines/nvrtc/matmul/contraction.h"
#include "engines/nvrtc/matmul/generators.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kTiledDepth = 16;
constexpr int64_t kTiledThreadCount = 256;

struct Tiling {
  int64_t row_size = 0;
  int64_t col_size = 0;
  int64_t thread_count = 0;
  int64_t thread_col_size = 0;
  int64_t tile_count = 0;
  int64_t split_depth_size = 0;  ///< the part of the sum that one block takes
  int64_t split_count = 0;
};

int64_t tile_side(int64_t size, int64_t limit) { return std::bit_ceil(static_cast<uint64_t>(std::min(size, limit))); }

Tiling choose_tiling(const Contraction& contraction, const plan::Target& target) {
  const Device& device = target.device;
  const int64_t m = size_of(contraction.result.row);
  const int64_t n = size_of(contraction.result.col);
  const int64_t k = size_of(contraction.a.depth);
  // Each size of tile is code of its own, so a dynamic target has few.
  Tiling tiling{.col_size = target.is_dynamic ? (n <= 16 ? 16 : 64) : tile_side(n, 64)};
  for (int64_t limit = 128; limit >= 32 && tiling.tile_count < device.core_count; limit /= 2) {
    tiling.row_size =
        std::max(target.is_dynamic ? (m <= 32 ? 32 : limit) : tile_side(m, limit), ceil_div(32, tiling.col_size));
    tiling.tile_count = size_of(contraction.result.batch) * ceil_div(m, tiling.row_size) * ceil_div(n, tiling.col_size);
  }
  const int64_t area = tiling.row_size * tiling.col_size;
  tiling.thread_count = std::min(area, kTiledThreadCount);
  tiling.thread_col_size = std::min(area / tiling.thread_count, ceil_div(tiling.col_size, 16));

  constexpr int64_t kLeastSplitDepth = 256;
  const int64_t wanted_count = 2 * kTiledThreadCount * device.core_count / (tiling.tile_count * tiling.thread_count);
  const int64_t depth_size = ceil_div(k, std::max<int64_t>(wanted_count, 1));
  tiling.split_depth_size = round_up(std::max(depth_size, kLeastSplitDepth), kTiledDepth);
  tiling.split_count = ceil_div(k, tiling.split_depth_size);
  return tiling;
}

/// Strides that measure the position along one axis.
Dims unit_strides(size_t rank, size_t axis) {
  Dims strides(rank, 0);
  strides[axis] = 1;
  return strides;
}

std::string position_text(OffsetText text, const Factor& factor, const Dims& strides, int64_t origin) {
  return text.add("batch_idx", factor.batch, strides)
      .add("outer_idx", factor.outer, strides)
      .add("depth_idx", factor.depth, strides)
      .add(origin)
      .text();
}

bool may_miss(const Factor& factor, size_t axis, int64_t size) {
  int64_t lowest = factor.origins[axis];
  int64_t highest = lowest;
  for (const FlatIndex* index : {&factor.batch, &factor.outer, &factor.depth}) {
    for (const Digit& digit : *index) {
      if (digit.axis == axis) (digit.step < 0 ? lowest : highest) += (digit.size - 1) * digit.step;
    }
  }
  return lowest < 0 || highest >= size || factor.divisors[axis] > 1;
}

int64_t fastest_step(const FlatIndex& index, const Dims& strides) {
  const FlatIndex digits = in_memory(index, strides);
  return digits.empty() ? std::numeric_limits<int64_t>::max() : std::abs(digits.back().step);
}

void emit_factor(ProductSource& source, std::string_view name, const Factor& factor, const ir::Value& value) {
  Sizes& sizes = source.sizes();
  source.open("struct ", name);
  source.line("static constexpr bool kIsDepthFastest = ",
              fastest_step(factor.depth, value.strides) < fastest_step(factor.outer, value.strides), ';');
  source.line("const ", type_name(value.type), "* ptr;");
  source.line("const Sizes& sizes;");
  source.open("Accumulator operator()(Index batch_idx, Index outer_idx, Index depth_idx) const");
  Dims unchecked_strides = value.strides;
  int64_t origin_off = 0;
  std::string checked_offs;
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    if (!may_miss(factor, axis, value.dims[axis])) {
      origin_off += factor.origins[axis] * value.strides[axis];
      continue;
    }
    const std::string idx = concat("axis", axis, "_idx");
    const std::string axis_name = concat(lower_case(name), "_axis", axis);
    const int64_t divisor = factor.divisors[axis];
    source.line("const Index ", idx, " = ",
                position_text({sizes, axis_name}, factor, unit_strides(value.rank(), axis), factor.origins[axis]), ';');
    source.line("if (!is_on_grid<", divisor, ">(", idx, ", ", sizes.integer(axis_name + "_size", value.dims[axis]),
                ")) return 0;");
    checked_offs += concat(" + ", idx, " / ", divisor, " * ", sizes.step(axis_name + "_stride", value.strides[axis]));
    unchecked_strides[axis] = 0;
  }
  source.line("return round_to<Accumulator>(load(ptr, ",
              position_text({sizes, lower_case(name)}, factor, unchecked_strides, origin_off), checked_offs, "));");
  source.close();
  source.close(";");
  source.line();
}

bool has_product(const ir::Graph& piece) {
  const std::vector<const ir::Node*> anchors = anchors_of(piece);
  return anchors.size() == 1 && ops::is_product(*anchors[0]);
}

std::vector<plan::Offer> propose_tiled(const ir::Graph& piece, const plan::Target& target) {
  const ir::Node& anchor = *anchors_of(piece)[0];
  const Contraction contraction = as_contraction(piece, anchor);
  decline_prologue(piece, contraction.a.value);
  decline_prologue(piece, contraction.b.value);
  const Epilogue epilogue(piece, contraction.result);
  const Device& device = target.device;
  const Tiling tiling = choose_tiling(contraction, target);

  // Fetching an element into shared memory costs as much as many multiply-adds.
  const int64_t step_count = ceil_div(std::min(size_of(contraction.a.depth), tiling.split_depth_size), kTiledDepth);
  const double fetch_cost = anchor.is(ops::kMatmul) ? 16 : 32;
  const auto area = static_cast<double>(tiling.row_size * tiling.col_size);
  const double step_cost =
      kTiledDepth * (1.3 * area + fetch_cost * static_cast<double>(tiling.row_size + tiling.col_size));
  const double block_cost = static_cast<double>(step_count) * step_cost + area * (4 + epilogue.instruction_count());
  const double rate = device.float_operations_per_time / 2 / (bit_size(anchor.compute_type) == 64 ? 2 : 1);
  const int64_t block_count = round_up(tiling.tile_count * tiling.split_count, device.core_count);
  constexpr double kStepLatency = 0.5;
  const double busy_time = std::max(static_cast<double>(block_count) * block_cost / rate,
                                    plan::byte_count(piece) / (0.5 * device.bytes_per_time));
  return {{.label = concat("tiles of ", tiling.row_size, " x ", tiling.col_size, " without tensor cores"),
           .time = (tiling.split_count > 1 ? 2 : 1) * device.launch_time + 2 + busy_time +
                   kStepLatency * static_cast<double>(step_count)}};
}

Program generate_tiled(const ir::Graph& piece, const plan::Knobs& /*knobs*/, const plan::Target& target) {
  const ir::Node& anchor = *anchors_of(piece)[0];
  const Contraction contraction = as_contraction(piece, anchor);
  const Epilogue epilogue(piece, contraction.result);
  const Tiling tiling = choose_tiling(contraction, target);
  const ir::Value& a = piece[contraction.a.value];
  const ir::Value& b = piece[contraction.b.value];
  const int width = epilogue.width(static_cast<int>(tiling.thread_col_size));

  ProductSource source(piece, target);
  epilogue.emit_struct(source, width);
  Sizes& sizes = source.sizes();
  sizes.define("depth_size", size_of(contraction.a.depth));
  sizes.define("split_depth_size", tiling.split_depth_size);
  sizes.define("split_count", tiling.split_count);
  sizes.define_divisor("row_tile_divisor", ceil_div(size_of(contraction.result.row), tiling.row_size));
  sizes.define_divisor("col_tile_divisor", ceil_div(size_of(contraction.result.col), tiling.col_size));
  emit_constants(source, {{"kTileRowSize", tiling.row_size},
                          {"kTileColSize", tiling.col_size},
                          {"kTileDepthSize", kTiledDepth},
                          {"kThreadCount", tiling.thread_count},
                          {"kThreadColSize", tiling.thread_col_size}});
  emit_flags(source, {{"kIsSplit", tiling.split_count > 1}});
  source.line();
  source.line("#include \"tiled_product.cuh\"");
  source.line();
  emit_factor(source, "A", contraction.a, a);
  emit_factor(source, "B", contraction.b, b);

  const Declared partials = {"Accumulator* partial_ptr", Pointer{}};
  std::vector<Entry> entries;
  int64_t scratch_byte_size = 0;
  Entry& tiles = entries.emplace_back(epilogue.emit_kernel(
      source, "tiled_product", "kThreadCount",
      {{concat("const ", type_name(a.type), "* a_ptr"), Pointer{contraction.a.value}},
       {concat("const ", type_name(b.type), "* b_ptr"), Pointer{contraction.b.value}},
       partials},
      "multiply_tile(A{a_ptr, epilogue.sizes}, B{b_ptr, epilogue.sizes}, partial_ptr, epilogue);"));
  tiles.grid = {tiling.tile_count, tiling.split_count, 1};
  tiles.block[0] = tiling.thread_count;
  if (tiling.split_count > 1) {
    const int64_t result_size = volume(piece[anchor.outputs[0]].dims);
    Entry& sums = entries.emplace_back(epilogue.emit_kernel(source, "tiled_product_sums", "kThreadCount", {partials},
                                                            "add_splits(partial_ptr, epilogue);"));
    sums.grid[0] = ceil_div(result_size / width, tiling.thread_count);
    sums.block[0] = tiling.thread_count;
    scratch_byte_size = byte_size(arithmetic_type(anchor.compute_type), tiling.split_count * result_size);
  }
  return source.finish(std::move(entries), scratch_byte_size);
}

}  // namespace

const Generator kTiledProduct = {"tiled product", has_product, propose_tiled, generate_tiled};

}  // namespace opgraph::nvrtc
