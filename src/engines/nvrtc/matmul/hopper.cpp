#include <algorithm>
#include <iterator>
#include <limits>

#include "core/error.h"
#include "core/log.h"
#include "engines/nvrtc/matmul/generators.h"
#include "engines/nvrtc/matmul/hopper_tiling.h"

namespace opgraph::nvrtc {
namespace {

constexpr size_t kMostBatchAxes = 3;

void check_copyable(const ir::Graph& piece, const Matrix& matrix, DataType type) {
  decline_unless(matrix.type == type, piece.label(matrix.value), " would have to be converted on the way in");
  const bool is_along_depth = matrix.is_along_depth();
  decline_unless(matrix.has_aligned_lines(piece, is_along_depth) &&
                     (is_along_depth ? matrix.outer_stride : matrix.depth_stride) != 0,
                 piece.label(matrix.value), " has strides ", piece[matrix.value].strides,
                 "; its rows or its columns must be contiguous and aligned to 16 bytes");
}

/// Whether the first output is stored by columns.
bool is_result_transposed(const ir::Graph& piece) {
  const ir::Value& result = piece[piece.nodes.back().outputs[0]];
  return result.is_argument() && result.dims.back() > 1 && result.strides[result.rank() - 2] == 1;
}

MatmulShape hopper_shape(const ir::Graph& piece, const Device& device) {
  decline_unless(device.sm_version == 90, "it needs a Hopper GPU");
  decline_unless_16_bit(piece, *anchors_of(piece)[0]);
  MatmulShape shape(piece);
  const DataType type = shape.a.type;
  if (shape.b.size() == 1 && is_result_transposed(piece)) shape.transpose();
  check_copyable(piece, shape.a, type);
  for (const Matrix& b : shape.b) {
    check_copyable(piece, b, type);
    decline_unless(b.is_along_depth() == shape.b[0].is_along_depth() && b.batch_strides == shape.b[0].batch_strides,
                   piece.label(b.value), " and ", piece.label(shape.b[0].value), " differ in layout");
  }
  constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max() / 2;
  decline_unless(
      shape.result.batch.size() <= kMostBatchAxes &&
          std::max({shape.batch_size(), shape.row_size(), shape.col_size(), shape.depth_size}) <= kLargestSize,
      "the copy engine takes up to ", kMostBatchAxes, " batch axes, and sizes up to 2^30");
  return shape;
}

/// Lines in one copy. Where blocks share the operand there are two at least, and lines across the depth come in 64.
int64_t box_size(const Matrix& matrix, int64_t tile_size, int64_t sharer_count) {
  return matrix.is_along_depth() ? tile_size / sharer_count : kHopperStepSize;
}

TensorMap tensor_map(const MatmulShape& shape, const Matrix& matrix, int64_t outer_size, int64_t box) {
  TensorMap map{.base = {matrix.value}, .type = matrix.type, .swizzle_byte_size = 128};
  const auto add_axis = [&](int64_t size, int64_t stride, int64_t box_size) {
    map.dims.push_back(stride == 0 ? 1 : size);
    map.strides.push_back(stride == 0 ? 8 : stride);
    map.box.push_back(box_size);
  };
  if (matrix.is_along_depth()) add_axis(shape.depth_size, 1, kHopperStepSize);
  add_axis(outer_size, matrix.outer_stride, box);
  if (!matrix.is_along_depth()) add_axis(shape.depth_size, matrix.depth_stride, kHopperStepSize);
  for (size_t i = 0; i < matrix.batch_strides.size(); ++i)
    add_axis(shape.result.batch[i].size, matrix.batch_strides[i], 1);
  while (map.dims.size() < 2 + kMostBatchAxes) add_axis(1, 0, 1);
  return map;
}

void emit_coordinates(Source& source, std::string_view name, const MatmulShape& shape, const Matrix& matrix,
                      size_t rank) {
  std::vector<std::string> coordinates = {matrix.is_along_depth() ? "depth_idx, line_idx" : "line_idx, depth_idx"};
  for (size_t i = 0; i < matrix.batch_strides.size(); ++i) {
    Dims strides(rank, 0);
    strides[shape.result.batch[i].axis] = matrix.batch_strides[i] == 0 ? 0 : 1;
    coordinates.push_back(OffsetText().add("batch_idx", shape.result.batch, strides).text());
  }
  source.open("inline Coordinates ", name, "(int batch_idx, int line_idx, int depth_idx)");
  source.line("return {", join(coordinates, ", "), "};");
  source.close();
}

/// The instruction lists each of a thread's sums, so it is written for the tile's width.
void emit_multiply(Source& source, const MatmulShape& shape, int64_t col_size) {
  const int64_t count = col_size / 2;
  const std::string_view type = shape.a.type == DataType::HALF ? "f16" : "bf16";
  std::vector<std::string> registers;
  std::vector<std::string> constraints;
  for (int64_t i = 0; i < count; ++i) {
    registers.push_back(concat('%', i));
    constraints.push_back(concat("\"+f\"(sums[", i, "])"));
  }
  source.open("inline void multiply_async(float (&sums)[", count,
              "], unsigned long long a, unsigned long long b, int should_add)");
  source.line("asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %", count + 2, ", 0;\"");
  source.line("    \"wgmma.mma_async.sync.aligned.m64n", col_size, "k16.f32.", type, '.', type, " {",
              join(registers, ", "), "},\"");
  source.line("    \" %", count, ", %", count + 1, ", p, 1, 1, ", shape.a.is_along_depth() ? 0 : 1, ", ",
              shape.b[0].is_along_depth() ? 0 : 1, "; }\"");
  source.line("    : ", join(constraints, ", "));
  source.line("    : \"l\"(a), \"l\"(b), \"r\"(should_add));");
  source.close();
}

std::vector<plan::Offer> propose_hopper(const ir::Graph& piece, const plan::Target& target) {
  const MatmulShape shape = hopper_shape(piece, target.device);
  return hopper_offers(piece, shape, Epilogue(piece, shape.result), target.device);
}

Program generate_hopper(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const MatmulShape shape = hopper_shape(piece, target.device);
  const Epilogue epilogue(piece, shape.result);
  const HopperTiling tiling = HopperTiling::from_knobs(knobs);
  const int64_t a_box_size = box_size(shape.a, tiling.row_size(), tiling.cluster_col_count);
  const int64_t b_box_size = box_size(shape.b[0], tiling.col_size, tiling.cluster_row_count);
  const int64_t cluster_count = tiling.cluster_count(shape, target.device);
  const bool moves_registers = tiling.moves_registers(shape);
  const int64_t thread_count = 128 * tiling.group_count + (moves_registers ? 128 : 32);

  Source source = begin_source(piece);
  if (!environment("GUARDED").empty()) source.line("#define GUARDED");
  epilogue.emit_struct(source, epilogue.width(tiling.widest_vector()));
  emit_constants(source, {{"kDepthSize", shape.depth_size},
                          {"kGroupRowSize", tiling.group_row_size},
                          {"kTileColSize", tiling.col_size},
                          {"kChunkColSize", tiling.chunk_col_size()},
                          {"kGroupCount", tiling.group_count},
                          {"kClusterRowCount", tiling.cluster_row_count},
                          {"kClusterColCount", tiling.cluster_col_count},
                          {"kClusterCount", cluster_count},
                          {"kSplitCount", tiling.split_count},
                          {"kStageCount", tiling.stage_count},
                          {"kAheadCount", tiling.ahead_count},
                          {"kUnrollCount", tiling.unroll_count},
                          {"kPrefetchMode", tiling.prefetch_mode},
                          {"kPrefetchStepCount", tiling.prefetch_step_count},
                          {"kABoxSize", a_box_size},
                          {"kBBoxSize", b_box_size}});
  emit_flags(source, {{"kTakesTurns", tiling.takes_turns != 0},
                      {"kMovesRegisters", moves_registers},
                      {"kIsAAlongDepth", shape.a.is_along_depth()},
                      {"kIsBAlongDepth", shape.b[0].is_along_depth()},
                      {"kHasRaggedRows", shape.row_size() % (tiling.row_size() * tiling.cluster_row_count) != 0},
                      {"kHasRaggedCols", shape.col_size() % (tiling.col_size * tiling.cluster_col_count) != 0}});
  source.line();
  source.line("#include \"hopper_instructions.cuh\"");
  source.line();
  const size_t rank = piece[shape.a.value].rank();
  emit_coordinates(source, "a_coordinates", shape, shape.a, rank);
  emit_coordinates(source, "b_coordinates", shape, shape.b[0], rank);
  emit_multiply(source, shape, tiling.col_size * std::ssize(shape.b));
  source.line();
  source.line("#include \"hopper_matmul.cuh\"");

  const std::string map_type = "const __grid_constant__ TensorMap ";
  std::vector<Declared> parameters = {{map_type + "a_map", tensor_map(shape, shape.a, shape.row_size(), a_box_size)}};
  std::vector<std::string> b_maps;
  for (const Matrix& b : shape.b) {
    const std::string name = concat('b', b_maps.size(), "_map");
    parameters.emplace_back(map_type + name, tensor_map(shape, b, shape.col_size(), b_box_size));
    b_maps.push_back('&' + name);
  }
  Entry entry =
      epilogue.emit_kernel(source, "hopper_matmul", concat(thread_count, ", ", tiling.blocks_per_core), parameters,
                           concat("multiply_tiles(&a_map, {", join(b_maps, ", "), "}, epilogue);"));
  entry.grid[0] = cluster_count * tiling.cluster_size();
  entry.grid[1] = tiling.split_count;
  entry.cluster = {tiling.cluster_size(), tiling.split_count, 1};
  entry.block[0] = thread_count;
  entry.shared_memory_byte_size = tiling.shared_memory_byte_size(shape);
  return {source.text(), {entry}};
}

}  // namespace

const Generator kHopperMatmul = {"Hopper matmul", has_matmul, propose_hopper, generate_hopper};

}  // namespace opgraph::nvrtc
