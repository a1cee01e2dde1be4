#include <algorithm>
#include <iterator>

#include "core/error.h"
#include "engines/nvrtc/matmul/generators.h"
#include "engines/nvrtc/matmul/shape.h"
#include "plan/cost.h"

namespace opgraph::nvrtc {
namespace {

constexpr int64_t kMostSkinnyRows = 32;
constexpr int64_t kMostSkinnyBatches = 65535;

struct SkinnyTiling {
  int64_t col_size = 0;  ///< of a block, in each product
  int64_t warp_count = 0;
  int64_t stage_count = 0;         ///< steps of 64 bytes in each column that a warp has in flight
  int64_t prefetch_byte_size = 0;  ///< of each column, asked for before the kernel before this one has ended
};

/// Elements of a weight matrix in 16 bytes.
int64_t weights_per_access(const MatmulShape& shape) { return 128 / bit_size(shape.b[0].type); }

MatmulShape skinny_shape(const ir::Graph& piece, const Device& device) {
  const ir::Node& anchor = *anchors_of(piece)[0];
  decline_unless(device.sm_version >= 80, "it needs an Ampere GPU or a later one");
  decline_unless_16_bit(piece, anchor);
  const DataType type = piece[anchor.inputs[0]].type;
  MatmulShape shape(piece);
  if (shape.b.size() == 1 && shape.b[0].type == type && shape.col_size() < shape.row_size() &&
      shape.row_size() > kMostSkinnyRows) {
    shape.transpose();
  }
  decline_unless(shape.row_size() <= kMostSkinnyRows && shape.batch_size() <= kMostSkinnyBatches, "there are ",
                 shape.batch_size(), " batches of ", shape.row_size(), " rows; it takes up to ", kMostSkinnyBatches,
                 " of ", kMostSkinnyRows);
  for (const Matrix& b : shape.b) {
    decline_unless(
        b.type == shape.b[0].type && bit_size(b.type) >= 4 && bit_size(b.type) <= 16 && holds_exactly(type, b.type),
        piece.label(b.value), " is ", b.type, "; the weights need one type that ", type, " holds exactly");
    const bool has_whole_rows = b.type == type && shape.col_size() % weights_per_access(shape) == 0;
    decline_unless(b.depth_stride == shape.b[0].depth_stride && (b.is_along_depth() || has_whole_rows) &&
                       b.has_aligned_lines(piece, b.is_along_depth()),
                   "the weights need k contiguous, or n if they are ", type, ", in aligned groups of 16 bytes");
  }
  decline_unless(shape.a.has_aligned_lines(piece, true) && shape.depth_size % weights_per_access(shape) == 0,
                 "A needs k contiguous, in whole and aligned groups of 16 bytes");
  return shape;
}

int64_t skinny_block_count(const MatmulShape& shape, const SkinnyTiling& tiling) {
  return shape.batch_size() * ceil_div(shape.col_size(), tiling.col_size);
}

SkinnyTiling fit_skinny(const MatmulShape& shape, int64_t col_size, const Device& device) {
  SkinnyTiling tiling{.col_size = col_size, .warp_count = 4};
  const int64_t load_count = col_size / 8 * std::ssize(shape.b);
  const int64_t a_load_count = ceil_div(shape.row_size(), 8) * weights_per_access(shape) / 8;
  tiling.stage_count = load_count + a_load_count <= 6 && weights_per_access(shape) == 8 ? 4 : 2;
  const int64_t warp_depth_size = 4 * weights_per_access(shape) * tiling.stage_count;
  const int64_t warp_byte_size = 512 * load_count * tiling.stage_count;
  constexpr int64_t kWantedByteSize = 56 << 10;  // in flight on each multiprocessor
  while (tiling.warp_count < 16 && tiling.warp_count * warp_depth_size < shape.depth_size &&
         (tiling.warp_count < 8 || skinny_block_count(shape, tiling) * tiling.warp_count * warp_byte_size <
                                       kWantedByteSize * device.core_count)) {
    tiling.warp_count *= 2;
  }
  const int64_t column_count = shape.batch_size() * shape.col_size() * std::ssize(shape.b);
  tiling.prefetch_byte_size =
      std::min(device.cache_byte_size / 6 / column_count / 128 * 128, byte_size(shape.b[0].type, shape.depth_size));
  return tiling;
}

double skinny_time(const ir::Graph& piece, const MatmulShape& shape, const SkinnyTiling& tiling, const Device& device) {
  constexpr int64_t kCachedByteSize = 96 << 10;  // an A of this size stays in the L1 cache
  const int64_t a_byte_size = byte_size(shape.a.type, shape.row_size() * shape.depth_size);
  const int64_t block_byte_size = byte_size(shape.b[0].type, tiling.col_size * std::ssize(shape.b) * shape.depth_size) +
                                  (a_byte_size > kCachedByteSize ? a_byte_size : a_byte_size / 4);
  // One multiprocessor can read from the L2 cache at about twice its share of the memory's rate.
  const double core_rate = 2 * device.bytes_per_time / device.core_count;
  const int64_t wave_count = ceil_div(skinny_block_count(shape, tiling), device.core_count);
  constexpr double kLeastBlockTime = 0.3;
  const double block_time = std::max(static_cast<double>(block_byte_size) / core_rate, kLeastBlockTime);
  // Short parts of rows suit the memory less well than whole columns.
  const double row_penalty = (tiling.col_size < 32 ? 1.3 : 1.03) + (shape.row_size() > 8 ? 0.1 : 0);
  const double memory_time =
      plan::byte_count(piece) / device.bytes_per_time * (shape.b[0].is_along_depth() ? 1 : row_penalty);
  // The memory is not kept busy by the last blocks, so larger ones make a longer tail.
  return device.launch_time +
         std::max(0.9 * memory_time + 0.2 * block_time, static_cast<double>(wave_count) * block_time);
}

std::vector<plan::Offer> propose_skinny(const ir::Graph& piece, const plan::Target& target) {
  const MatmulShape shape = skinny_shape(piece, target.device);
  const Epilogue epilogue(piece, shape.result);
  std::vector<plan::Offer> offers;
  // Part of a row is at least one sector.
  for (int64_t col_size = shape.b[0].is_along_depth() ? 8 : 16; col_size * std::ssize(shape.b) <= 32; col_size *= 2) {
    const SkinnyTiling tiling = fit_skinny(shape, col_size, target.device);
    offers.push_back({.label = concat("skinny, ", col_size, " columns for each ", tiling.warp_count, " warps"),
                      .knobs = {col_size, tiling.warp_count, tiling.stage_count, tiling.prefetch_byte_size},
                      .time = skinny_time(piece, shape, tiling, target.device),
                      .numerical_notes = {NumericalNote::TENSOR_CORE}});
  }
  return offers;
}

std::string line_offset(Sizes& sizes, const std::string& name, const MatmulShape& shape, const Matrix& matrix) {
  return concat(shape.batch_offset(sizes, name, matrix.batch_strides), " + line_idx * ",
                sizes.integer(name + "_line_stride", matrix.outer_stride));
}

Program generate_skinny(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const MatmulShape shape = skinny_shape(piece, target.device);
  const Epilogue epilogue(piece, shape.result);
  const SkinnyTiling tiling = {knobs.at(0), knobs.at(1), knobs.at(2), knobs.at(3)};

  ProductSource source(piece, target);
  epilogue.emit_struct(source, 1);
  source.line("using Element = ", type_name(shape.a.type), ';');
  source.line("using Weight = ", type_name(shape.b[0].type), ';');
  Sizes& sizes = source.sizes();
  const int64_t round_depth_size = 4 * weights_per_access(shape) * tiling.warp_count * tiling.stage_count;
  const int64_t row_capacity = target.is_dynamic ? round_up(shape.row_size(), 8) : shape.row_size();
  sizes.define("depth_size", shape.depth_size);
  sizes.define("b_depth_stride", shape.b[0].depth_stride);
  sizes.define("prefetch_byte_size", tiling.prefetch_byte_size);
  emit_constants(source, {{"kRowCapacity", row_capacity},
                          {"kTileColSize", tiling.col_size},
                          {"kWarpCount", tiling.warp_count},
                          {"kStageCount", tiling.stage_count}});
  emit_flags(source, {{"kHasWholeRounds", shape.depth_size % round_depth_size == 0}});
  source.line();
  source.open("inline Index a_line_off(const Sizes& sizes, Index batch_idx, Index line_idx)");
  source.line("return ", line_offset(sizes, "a", shape, shape.a), ';');
  source.close();
  source.open("inline Index b_line_off(const Sizes& sizes, int product_idx, Index batch_idx, Index line_idx)");
  std::vector<Declared> parameters = {{"const Element* a_ptr", Pointer{shape.a.value}}};
  std::vector<std::string> b_names;
  for (size_t i = 0; i < shape.b.size(); ++i) {
    const std::string condition = i + 1 < shape.b.size() ? concat("if (product_idx == ", i, ") ") : "";
    source.line(condition, "return ", line_offset(sizes, concat('b', i), shape, shape.b[i]), ';');
    b_names.push_back(concat('b', i, "_ptr"));
    parameters.emplace_back("const Weight* " + b_names.back(), Pointer{shape.b[i].value});
  }
  source.close();
  source.line();
  source.line("#include \"skinny_weights.cuh\"");
  source.line();
  source.line("using LaneWeights = ", shape.b[0].is_along_depth() ? "WeightsByColumn;" : "WeightsByRow;");
  source.line();
  source.line("#include \"skinny_matmul.cuh\"");

  Entry entry = epilogue.emit_kernel(source, "skinny_matmul", "32 * kWarpCount", parameters,
                                     concat("multiply_columns(a_ptr, {", join(b_names, ", "), "}, epilogue);"));
  entry.grid = {ceil_div(shape.col_size(), tiling.col_size), shape.batch_size(), 1};
  entry.block[0] = 32 * tiling.warp_count;
  entry.shared_memory_byte_size =
      byte_size(DataType::FLOAT, tiling.warp_count * std::ssize(shape.b) * row_capacity * tiling.col_size);
  return source.finish({entry});
}

}  // namespace

const Generator kSkinnyMatmul = {"skinny matmul", has_matmul, propose_skinny, generate_skinny};

}  // namespace opgraph::nvrtc
