#include <algorithm>

#include "engines/nvrtc/matmul/generators.h"
#include "engines/nvrtc/matmul/hopper_offers.h"

namespace opgraph::nvrtc {
namespace {

/// How the copy engine fetches one operand.
struct Copy {
  const Matrix& matrix;
  int64_t outer_size;
  int64_t box_size;   ///< lines in one copy
  int64_t width = 0;  ///< unless 0, the lines are shuffled for an epilogue of this width

  TensorMap tensor_map(const MatmulShape& shape) const {
    TensorMap map{.base = {matrix.value}, .type = matrix.type, .swizzle_byte_size = 128};
    const auto add_axis = [&](int64_t size, int64_t stride, int64_t box) {
      map.dims.push_back(stride == 0 ? 1 : size);
      map.strides.push_back(stride == 0 ? 8 : stride);
      map.box.push_back(box);
    };
    const int64_t stride = matrix.outer_stride;
    if (matrix.is_along_depth()) add_axis(shape.depth_size, 1, kHopperStepSize);
    if (width > 0) {
      // The tensor cores deal out each 8 lines in pairs to 4 lanes.
      add_axis(2, stride, 2);
      add_axis(4, width * stride, 4);
      add_axis(width / 2, 2 * stride, width / 2);
      add_axis(outer_size / (4 * width), 4 * width * stride, box_size / (4 * width));
      return map;
    }
    add_axis(outer_size, stride, box_size);
    if (!matrix.is_along_depth()) add_axis(shape.depth_size, matrix.depth_stride, kHopperStepSize);
    for (size_t i = 0; i < matrix.batch_strides.size(); ++i)
      add_axis(shape.result.batch[i].size, matrix.batch_strides[i], 1);
    while (map.dims.size() < 2 + kMostBatchAxes) add_axis(1, 0, 1);
    return map;
  }

  std::string coordinates(const MatmulShape& shape) const {
    if (width > 0) return concat("depth_idx, 0, 0, 0, line_idx / ", 4 * width);
    std::vector<std::string> coordinates = {matrix.is_along_depth() ? "depth_idx, line_idx" : "line_idx, depth_idx"};
    for (size_t i = 0; i < matrix.batch_strides.size(); ++i) {
      Dims steps(matrix.batch_strides.size(), 0);
      steps[i] = matrix.batch_strides[i] == 0 ? 0 : 1;
      coordinates.push_back(shape.batch_offset(steps));
    }
    return join(coordinates, ", ");
  }
};

// Lines that run across the depth come 64 to a box.

Copy copy_of_a(const MatmulShape& shape, const HopperTiling& tiling) {
  return {shape.a, shape.row_size(),
          shape.a.is_along_depth() ? std::min(tiling.row_size, shape.row_size()) : kHopperStepSize};
}

Copy copy_of_b(const MatmulShape& shape, const Matrix& b, const HopperTiling& tiling) {
  if (!b.is_along_depth()) return {b, shape.col_size(), kHopperStepSize};
  const int64_t width = tiling.is_direct ? tiling.width : 0;
  const int64_t share = shape.b.size() == 2 ? tiling.col_size : tiling.col_size / tiling.cluster_size;
  return {b, shape.col_size(), width == 0 || share % (4 * width) == 0 ? share : 4 * width, width};
}

void emit_coordinates(Source& source, std::string_view name, const MatmulShape& shape, const Copy& copy) {
  source.open("inline Coordinates ", name, "(int batch_idx, int line_idx, int depth_idx)");
  source.line("return {", copy.coordinates(shape), "};");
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

/// Adds the tensor maps of a product to the kernel's parameters, and returns an initializer of `Maps` for them.
std::string declare_maps(std::vector<Declared>& parameters, std::string_view prefix, const MatmulShape& shape,
                         const HopperTiling& tiling) {
  std::vector<std::string> names;
  const auto declare = [&](std::string_view name, const Copy& copy) {
    parameters.emplace_back(concat("const __grid_constant__ TensorMap ", prefix, name), copy.tensor_map(shape));
    names.push_back(concat('&', prefix, name));
  };
  declare("a_map", copy_of_a(shape, tiling));
  for (size_t i = 0; i < shape.b.size(); ++i) declare(concat('b', i, "_map"), copy_of_b(shape, shape.b[i], tiling));
  return concat('{', join(names, ", "), '}');
}

/// Adds what the kernel needs to read the addend's scale, and returns an expression for it.
std::string declare_scale(std::vector<Declared>& parameters, const ir::Graph& piece, ir::ValueId id) {
  if (id == ir::kNone) return "1";
  const ir::Value& scale = piece[id];
  if (scale.is_constant()) return literal(scale.constant.converted_to(scale.type));
  if (scale.storage == ir::Storage::HOST) {
    parameters.emplace_back(concat(type_name(scale.type), " scale"), HostScalar{id, scale.type});
    return "widen(scale)";
  }
  parameters.emplace_back(concat("const ", type_name(scale.type), "* scale_ptr"), Pointer{id});
  return "load(scale_ptr, 0)";
}

std::vector<plan::Offer> propose_hopper(const ir::Graph& piece, const plan::Target& target) {
  return hopper_offers(piece, HopperProblem(piece, target.device), target.device);
}

void emit_definitions(Source& source, const HopperProblem& problem, const HopperTiling& tiling) {
  const MatmulShape& shape = problem.shape;
  const Copy a = copy_of_a(shape, tiling);
  const Copy b = copy_of_b(shape, shape.b[0], tiling);
  emit_constants(source, {{"kDepthSize", shape.depth_size},
                          {"kAddendDepthSize", problem.addend ? problem.addend->depth_size : 0},
                          {"kGroupCount", tiling.group_count},
                          {"kGroupRowSize", tiling.group_row_size},
                          {"kPatchRowSize", tiling.row_size * tiling.cluster_size},
                          {"kTileColSize", tiling.col_size},
                          {"kClusterSize", tiling.cluster_size},
                          {"kClusterCount", tiling.cluster_count},
                          {"kStageCount", tiling.stage_count},
                          {"kABoxSize", a.box_size},
                          {"kBBoxSize", b.box_size},
                          {"kEarlyRunCount", tiling.early_run_count},
                          {"kChunkColSize", tiling.chunk_col_size}});
  emit_flags(source, {{"kTakesTurns", tiling.teamwork == Teamwork::IN_TURNS},
                      {"kIsAAlongDepth", shape.a.is_along_depth()},
                      {"kIsBAlongDepth", shape.b[0].is_along_depth()}});
  source.line();
  source.line("#include \"hopper_epilogue.cuh\"");
  source.line();
  source.line("using Way = ", tiling.is_direct ? "DirectWay;" : "StagedWay;");
  emit_coordinates(source, "a_coordinates", shape, a);
  emit_coordinates(source, "b_coordinates", shape, b);
  emit_multiply(source, shape, tiling.line_count);
  source.line();
  source.line("#include \"hopper_matmul.cuh\"");
}

Program generate_hopper(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const HopperProblem problem(piece, target.device);
  const HopperTiling tiling(hopper_choice(knobs), problem, target.device);
  Source source = begin_source(piece);
  problem.epilogue.emit_struct(source, tiling.width);
  emit_definitions(source, problem, tiling);

  std::vector<Declared> parameters;
  const std::string maps = declare_maps(parameters, "", problem.shape, tiling);
  const std::string addend_maps = problem.addend ? declare_maps(parameters, "addend_", *problem.addend, tiling) : "{}";
  const std::string scale = declare_scale(parameters, piece, problem.addend_scale());
  // The producer is one warp, unless a whole warpgroup must be there to give up its registers.
  const int64_t thread_count = tiling.group_count == 2 ? 3 * 128 : 128 + 32;
  Entry entry = problem.epilogue.emit_kernel(
      source, "hopper_matmul", concat(thread_count, ", ", tiling.blocks_per_core), parameters,
      concat("multiply_tiles(", maps, ", ", addend_maps, ", [&]() -> float { return ", scale, "; }, epilogue);"));
  entry.grid[0] = tiling.cluster_count * tiling.cluster_size;
  entry.cluster[0] = tiling.cluster_size;
  entry.block[0] = thread_count;
  entry.shared_memory_byte_size = tiling.shared_memory_byte_size;
  return {source.text(), {entry}};
}

}  // namespace

const Generator kHopperMatmul = {"Hopper matmul", has_matmul, propose_hopper, generate_hopper};

}  // namespace opgraph::nvrtc
