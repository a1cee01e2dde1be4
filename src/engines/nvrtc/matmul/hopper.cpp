#include <algorithm>

#include "engines/nvrtc/conv/planar.h"
#include "engines/nvrtc/matmul/generators.h"
#include "engines/nvrtc/matmul/hopper_copy.h"
#include "engines/nvrtc/matmul/hopper_offers.h"

namespace opgraph::nvrtc {
namespace {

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
  const auto declare = [&](std::string_view name, const OperandCopy& copy) {
    parameters.emplace_back(concat("const __grid_constant__ TensorMap ", prefix, name), copy.tensor_map());
    names.push_back(concat('&', prefix, name));
  };
  declare("a_map", OperandCopy::of_a(shape, tiling));
  for (size_t i = 0; i < shape.b.size(); ++i)
    declare(concat('b', i, "_map"), OperandCopy::of_b(shape, shape.b[i], tiling));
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
  return hopper_offers(piece, HopperProblem(piece, target), target.device);
}

std::vector<plan::Offer> refit_hopper(const ir::Graph& piece, std::span<const plan::Knobs> earlier,
                                      const plan::Target& target) {
  return refitted_hopper_offers(piece, HopperProblem(piece, target), earlier, target.device);
}

/// Patches are dealt out down bands of rows, so that those in flight share their operands.
void define_patches(Sizes& sizes, const HopperTiling& tiling) {
  const int64_t band_row_count = std::min(tiling.patch_row_count, 16 / tiling.cluster_size);
  const int64_t last_band_row_count = (tiling.patch_row_count - 1) % band_row_count + 1;
  sizes.define("cluster_count", tiling.cluster_count);
  sizes.define("patch_count", tiling.patch_count);
  sizes.define("patch_col_count", tiling.patch_col_count);
  sizes.define("band_row_count", band_row_count);
  sizes.define("last_band_row_idx", tiling.patch_row_count - last_band_row_count);
  sizes.define_divisor("batch_patch_divisor", tiling.patch_row_count * tiling.patch_col_count);
  sizes.define_divisor("band_patch_divisor", band_row_count * tiling.patch_col_count);
  sizes.define_divisor("band_row_divisor", band_row_count);
  sizes.define_divisor("last_band_row_divisor", last_band_row_count);
}

void emit_definitions(ProductSource& source, const HopperProblem& problem, const HopperTiling& tiling) {
  const MatmulShape& shape = problem.shape;
  const OperandCopy a = OperandCopy::of_a(shape, tiling);
  const OperandCopy b = OperandCopy::of_b(shape, shape.b[0], tiling);
  define_patches(source.sizes(), tiling);
  source.sizes().define("step_count", ceil_div(shape.depth_size, kHopperStepSize));
  emit_constants(source, {{"kAddendDepthSize", problem.addend ? problem.addend->depth_size : 0},
                          {"kGroupCount", tiling.group_count},
                          {"kGroupRowSize", tiling.group_row_size},
                          {"kPatchRowSize", tiling.row_size * tiling.cluster_size},
                          {"kTileColSize", tiling.col_size},
                          {"kClusterSize", tiling.cluster_size},
                          {"kStageCount", tiling.stage_count},
                          {"kABoxSize", a.box_size},
                          {"kBBoxSize", b.box_size},
                          {"kEarlyRunCount", tiling.early_run_count},
                          {"kChunkColSize", tiling.chunk_col_size}});
  emit_flags(source, {{"kTakesTurns", tiling.teamwork == Teamwork::IN_TURNS},
                      {"kHasWholeColTiles", shape.col_size() % tiling.col_size == 0},
                      {"kIsAAlongDepth", shape.a.is_along_depth()},
                      {"kIsBAlongDepth", shape.b[0].is_along_depth()}});
  source.line();
  source.line("#include \"hopper_epilogue.cuh\"");
  source.line();
  source.line("using Way = ", tiling.is_direct ? "DirectWay;" : "StagedWay;");
  a.emit_coordinates(source, "a_coordinates");
  b.emit_coordinates(source, "b_coordinates");
  emit_multiply(source, shape, tiling.line_count);
  source.line();
  source.line("#include \"hopper_matmul.cuh\"");
}

Program generate_hopper(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const HopperProblem problem(piece, target);
  const HopperTiling tiling(hopper_choice(knobs), problem, target.device);
  ProductSource source(piece, target);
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
      concat("multiply_tiles(", maps, ", ", addend_maps, ", [&]() -> float { return ", scale, "; }, epilogue);"),
      tiling.part_counts);
  entry.grid[0] = tiling.cluster_count * tiling.cluster_size;
  entry.cluster[0] = tiling.cluster_size;
  entry.block[0] = thread_count;
  entry.shared_memory_byte_size = tiling.shared_memory_byte_size;
  std::vector<Entry> entries = {entry};
  const Reductions& reductions = problem.epilogue.reductions();
  if (!reductions.is_empty()) entries.push_back(problem.epilogue.emit_combination(source, tiling.part_counts));
  return source.finish(std::move(entries), reductions.scratch_byte_size(tiling.part_counts));
}

bool has_matmul_or_fprop(const ir::Graph& piece) { return has_matmul(piece) || has_fprop(piece); }

}  // namespace

const Generator kHopperMatmul = {"Hopper matmul", has_matmul_or_fprop, propose_hopper, generate_hopper, refit_hopper};

}  // namespace opgraph::nvrtc
