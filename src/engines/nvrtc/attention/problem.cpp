#include "engines/nvrtc/attention/problem.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "engines/nvrtc/attention/modifier.h"
#include "engines/nvrtc/attention/ports.h"
#include "ops/attention_dropout.h"

namespace opgraph::nvrtc::attention {
namespace {

/// Sums of a few positions must fit in an int.
constexpr int64_t kMaxRowCount = 1 << 28;
constexpr int64_t kQueryWarpCount = 4;

DataType common_type(const ir::Graph& piece, const ir::Node& node) {
  std::vector<DataType> types;
  for (size_t i = 0; i < node.op->inputs.size(); ++i) {
    const bool is_factor =
        index_of_item("Q, K, V, DO, Q_FOR_DK, K_FOR_DQ, DO_FOR_DV", node.op->inputs[i].name).has_value();
    if (is_factor && node.inputs[i] != ir::kNone) types.push_back(piece[node.inputs[i]].type);
  }
  if (node.compute_type == DataType::DOUBLE) return DataType::DOUBLE;
  // FP8 goes to BFLOAT16, for the range that gradients need.
  for (const DataType type : {DataType::BFLOAT16, DataType::HALF, DataType::FLOAT}) {
    if (std::ranges::all_of(types, [&](DataType factor) { return holds_exactly(type, factor); })) return type;
  }
  return DataType::DOUBLE;
}

void define_sizes(Sizes& defined, const Problem& problem) {
  const ops::AttentionSizes& sizes = problem.sizes;
  defined.define("batch_size", sizes.batch_size);
  if (sizes.q_row_size == 1) {
    defined.define_constant("q_row_size", 1);  // decoding is worth a kernel of its own
  } else {
    defined.define("q_row_size", sizes.q_row_size);
  }
  defined.define("kv_row_size", sizes.kv_row_size);
  const int64_t reach = sizes.q_row_size + sizes.kv_row_size;
  for (const std::string_view name : {"left_bound", "right_bound"}) {
    defined.define(name, std::clamp(problem.node.get_or(name, reach), -reach, reach));
  }
}

void write_constants(Source& source, const Problem& problem) {
  const ops::AttentionSizes& sizes = problem.sizes;
  const ir::Node& node = problem.node;
  source.line("using Real = ", type_name(problem.real_type()), ';');
  source.line("static constexpr int kQHeadSize = ", sizes.q_head_size, ", kKHeadSize = ", sizes.k_head_size,
              ", kVHeadSize = ", sizes.v_head_size, ';');
  source.line("static constexpr int kQkColSize = ", sizes.qk_col_size, ", kVColSize = ", sizes.v_col_size, ';');
  source.line("static constexpr bool kHasWholeQueryTiles = ", !problem.target.is_dynamic && sizes.q_row_size % 128 == 0,
              ';');
  source.line("static constexpr bool kIsBottomRight = ", node.get<bool>("is_bottom_right"),
              ", kKeepsNanRows = ", node.get<bool>("keeps_nan_rows"), ';');
  // Fusing rounds differently, by a share of the largest score. A bias or a modifier may make that huge.
  const bool is_plain =
      !node.subgraph && !node.has_input("BIAS") && !node.has_input("SLOPES") && !node.get<bool>("unfuse_fma");
  source.line("static constexpr bool kMayFuseScale = ", is_plain && is_16_bit_float(problem.stored_type), ';');
  source.line("static constexpr bool kDrawsAsCudnn = ", ops::draws_as_cudnn(problem.piece, node, problem.device), ';');
  source.line("static constexpr double kDropoutProbability = ", node.get<double>("dropout_probability"), ';');
}

}  // namespace

Problem::Problem(const ir::Graph& attention, const plan::Target& chosen)
    : piece(attention),
      node(attention.nodes.front()),
      target(chosen),
      sizes(ops::attention_sizes(piece, node)),
      stored_type(common_type(piece, node)),
      is_tf32(stored_type == DataType::FLOAT && target.should_allow_tf32) {
  decline_unless(piece.nodes.size() == 1, "it fuses nothing with attention");
  decline_unless(device.sm_version >= 80, "it needs compute capability 8.0");
  decline_unless(std::max({sizes.q_row_size * sizes.q_head_size, sizes.kv_row_size, sizes.batch_size}) <= kMaxRowCount,
                 "a sequence or the batch is too long");
}

plan::Notes<NumericalNote> Problem::notes() const {
  plan::Notes<NumericalNote> notes;
  if (is_tf32) notes.insert(NumericalNote::DOWN_CONVERT_INPUTS);
  // Programs leave out plans with this note to keep float32 exact, which it is here.
  if (is_tf32 || is_16_bit_float(stored_type)) notes.insert(NumericalNote::TENSOR_CORE);
  return notes;
}

ProgramWriter::ProgramWriter(const Problem& problem, const std::vector<std::string_view>& headers)
    : problem_(problem), sizes_(problem.target), initializers_{std::string(sizes_.object())} {
  define_sizes(sizes_, problem);
  for (const std::string_view header : headers) source_.line("#include ", quote(header));
  source_.line();
  source_.line("using namespace opgraph;");
  source_.line();
  source_.open("struct Problem");
  write_constants(source_, problem);
  source_.line();
  source_.line("Sizes sizes;");
  for (const Member& member : port_members(problem, sizes_)) {
    source_.line(member.type, ' ', member.name, ';');
    initializers_.push_back(member.initializer);
  }
  write_modifiers(source_, problem);
  source_.close(";");

  for (const ir::ValueId id : problem.piece.arguments()) {
    declarations_.push_back(parameter_declaration(problem, id));
    const ir::Value& value = problem.piece[id];
    const auto argument = static_cast<int>(value.uid.value_or(0));
    if (value.storage == ir::Storage::HOST) {
      parameters_.emplace_back(HostScalar{argument, value.type});
    } else {
      parameters_.emplace_back(Pointer{argument});
    }
  }
  declarations_.emplace_back("Problem::Real* scratch_ptr");
  parameters_.emplace_back(Pointer{});
  sizes_.declare_parameter(declarations_);
}

void ProgramWriter::add_entry(std::string_view name, std::string_view function, const Grid& grid) {
  source_.open_kernel(name, concat(32 * grid.warp_count, ", ", grid.resident_count), declarations_);
  source_.line("const Problem problem = {", join(initializers_, ", "), "};");
  source_.line("wait_for_prior_grid();");
  source_.line(function, "(problem, scratch_ptr);");
  source_.close();
  entries_.push_back({.name = std::string(name),
                      .parameters = parameters_,
                      .grid = {grid.block_count, 1, 1},
                      .block = {32 * grid.warp_count, 1, 1},
                      .shared_memory_byte_size = grid.shared_memory_byte_size,
                      .may_launch_early = true});
}

void ProgramWriter::add_query_entry(std::string_view name, std::string_view function) {
  add_entry(name, function, {ceil_div(problem_.query_count(), kQueryWarpCount), kQueryWarpCount});
}

Program ProgramWriter::finish(int64_t scratch_byte_size) && {
  if (problem_.node.has_output("RNG_DUMP")) add_query_entry("attention_dropout_mask", "dump_dropout");
  Program program = {source_.text(), std::move(entries_), scratch_byte_size};
  sizes_.finish(program);
  return program;
}

}  // namespace opgraph::nvrtc::attention
