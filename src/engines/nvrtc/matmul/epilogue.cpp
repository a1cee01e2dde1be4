#include "engines/nvrtc/matmul/epilogue.h"

#include <algorithm>
#include <iterator>

#include "core/error.h"
#include "engines/nvrtc/emitter.h"
#include "ops/ops.h"
#include "ops/pointwise.h"

namespace opgraph::nvrtc {
namespace {

using fusion::Instruction;
using enum fusion::Opcode;

constexpr int kAccessBitSize = 128;

/// The piece with each anchor replaced by a copy from a new argument, and without the nodes that feed the anchors.
ir::Graph without_anchors(const ir::Graph& piece, bool may_reduce) {
  const std::vector<const ir::Node*> anchors = anchors_of(piece);
  const auto feeds_anchor = [&](const ir::Node& node) {
    return std::ranges::any_of(
        anchors, [&](const ir::Node* anchor) { return std::ranges::count(anchor->inputs, node.outputs[0]) > 0; });
  };
  ir::Graph rest{.values = piece.values};
  for (const ir::Node* anchor : anchors) {
    const Dims& dims = piece[anchor->outputs[0]].dims;
    decline_unless(dims == piece[anchors[0]->outputs[0]].dims && anchor->compute_type == anchors[0]->compute_type,
                   anchor->label(), " differs from ", anchors[0]->label(), " in its dims or its compute type");
    const ir::ValueId product = rest.add({.type = arithmetic_type(anchor->compute_type),
                                          .dims = dims,
                                          .strides = row_major_strides(dims),
                                          .storage = ir::Storage::DEVICE,
                                          .uid = std::ssize(rest.values)});
    ir::Node& copy = rest.nodes.emplace_back(ops::kPointwise);
    copy.set("mode", PointwiseMode::IDENTITY).set_input("IN_0", product).set_output("OUT_0", anchor->outputs[0]);
    copy.compute_type = rest[product].type;
  }
  for (const ir::Node& node : piece.nodes) {
    if (node.is(ir::OpClass::ANCHOR) || feeds_anchor(node)) continue;
    decline_unless(node.is(ops::kPointwise) || node.is(ops::kRandom) || (may_reduce && node.is(ops::kReduction)),
                   node.label(), " is not pointwise");
    rest.nodes.push_back(node);
  }
  return rest;
}

std::string member_name(const Instruction& instruction) {
  return concat("arg", instruction.argument, instruction.opcode == HOST_SCALAR ? "" : "_ptr");
}

double instructions_in(const Instruction& instruction) {
  using enum PointwiseMode;
  if (instruction.opcode == RANDOM) return 40;
  if (instruction.opcode == REDUCE) return instruction.axes == 0 ? 2 : 7;
  if (instruction.opcode != APPLY) return instruction.opcode == CONSTANT ? 0 : 1;
  switch (instruction.pointwise) {
    case ADD:
    case SUB:
    case MUL:
      return 1;
    default:
      return ops::formula(instruction.pointwise).has_integer_form ? 2 : 12;
  }
}

}  // namespace

std::vector<const ir::Node*> anchors_of(const ir::Graph& piece) {
  std::vector<const ir::Node*> anchors;
  for (const ir::Node& node : piece.nodes) {
    if (node.is(ir::OpClass::ANCHOR)) anchors.push_back(&node);
  }
  return anchors;
}

void decline_prologue(const ir::Graph& piece, ir::ValueId operand) {
  const auto makes_operand = [&](const ir::Node& node) { return node.outputs[0] == operand; };
  decline_unless(std::ranges::none_of(piece.nodes, makes_operand), piece.label(operand),
                 " would have to be computed on the way in");
}

Epilogue::Epilogue(const ir::Graph& piece, ResultIndices indices, bool may_reduce)
    : indices_(std::move(indices)),
      first_product_(static_cast<int>(piece.values.size())),
      product_count_(std::ssize(anchors_of(piece))),
      accumulator_type_(arithmetic_type(anchors_of(piece)[0]->compute_type)),
      may_reduce_(may_reduce),
      loop_(fusion::make_loop(without_anchors(piece, may_reduce))),
      reductions_(loop_, indices_.col) {
  const Dims& dims = piece[anchors_of(piece)[0]->outputs[0]].dims;
  const auto is_stray = [&](const ir::Node& node) {
    const ir::Value& result = piece[node.outputs[0]];
    return result.is_argument() && piece[node.is(ops::kReduction) ? node.inputs[0] : node.outputs[0]].dims != dims;
  };
  decline_unless(loop_.extents == dims && std::ranges::none_of(piece.nodes, is_stray),
                 "every output must have the dims of the product, ", dims);
}

bool Epilogue::is_full_store(const Instruction& instruction) const {
  return instruction.opcode == STORE && !is_reduced_store(loop_, instruction);
}

bool Epilogue::is_operand(const Instruction& instruction) const {
  return instruction.opcode == LOAD && !is_product(instruction);
}

bool Epilogue::varies_by_col(const Instruction& instruction) const {
  return std::ranges::any_of(in_memory(indices_.col, instruction.strides), &Digit::step);
}

bool Epilogue::is_full_operand(const Instruction& instruction) const {
  return is_operand(instruction) && varies_by_col(instruction) &&
         std::ranges::any_of(in_memory(indices_.row, instruction.strides), &Digit::step);
}

bool Epilogue::is_vector(const Instruction& access, int width) const {
  const int64_t bits = int64_t{width} * bit_size(access.element_type);
  FlatIndex digits = in_memory(indices_.col, access.strides);
  if (width == 1 || bits < 8 || digits.empty() || digits.back().step != 1 || digits.back().size % width != 0) {
    return false;
  }
  digits.pop_back();
  for (const FlatIndex* index : {&indices_.batch, &indices_.row}) {
    std::ranges::copy(in_memory(*index, access.strides), std::back_inserter(digits));
  }
  return access.alignment * 8 % std::min<int64_t>(bits, kAccessBitSize) == 0 &&
         std::ranges::all_of(digits, [&](const Digit& digit) { return digit.step % width == 0; });
}

int Epilogue::width(int limit) const {
  const auto is_too_wide = [&](const Instruction& instruction) {
    return is_full_store(instruction) &&
           (!is_vector(instruction, limit) || limit * bit_size(instruction.element_type) > kAccessBitSize);
  };
  while (limit > 1 && (size_of(indices_.col) % limit != 0 || std::ranges::any_of(loop_.body, is_too_wide))) limit /= 2;
  return limit;
}

double Epilogue::fetched_byte_size() const {
  double bytes = 0;
  for (const Instruction& instruction : loop_.body) {
    if (is_full_operand(instruction)) bytes += bit_size(instruction.element_type) / 8.0;
  }
  return bytes;
}

double Epilogue::stored_byte_size() const {
  double bytes = 0;
  for (const Instruction& instruction : loop_.body) {
    if (is_full_store(instruction)) bytes += bit_size(instruction.element_type) / 8.0;
  }
  return bytes;
}

double Epilogue::instruction_count() const {
  double count = 0;
  for (const Instruction& instruction : loop_.body) count += instructions_in(instruction);
  return count;
}

std::string Epilogue::offset(Sizes& sizes, const Instruction& instruction, std::string_view col) const {
  return OffsetText(sizes, value_name(static_cast<int>(&instruction - loop_.body.data())))
      .add("at.batch_idx", indices_.batch, instruction.strides)
      .add("at.row_idx", indices_.row, instruction.strides)
      .add(col, indices_.col, instruction.strides)
      .add(instruction.offset)
      .text();
}

std::vector<Declared> Epilogue::members() const {
  std::vector<Declared> members;
  for (const Instruction& instruction : loop_.body) {
    if (instruction.argument < 0 || is_product(instruction) || is_reduced_store(loop_, instruction)) continue;
    const std::string_view type = type_name(instruction.element_type);
    if (instruction.opcode == HOST_SCALAR) {
      members.emplace_back(concat(type, ' ', member_name(instruction)),
                           HostScalar{instruction.argument, instruction.element_type});
    } else {
      members.emplace_back(concat(instruction.opcode == LOAD ? "const " : "", type, "* ", member_name(instruction)),
                           Pointer{instruction.argument});
    }
  }
  return members;
}

void Epilogue::emit_fetch(ProductSource& source, int width) const {
  Source fields;
  Source loads;
  Source prefetches;
  for (int idx = 0; idx < std::ssize(loop_.body); ++idx) {
    const Instruction& load = loop_.body[idx];
    if (!is_operand(load)) continue;
    const std::string name = value_name(idx);
    const std::string ptr = member_name(load);
    const std::string first_off = offset(source.sizes(), load, "at.col_idx");
    if (is_vector(load, width)) {
      fields.line("Vector<", type_name(load.element_type), ", kWidth> ", name, ';');
      loads.line("operands.", name, " = load_vector<kWidth>(", ptr, ", ", first_off, ");");
    } else if (varies_by_col(load)) {
      fields.line(type_name(load.type), ' ', name, "[kWidth];");
      loads.open_unrolled("i", width);
      loads.line("operands.", name, "[i] = load(", ptr, ", ", offset(source.sizes(), load, "(at.col_idx + i)"), ");");
      loads.close();
    } else {
      fields.line(type_name(load.type), ' ', name, ';');
      loads.line("operands.", name, " = load(", ptr, ", ", first_off, ");");
    }
    if (is_full_operand(load)) prefetches.line("prefetch_element(", ptr, ", ", first_off, ");");
  }
  source.open("struct Operands");
  source.insert(fields);
  source.close(";");
  source.open("void prefetch(Position at) const");
  source.insert(prefetches);
  source.close();
  source.open("Operands fetch(Position at) const");
  source.line("Operands operands;");
  source.insert(loads);
  source.line("return operands;");
  source.close();
}

void Epilogue::emit_finish(ProductSource& source, int width) const {
  const auto read = [&](int idx) {
    const Instruction& instruction = loop_.body[idx];
    if (instruction.opcode == HOST_SCALAR) return concat("widen(", member_name(instruction), ')');
    if (instruction.opcode == INDEX) return offset(source.sizes(), instruction, "(at.col_idx + i)");
    if (is_product(instruction)) return concat("sums[", instruction.argument - first_product_, "][i]");
    return concat("operands.", value_name(idx), varies_by_col(instruction) ? "[i]" : "");
  };
  Source body;
  Source stores;
  source.open("void finish(Position at, const Operands& operands, const Sums& sums, bool should_store = true)",
              may_reduce_ ? "" : " const");
  const auto write = [&](int idx, const std::string& value) {
    const Instruction& store = loop_.body[idx];
    const std::string name = value_name(idx);
    if (store.opcode == REDUCE) return concat("if (should_store) ", name, ".add(i, ", value, ");");
    const std::string place = concat(member_name(store), ", ", offset(source.sizes(), store, "at.col_idx"));
    if (width == 1) return concat("if (should_store) store(", place, ", ", value, ");");
    source.line(type_name(store.type), ' ', name, "[kWidth];");
    stores.line("if (should_store) store_vector(", place, ", pack<", type_name(store.element_type), ">(", name, "));");
    return concat(name, "[i] = ", value, ';');
  };
  std::vector<int> roots;
  for (int idx = 0; idx < std::ssize(loop_.body); ++idx) {
    if (loop_.body[idx].opcode == REDUCE || is_full_store(loop_.body[idx])) roots.push_back(idx);
  }
  emit_instructions(body, loop_, dependencies(loop_, roots), {read, write});
  source.open_unrolled("i", width);
  source.insert(body);
  source.close();
  source.insert(stores);
  source.close();
}

void Epilogue::emit_struct(ProductSource& source, int width) const {
  source.line("using Accumulator = ", type_name(accumulator_type_), ';');
  source.sizes().define("batch_size", size_of(indices_.batch));
  source.sizes().define("row_size", size_of(indices_.row));
  source.sizes().define("col_size", size_of(indices_.col));
  emit_constants(source, {{"kProductCount", product_count_}, {"kWidth", width}});
  source.line();
  source.line(reductions_.is_empty() ? "#include \"epilogue.cuh\"" : "#include \"epilogue_reductions.cuh\"");
  source.line();
  source.open("struct Epilogue");
  source.line("Sizes sizes;");
  for (const Declared& member : members()) source.line(member.first, ';');
  if (may_reduce_) reductions_.emit_members(source);
  emit_fetch(source, width);
  emit_finish(source, width);
  source.close(";");
  source.line();
}

Entry Epilogue::emit_kernel(ProductSource& source, std::string_view name, std::string_view bounds,
                            std::vector<Declared> parameters, std::string_view statement, PartCounts counts) const {
  std::vector<std::string> initializers = {std::string(source.sizes().object())};
  for (Declared& member : members()) {
    initializers.push_back(member.first.substr(member.first.rfind(' ') + 1));
    parameters.push_back(std::move(member));
  }
  reductions_.declare(counts, parameters, initializers);
  Entry entry = open_entry(source, name, bounds, std::move(parameters));
  source.line(may_reduce_ ? "" : "const ", "Epilogue epilogue = {", join(initializers, ", "), "};");
  source.line(statement);
  source.close();
  return entry;
}

}  // namespace opgraph::nvrtc
