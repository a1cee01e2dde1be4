#include "engines/nvrtc/emitter.h"

#include "core/error.h"
#include "ops/pointwise.h"

namespace opgraph::nvrtc {
namespace {

using fusion::Instruction;
using enum fusion::Opcode;

std::string formula_call(const Instruction& apply, const std::vector<std::string>& operands) {
  using enum PointwiseMode;
  const PointwiseMode mode = apply.pointwise;
  const std::string_view function = ops::formula(mode).function;
  // Signed overflow is undefined, and the compiler makes use of that.
  if (is_integral(apply.type) && (mode == ADD || mode == SUB || mode == MUL || mode == NEG || mode == ADD_SQUARE)) {
    const std::string_view type = type_name(apply.type);
    return concat("static_cast<", type, ">(formulas::", function, "<unsigned ", type, ">(", join(operands, ", "), "))");
  }
  if (mode == ADD || mode == MUL) return join(operands, mode == ADD ? " + " : " * ");
  return concat("formulas::", mode == SUB ? "subtract" : function, '(', join(operands, ", "), ')');
}

}  // namespace

std::string value_name(int idx) { return concat('v', idx); }

bool is_pure(const Instruction& instruction) {
  const fusion::Opcode opcode = instruction.opcode;
  return opcode == CONSTANT || opcode == CONVERT || opcode == APPLY || opcode == RANDOM;
}

std::string pure_expression(const Instruction& instruction, const std::vector<std::string>& operands) {
  switch (instruction.opcode) {
    case CONSTANT:
      return literal(instruction.constant.converted_to(instruction.type));
    case CONVERT:
      return concat("round_to<", type_name(instruction.element_type), ">(", operands[0], ')');
    case RANDOM:
      return concat("formulas::random_uniform(", join(operands, ", "), ')');
    default:
      expect(instruction.opcode == APPLY, "an instruction that is not pure has no expression of its own");
      return formula_call(instruction, operands);
  }
}

void emit_instructions(Source& source, const fusion::Loop& loop, const std::vector<int>& chosen,
                       const Spelling& spelling) {
  for (const int idx : chosen) {
    const Instruction& instruction = loop.body[idx];
    std::vector<std::string> operands;
    operands.reserve(instruction.operands.size());
    for (const int operand : instruction.operands) operands.push_back(value_name(operand));
    if (instruction.opcode == STORE || instruction.opcode == REDUCE) {
      const std::string statement = spelling.write(idx, operands[0]);
      if (!statement.empty()) source.line(statement);
    } else {
      const std::string value = is_pure(instruction) ? pure_expression(instruction, operands) : spelling.read(idx);
      source.line("const ", type_name(instruction.type), ' ', value_name(idx), " = ", value, ';');
    }
  }
}

std::vector<int> dependencies(const fusion::Loop& loop, const std::vector<int>& roots) {
  std::vector<bool> is_needed(loop.body.size());
  const auto need_operands = [&](size_t idx) {
    for (const int operand : loop.body[idx].operands) is_needed[operand] = true;
  };
  for (const int root : roots) {
    is_needed[root] = true;
    need_operands(root);
  }
  for (size_t idx = loop.body.size(); idx-- > 0;) {
    if (is_needed[idx] && loop.body[idx].opcode != REDUCE) need_operands(idx);
  }
  std::vector<int> needed;
  for (size_t idx = 0; idx < is_needed.size(); ++idx) {
    if (is_needed[idx]) needed.push_back(static_cast<int>(idx));
  }
  return needed;
}

std::string reduction_name(const Instruction& reduce) {
  using enum ReductionMode;
  const ReductionMode mode = reduce.reduction;
  const std::string_view additive = mode == ADD ? "Sum" : "Product";
  const std::string_view extreme = mode == MAX ? "Maximum" : "Minimum";
  return concat(mode == MIN || mode == MAX ? extreme : additive, '<', type_name(reduce.type), '>');
}

}  // namespace opgraph::nvrtc
